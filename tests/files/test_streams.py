"""No byte is lost on the way to or from a file object."""

import importlib.util
import io
import os

import pytest
from fickle_files import Minimal, Trickle

import minitensor as paddle

VALUES = list(range(9000))  # pickle passes an array of over 64 KiB straight to the file
lacking = pytest.mark.skipif(not importlib.util.find_spec("safetensors"), reason="needs safetensors")


@pytest.fixture(params=[{}, {"protocol": 2}, pytest.param({"safetensors": True}, marks=lacking)], ids=str)
def options(request):
    return request.param


@pytest.mark.parametrize("make", [Trickle, lambda: Trickle(seekable=False), Minimal])
def test_short_writes_and_reads_are_completed(options, make):
    paddle.save({"x": paddle.to_tensor(VALUES)}, file := make(), **options)
    file.inner.seek(0)
    assert paddle.load(file, safetensors="safetensors" in options)["x"].tolist() == VALUES


@pytest.mark.parametrize(("when_full", "words"), [(0, "takes no more bytes"), (None, "blocking mode")])
def test_a_file_that_stops_taking_bytes(options, when_full, words):
    with pytest.raises(OSError, match=words):
        paddle.save({"x": paddle.ones([99])}, Trickle(room=99, when_full=when_full), **options)


@pytest.mark.parametrize("buffering", [0, 1 << 20])
def test_a_full_disk(options, tmp_path, buffering):
    resource = pytest.importorskip("resource")
    limits, state = resource.getrlimit(resource.RLIMIT_FSIZE), {"x": paddle.ones([2000])}
    with open(tmp_path / "full", "wb", buffering) as file, pytest.raises(OSError, match="too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
        try:
            paddle.save(state, file, **options)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.skipif(os.name != "posix", reason="needs pipes that do not block")
def test_a_pipe_that_is_not_ready_is_not_taken_for_ended():
    paddle.save([1], whole := io.BytesIO())
    ends = os.pipe()
    with open(ends[0], "rb", 0) as source, open(ends[1], "wb", 0) as sink:
        os.set_blocking(ends[0], False)
        sink.write(whole.getvalue()[:5])
        with pytest.raises(BlockingIOError, match="blocking mode"):
            paddle.load(source)
