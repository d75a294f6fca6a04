"""MNIST from given files, from the cache, and from a server on this machine."""

import gzip
import hashlib
import http.server
import struct
import threading
import types

import numpy as np
import pytest

import minitensor as paddle
from minitensor.vision import transforms
from minitensor.vision.datasets import MNIST

PIXELS = np.arange(3 * 4 * 5, dtype="uint8").reshape(3, 4, 5)
RAW = {
    "image": struct.pack(">4I", 0x803, 3, 4, 5) + PIXELS.tobytes(),
    "label": struct.pack(">2I3B", 0x801, 3, 7, 0, 9),
}
# With no time stamp, since the bytes become test ids, on which parallel workers must agree.
ZIPPED = {part: gzip.compress(content, mtime=0) for part, content in RAW.items()}


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Serves `files`, and stands in for every real URL. The cache is an empty folder."""
    state = types.SimpleNamespace(
        files=dict(ZIPPED), asked=[], cache=tmp_path / ".cache/paddle/dataset/mnist"
    )

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            part = self.path.removesuffix(".gz").rpartition("-")[2]
            state.asked.append(self.path)
            if part in state.files:  # otherwise hang up
                self.send_response(200)
                self.send_header("Content-Length", len(ZIPPED[part]))
                self.end_headers()
                self.wfile.write(state.files[part])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        for name, value in {"HOME": tmp_path, "USERPROFILE": tmp_path, "no_proxy": "*"}.items():
            monkeypatch.setenv(name, str(value))
        for mode in "train", "test":
            for part, content in ZIPPED.items():
                prefix = f"{mode}_{part}".upper()
                monkeypatch.setattr(
                    MNIST, f"{prefix}_URL", f"http://127.0.0.1:{httpd.server_port}/{mode}-{part}.gz"
                )
                monkeypatch.setattr(MNIST, f"{prefix}_MD5", hashlib.md5(content).hexdigest())
        threading.Thread(target=httpd.serve_forever, args=[0.01]).start()
        yield state
        httpd.shutdown()


def write(folder, contents):
    for part, content in contents.items():
        (folder / part).write_bytes(content)
    return folder / "image", folder / "label"


@pytest.mark.parametrize("contents", [RAW, ZIPPED])
def test_given_files(tmp_path, server, contents):
    dataset = MNIST(*write(tmp_path, contents), backend="cv2")
    image, label = dataset[2]
    np.testing.assert_array_equal(image, PIXELS[2].astype("float32"), strict=True)
    np.testing.assert_array_equal(label, np.array([9], "int64"), strict=True)
    assert len(dataset) == len(list(dataset)) == 3 and not server.asked


def test_pil_images_go_through_a_transform_into_batches(tmp_path):
    pytest.importorskip("PIL")
    dataset = MNIST(*write(tmp_path, RAW), transform=transforms.ToTensor())
    ((images, labels),) = paddle.io.DataLoader(dataset, batch_size=3)
    np.testing.assert_allclose(images.numpy(), PIXELS[:, None] / 255, rtol=1e-7)
    assert labels.tolist() == [[7], [0], [9]]


@pytest.mark.parametrize(
    ("part", "content", "message"),
    [
        ("image", b"", "is not an IDX file"),
        ("image", RAW["label"], "is not an IDX file"),
        ("image", RAW["image"][:-1], "is damaged"),
        ("label", ZIPPED["label"][:-9], "is damaged"),
        ("label", struct.pack(">2IB", 0x801, 1, 7), "has 1 labels"),
    ],
)
def test_a_bad_file_is_named(tmp_path, part, content, message):
    with pytest.raises(ValueError, match=f"{part} {message}"):
        MNIST(*write(tmp_path, {**RAW, part: content}))


def test_files_are_downloaded_once_and_again_if_damaged(server, capsys):
    assert len(MNIST(mode="test")) == len(MNIST(mode="TEST")) == 3
    assert server.asked == ["/test-image.gz", "/test-label.gz"]
    assert "test-image.gz: 100%" in capsys.readouterr().err
    (server.cache / "test-label.gz").write_bytes(b"damaged")
    with pytest.raises(FileNotFoundError, match=r"test-label\.gz is damaged"):
        MNIST(server.cache / "test-image.gz", mode="test", download=False)
    assert len(MNIST(mode="test")) == 3 and server.asked[2:] == ["/test-label.gz"]


@pytest.mark.parametrize("files", [{}, {"image": ZIPPED["image"][:9]}, {"image": ZIPPED["image"][::-1]}])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(server, files):
    server.files = files
    with pytest.raises(RuntimeError, match=r"Put \S+train-image.gz and \S+train-label.gz into") as error:
        MNIST()
    assert str(server.cache) in str(error.value) and not list(server.cache.glob("*"))


def test_unpacked_files_in_the_cache_need_no_download(server):
    server.cache.mkdir(parents=True)
    write(server.cache, {f"train-{part}": content for part, content in RAW.items()})
    with pytest.warns(paddle.UpstreamWarning, match="ignores its cache"):
        assert len(MNIST(download=False)) == len(MNIST()) == 3
    assert not server.asked
