"""Weights from a server on this machine."""

import hashlib
import http.server
import threading
import types
from pathlib import Path

import pytest

from minitensor.utils.download import get_weights_path_from_url

CONTENT = bytes(range(256)) * 600
MD5 = hashlib.md5(CONTENT).hexdigest()


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Promises CONTENT's length and sends `body`. The cache is an empty folder."""
    state = types.SimpleNamespace(body=CONTENT, status=200, asked=0)
    state.file = tmp_path / ".cache/paddle/hapi/weights/net.pdparams"

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked += 1
            self.send_response(state.status)
            self.send_header("Content-Length", len(CONTENT))
            self.end_headers()
            self.wfile.write(state.body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        for name, value in {"HOME": tmp_path, "USERPROFILE": tmp_path, "no_proxy": "*"}.items():
            monkeypatch.setenv(name, str(value))
        state.url = f"http://127.0.0.1:{httpd.server_port}/models/net.pdparams"
        threading.Thread(target=httpd.serve_forever, args=[0.01]).start()
        yield state
        httpd.shutdown()


@pytest.mark.parametrize("md5sum", [None, MD5])
def test_a_file_is_downloaded_once(server, md5sum):
    for _ in range(2):
        assert get_weights_path_from_url(server.url, md5sum) == str(server.file)
    assert server.file.read_bytes() == CONTENT and server.asked == 1


def test_a_damaged_file_is_replaced(server):
    Path(get_weights_path_from_url(server.url)).write_bytes(b"damaged")
    assert Path(get_weights_path_from_url(server.url, MD5)).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("status", "body", "md5sum", "reason"),
    [(404, b"", None, "404"), (200, CONTENT[:9], None, "closed"), (200, CONTENT[::-1], MD5, "checksum")],
    ids=["absent", "cut short", "changed"],
)
def test_a_failure_leaves_nothing_and_says_what_to_do(server, status, body, md5sum, reason):
    server.status, server.body = status, body
    with pytest.raises(RuntimeError, match=reason) as error:
        get_weights_path_from_url(server.url, md5sum)
    assert f"Put {server.url} into {server.file.parent}" in str(error.value)
    assert not list(server.file.parent.glob("*"))


def test_what_is_no_single_file_is_refused(server):
    for url in "net.pdparams", server.url + "/":
        with pytest.raises(ValueError, match="address of a file"):
            get_weights_path_from_url(url)
    with pytest.raises(NotImplementedError, match="archive"):
        get_weights_path_from_url(server.url + ".tar.gz")
    assert not server.asked
