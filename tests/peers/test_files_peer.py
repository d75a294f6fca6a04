"""Files pass between us and Paddle, and both read the same from them."""

import collections
import operator

import numpy as np
import pytest
import saved_objects

import minitensor

paddle = pytest.importorskip("paddle")


def named(p, dtype, data=(1.5, 2.0)):
    tensor = p.to_tensor(data, dtype)
    tensor.name = f"a_{dtype}"
    return tensor


def flat(p):
    return {dtype: named(p, dtype) for dtype in ("bfloat16", "float16", "float32", "int64")}


def plain(data):
    if isinstance(data, paddle.Tensor | minitensor.Tensor):
        return str(data.dtype), data.name if data.name.startswith("a_") else None, data.numpy().tolist()
    if isinstance(data, dict):
        return type(data), {key: plain(value) for key, value in data.items()}
    return (type(data), [plain(it) for it in data]) if isinstance(data, list | tuple) else repr(data)


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize(
    "build",
    [
        flat,
        lambda p: collections.OrderedDict(flat(p), info={"mean": np.ones(1), "epoch": 3}),
        lambda p: {"model": collections.OrderedDict(flat(p)), 1: (np.ones(1), {2}, np.float32(3))},
        lambda p: named(p, "float32", 2.5),
        lambda p: {"scale": np.ones(1, "float32"), "count": 2},
    ],
)
def test_every_writer_and_reader_agree(tmp_path, build, protocol):
    files = [str(tmp_path / name) for name in ("ours", "theirs")]
    for p, file in zip((minitensor, paddle), files, strict=True):
        p.save(build(p), file, protocol)
    for options in {}, {"return_numpy": True}, {"keep_name_table": True}:
        seen = [plain(p.load(file, **options)) for p in (minitensor, paddle) for file in files]
        assert seen == [seen[-1]] * 4


@pytest.mark.parametrize(("writer", "reader"), [(minitensor, paddle), (paddle, minitensor)])
def test_safetensors(tmp_path, writer, reader):
    pytest.importorskip("safetensors")
    writer.save(flat(writer), str(tmp_path / "model"), safetensors=True)
    loaded = reader.load(str(tmp_path / "model"), safetensors=True)
    assert {key: plain(it)[::2] for key, it in loaded.items()} == {
        key: plain(it)[::2] for key, it in flat(reader).items()
    }


def test_paddles_other_objects(tmp_path):
    x, path = paddle.to_tensor([1.5, 2.0]), str(tmp_path / "file")
    names = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
    paddle.save([x.value().get_tensor(), x.size, [getattr(paddle, name) for name in names]], path)
    dense, size, dtypes = minitensor.load(path)
    assert (dense.tolist(), size, dtypes) == ([1.5, 2.0], 2, [getattr(minitensor, name) for name in names])


SCHEDULES = {
    "StepDecay": (0.1, 2),
    "NoamDecay": (4, 2),
    "PiecewiseDecay": ([2], [1.0, 2.0]),
    "NaturalExpDecay": (0.1, 0.2),
    "InverseTimeDecay": (0.1, 0.2),
    "PolynomialDecay": (0.1, 3),
    "LinearWarmup": (0.1, 2, 0.0, 0.1),
    "ExponentialDecay": (0.1, 0.2),
    "MultiStepDecay": (0.1, [2]),
    "CosineAnnealingDecay": (0.1, 3),
    "LinearLR": (0.1, 3),
    "CosineAnnealingWarmRestarts": (0.1, 3),
}


@pytest.mark.filterwarnings("ignore:save")
@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize(("writer", "reader"), [(minitensor, paddle), (paddle, minitensor)])
def test_a_trainers_objects(tmp_path, writer, reader, protocol):
    def build(p):
        extra = [p.bfloat16, p.regularizer.L2Decay(0.5), *saved_objects.everything(1)]
        schedules = [getattr(p.optimizer.lr, name)(*args) for name, args in SCHEDULES.items()]
        return {"args": saved_objects.Arguments(extra=extra), "x": named(p, "float16"), "lr": schedules}

    def seen(p, data):
        dtype, decay, *rest = data["args"].extra
        rates = [[(it.step(), it())[1] for _ in range(3)] for it in data["lr"]]
        assert dtype == p.bfloat16 and isinstance(decay, p.regularizer.L2Decay)
        return data["args"].strategy, data["args"].level, str(decay), repr(rest), plain(data["x"]), rates

    writer.save(build(writer), path := str(tmp_path / "file"), protocol)
    options = {"safe_globals": ["saved_objects", "fractions.Fraction"]} if reader is minitensor else {}
    assert seen(reader, reader.load(path, **options)) == seen(reader, build(reader))


@pytest.mark.parametrize("p", [minitensor, paddle])
def test_a_layer_is_refused(tmp_path, p):
    with pytest.raises(ValueError, match="Layer"):
        p.save({"model": [p.nn.Linear(1, 1)]}, str(tmp_path / "file"))


@pytest.mark.filterwarnings("ignore:save")
def test_paddle_finds_our_classes_and_places(tmp_path):
    kinds = "nn.Linear", "ParamAttr", "optimizer.AdamW", "nn.ClipGradByNorm", "nn.functional.relu", "Tensor"
    find = operator.attrgetter(*kinds)
    minitensor.save([minitensor.CPUPlace(), find(minitensor)], path := str(tmp_path / "file"))
    place, found = paddle.load(path)
    assert isinstance(place, paddle.CPUPlace) and found == find(paddle)
