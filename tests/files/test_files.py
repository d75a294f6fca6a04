"""`save` and `load`: what comes back, what is refused, and what a failure leaves behind."""

import argparse
import collections
import datetime
import gzip
import io
import os
import pickle
import stat
import tracemalloc
import types
import zipfile
from pathlib import Path, PureWindowsPath

import ml_dtypes
import numpy as np
import pytest

import minitensor as paddle

SAMPLES = Path(__file__).parents[1] / "samples"
DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
PLAIN = [
    {1: None, (2, "a"): {}, np.int64(3): [[], ()]},
    [True, 2**70, -0.0, 1j, "é", b"", b"\xff", bytearray(b"ab"), range(1, 9, 2)],
    [{1}, frozenset({np.float32(2)}), collections.deque([1, 2], 5), collections.Counter("aab")],
    collections.OrderedDict(b=1, a=collections.defaultdict(list, x=[1]), c=collections.defaultdict(int)),
    [argparse.Namespace(lr=np.float64(0.1), sizes=[1]), argparse.Namespace(), types.SimpleNamespace(a=1)],
    [np.float16(1.5), np.bool_(True), np.str_(""), np.str_("ab"), np.dtype("int16"), ml_dtypes.bfloat16(3)],
    [np.array(2.5), np.zeros((0, 3)), np.array(["a", "bcd"]), np.array([1, 2], ">i4"), np.array([1j])],
    [np.arange(24).reshape(2, 3, 4).transpose(axes) for axes in [(0, 1, 2), (2, 1, 0), (1, 0, 2)]],
    {Path("a/b"): PureWindowsPath("C:/a"), datetime.date(2020, 1, 2): datetime.timedelta(1, 2)},
    [datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC), datetime.datetime(2020, 1, 2, 3, 4, 5, 6)],
    np.array([1.5], ml_dtypes.bfloat16),
    ("mean", np.array([0.5])),
]


def through(obj, protocol=4, **options):
    file = io.BytesIO()
    paddle.save(obj, file, protocol)
    file.seek(0)
    return paddle.load(file, **options)


def facts(tensor):
    return tensor.name, tensor.dtype, tensor.shape, tensor.numpy().tobytes()


def test_the_sample_files_still_open():
    general = paddle.load(SAMPLES / "general.pdckpt")
    for state in paddle.load(SAMPLES / "flat.pdparams"), general.pop("model"):
        assert [(key, it.name, it.dtype, it.tolist()) for key, it in state.items()] == [
            ("weight", "linear_0.w_0", paddle.bfloat16, [[1.5, -2.0]]),
            ("bias", "linear_0.b_0", paddle.float16, [0.25]),
        ]
    assert repr(general) == "{'epoch': 3, 'pair': ('mean', array([0.5]))}"


@pytest.mark.parametrize("protocol", [2, 3, 4])
@pytest.mark.parametrize("shape", [[], [0, 2], [2, 3]])
def test_tensors_come_back_in_both_layouts(shape, protocol):
    state = {dtype: (paddle.rand(shape) * 9).astype(dtype).T for dtype in DTYPES}
    for loaded in through(state, protocol), through([state], protocol)[0]:
        assert {key: facts(it) for key, it in loaded.items()} == {key: facts(it) for key, it in state.items()}


def test_the_layouts_are_paddles(tmp_path):
    x = paddle.to_tensor([1.5], "bfloat16")
    paddle.save({"x": x, "info": {"epoch": 1}}, tmp_path / "flat")
    paddle.save({"x": x, "epoch": 1}, tmp_path / "general")
    bits = np.array([16320], np.uint16)
    assert [repr(pickle.loads((tmp_path / name).read_bytes())) for name in ("flat", "general")] == [
        repr({"x": bits, "info": {"epoch": 1}, "StructuredToParameterName@@": {"x": x.name}}),
        repr({"x": (x.name, bits), "epoch": 1}),
    ]


@pytest.mark.filterwarnings("ignore::minitensor.UpstreamWarning")
@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("data", PLAIN)
def test_plain_data_comes_back_whole(data, protocol):
    expected = repr(pickle.loads(pickle.dumps(data, protocol))).replace(", dtype='>i4'", ", dtype=int32")
    for loaded in through([paddle.ones([1]), data], protocol)[1], through({"x": {0: data}}, protocol)["x"][0]:
        assert repr(loaded).replace(", dtype='>i4'", ", dtype=int32") == expected


@pytest.mark.parametrize("data", PLAIN[:-1])
def test_pickles_of_the_newest_protocol_open(data):
    assert repr(paddle.load(io.BytesIO(pickle.dumps(data, 5)), return_numpy=True)) == repr(data)


def test_tensors_are_found_in_any_container():
    x = paddle.ones([2])
    with pytest.warns(paddle.UpstreamWarning, match=r"Paddle would load checkpoint\[0\]\.x, a tensor inside"):
        a, b, c, shape = through(
            [argparse.Namespace(x=x), collections.deque([x]), ("x", x), (x.shape, x.size)]
        )
    assert facts(a.x) == facts(b[0]) == facts(c[1]) == facts(x) and shape == ([2], 2)


def test_a_file_without_tensors_gives_tensors_for_the_arrays_that_fit():
    loaded = through({"scale": np.array([8.0], "float32"), "rng": np.random.RandomState(0).get_state()})
    assert (loaded["scale"].dtype, loaded["scale"].tolist()) == (paddle.float32, [8.0])
    assert loaded["rng"][1].dtype == np.uint32 and loaded["rng"][1].flags.writeable


def test_options_of_load():
    x = paddle.to_tensor([1.5], "bfloat16")
    assert (
        through(x, return_numpy=True).tolist()
        == through({"x": x}, return_numpy=True)["x"].tolist()
        == [16320]
    )
    kept = through({"x": x}, keep_name_table=True)
    assert kept["StructuredToParameterName@@"] == {"x": x.name} and facts(through(kept)["x"]) == facts(x)
    with paddle.device.simulate("ascend910b"):
        assert str(through(x).place) == "Place(npu:0)"


def test_files_that_other_programs_made():
    split = {"w@@.0": np.arange(4), "w@@.1": np.arange(4, 6), "StructuredToParameterName@@": {"w": "big"}}
    split["UnpackBigParamInfor@@"] = {"w": {"OriginShape": (2, 3), "slices": ["w@@.0", "w@@.1"]}}
    old_numpy = pickle.dumps(split, 2).replace(b"numpy._core", b"numpy.core")
    for content in old_numpy, pickle.dumps({"w": ("big", np.arange(6).reshape(2, 3))}):
        ((key, w),) = paddle.load(io.BytesIO(content)).items()
        assert (key, w.name, w.tolist()) == ("w", "big", [[0, 1, 2], [3, 4, 5]])


def test_a_path_from_another_system_loads_as_a_pure_one():
    other = "Posix" if os.name == "nt" else "Windows"
    path = paddle.load(io.BytesIO(f"cpathlib\n{other}Path\n(Va\nVb\ntR.".encode()))
    assert repr(path) == f"Pure{other}Path('a/b')"


def test_several_saves_in_one_file_object(tmp_path):
    with gzip.open(tmp_path / "both.gz", "wb") as file:
        paddle.save({"a": 1}, file)
        paddle.save({}, file)
    with gzip.open(tmp_path / "both.gz") as file:
        assert [paddle.load(file), paddle.load(file)] == [{"a": 1}, {}]
        with pytest.raises(ValueError, match=r"both\.gz is at its end"):
            paddle.load(file)


# ---- Refusals


class Call:
    """Pickles as a call of a function, and then of `__setstate__`."""

    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def array_with_state(*state):
    return Call(*np.zeros(1).__reduce__()[:2], (1, *state))


def test_a_pickle_that_calls_a_function_is_not_run(tmp_path):
    (tmp_path / "bad").write_bytes(pickle.dumps([Call(os.mkdir, (str(tmp_path / "ran"),))]))
    with pytest.raises(ValueError, match=r"bad was refused.*mkdir"):
        paddle.load(tmp_path / "bad")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "data",
    [
        np.array([None]),
        np.zeros(1, [("a", "O")]),
        Call(np.ndarray, ((1,), "O", b"A" * 8)),
        Call(np.float64(0).__reduce__()[0], ("O", b"A" * 8)),
        array_with_state((1,), "O", False, b"A" * 8),
        array_with_state((9,), np.dtype("f8"), False, b"A" * 8),
        array_with_state((-1, -1), np.dtype("f8"), False, b"A" * 8),
        array_with_state((1,), np.dtype("f8"), False, [None]),
        Call(np.float64(0).__reduce__()[0], (np.dtype("f8"), b"A" * 8), {"value": 1}),
        [eval],
        Call(tuple, ([np.dtype],)),
        Call(eval, ("1 + 1", {"data": np.ones(1)})),
    ],
)
def test_numpys_constructors_cannot_be_misused(data):
    with pytest.raises(ValueError, match=r"was refused|damaged|by itself"):
        paddle.load(io.BytesIO(pickle.dumps(data)))


def test_a_dtype_cannot_be_given_flags_or_fields():
    forged = Call(np.dtype, ("i8", False, True), (3, "<", None, ("a",), {"a": ("O", 0)}, 8, 8, 63))
    content = pickle.dumps(array_with_state((1,), forged, False, bytes(8)))
    loaded = paddle.load(io.BytesIO(content), return_numpy=True)
    assert (loaded.dtype, loaded.dtype.hasobject, loaded.tolist()) == (np.int64, False, [0])


def zipped():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model/data.pkl", b"")
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (zipped(), "torch.save"),
        ((SAMPLES / "flat.safetensors").read_bytes(), "safetensors=True"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (bytes(16) + b"\4\0\0\0", "static graph"),
        (b"<html>", "web page"),
        (b"epoch,loss\n", "no checkpoint"),
    ],
)
def test_a_foreign_file_is_named(tmp_path, content, message):
    (tmp_path / "model.pdparams").write_bytes(content)
    with pytest.raises(ValueError, match=r"model\.pdparams .*" + message):
        paddle.load(tmp_path / "model.pdparams")


@pytest.mark.parametrize("sample", ["flat.pdparams", "general.pdckpt"])
def test_every_truncation_is_noticed(sample):
    content = (SAMPLES / sample).read_bytes()
    for length in range(1, len(content)):
        with pytest.raises(ValueError, match="cut short"):
            paddle.load(io.BytesIO(content[:length]))


def test_bad_arguments(tmp_path):
    with pytest.raises(ValueError, match="protocol must be one of 2, 3, 4"):
        paddle.save({}, tmp_path / "x", protocol=5)
    with pytest.raises(ValueError, match="file name"):
        paddle.save({}, f"{tmp_path}/folder/")
    with pytest.raises(TypeError, match="binary mode"):
        paddle.save({}, io.StringIO())
    with pytest.raises(FileNotFoundError, match="absent"):
        paddle.load(tmp_path / "absent")


# ---- Writing


@pytest.mark.parametrize("error", [OSError("disk full"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch, error):
    def fail(descriptor):
        raise error

    paddle.save({"epoch": 1}, tmp_path / "run" / "last")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        paddle.save({"epoch": 2}, tmp_path / "run" / "last")
    assert paddle.load(tmp_path / "run" / "last") == {"epoch": 1}
    assert os.listdir(tmp_path / "run") == ["last"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_links_and_permissions_are_as_open_leaves_them(tmp_path):
    real, link, other = (tmp_path / name for name in ("real", "link", "other"))
    link.symlink_to("real")
    paddle.save(1, link)
    other.write_bytes(b"")
    assert real.stat().st_mode == other.stat().st_mode
    real.chmod(0o640)
    paddle.save(2, link)
    assert link.is_symlink() and paddle.load(real) == 2 and stat.S_IMODE(real.stat().st_mode) == 0o640


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_is_written_to_and_read_from(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        paddle.save([1], tmp_path / "pipe")
        assert paddle.load(pipe) == [1]


# ---- safetensors


@pytest.fixture
def safetensors():
    return pytest.importorskip("safetensors.numpy")


@pytest.mark.parametrize("shape", [[], [0], [2, 3]])
def test_safetensors_keeps_every_dtype(safetensors, tmp_path, shape):
    state = {dtype: (paddle.rand(shape) * 9).astype(dtype).T for dtype in DTYPES}
    paddle.save(state, tmp_path / "model", safetensors=True)
    tensors, arrays = (
        paddle.load(tmp_path / "model", safetensors=True, return_numpy=it) for it in (False, True)
    )
    for key, saved in state.items():
        assert facts(tensors[key])[1:] == facts(saved)[1:]
        np.testing.assert_array_equal(arrays[key], saved.numpy(), strict=True)


def test_safetensors_files_open_by_their_name(safetensors, tmp_path):
    assert paddle.load(SAMPLES / "flat.safetensors")["weight"].tolist() == [[1.5, -2.0]]
    safetensors.save_file({"ids": np.array([7], np.uint16)}, tmp_path / "ids.safetensors")
    assert paddle.load(tmp_path / "ids.safetensors")["ids"].tolist() == [7]  # not taken for bfloat16 bits
    with pytest.warns(UserWarning, match="will be a pickle"):
        paddle.save({"epoch": 1}, tmp_path / "pickle.safetensors")
    assert paddle.load(tmp_path / "pickle.safetensors") == {"epoch": 1}


def test_safetensors_loads_writable_tensors_without_spare_copies(safetensors, tmp_path):
    path, size = tmp_path / "model.safetensors", 8 << 20
    paddle.save({str(i): paddle.ones([size // 16], "bfloat16") for i in range(8)}, path, safetensors=True)
    with open(path, "rb") as file:
        for source, copies in (path, 1), (file, 2):
            tracemalloc.start()
            state = paddle.load(source)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert size <= peak < (copies + 0.25) * size
            assert (state["7"].scale_(2)[0].item(), state["0"][0].item()) == (2, 1)


def test_safetensors_errors(safetensors, tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes((SAMPLES / "flat.safetensors").read_bytes()[:-1])
    with pytest.raises(ValueError, match=r"model\.safetensors is cut short"):
        paddle.load(path)
    with pytest.raises(TypeError, match=r"checkpoint\['epoch'\]"):
        paddle.save({"epoch": 1}, path, safetensors=True)
