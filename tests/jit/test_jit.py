import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import minitensor as paddle
import record_release
from minitensor import jit, nn
from minitensor.core.op import EVERY_OP
from minitensor.jit._program import known_ops
from minitensor.nn import functional as F
from minitensor.static import InputSpec

SAMPLES = Path(__file__).parents[1] / "samples"


def round_trip(model, specs, tmp_path):
    jit.save(model, tmp_path / "model", specs)
    return jit.load(tmp_path / "model")


def assert_same(ours, expected):
    np.testing.assert_array_equal(ours.numpy(), expected.numpy(), strict=True)


def cnn():
    features = (
        nn.Conv2D(1, 4, 3, stride=2),
        nn.BatchNorm2D(4),
        nn.ReLU(),
        nn.MaxPool2D(2),
        nn.AdaptiveAvgPool2D(1),
    )
    return nn.Sequential(*features, nn.Flatten(), nn.Dropout(), nn.Linear(4, 3))


class Decoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.positions = nn.Embedding(7, 8), nn.Embedding(16, 8)
        self.block = nn.TransformerEncoderLayer(8, 2, 16)

    def forward(self, ids):
        length = ids.shape[1]
        x = self.words(ids) + self.positions(paddle.arange(length))
        x = self.block(x, paddle.triu(paddle.full([length, length], -1e4), 1))
        return paddle.matmul(x, self.words.weight, transpose_y=True)[:, length - 1]


def test_a_fresh_process_runs_it_at_another_size_without_the_source(tmp_path):
    model = cnn()
    jit.save(model, tmp_path / "deep" / "model", [InputSpec([None, 1, None, None])])
    assert model.training
    code = "import sys, minitensor as p; print(p.jit.load(sys.argv[1])(p.ones([9, 1, 20, 13])).tolist())"
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "deep" / "model"])
    assert json.loads(printed) == model.eval()(paddle.ones([9, 1, 20, 13])).tolist()


def test_a_sequence_length_may_vary(tmp_path):
    model = Decoder().eval()
    loaded = round_trip(model, [InputSpec([None, None], "int64")], tmp_path)
    for shape in [1, 1], [6, 16]:
        ids = paddle.randint(0, 7, shape)
        assert_same(loaded(ids), model(ids))


def fill_a_buffer(x):
    buffer = paddle.zeros([x.shape[0], 4])
    buffer[:, :3] = x
    return buffer.add_(buffer).scale_(0.25)


@pytest.mark.parametrize(
    "function",
    [
        fill_a_buffer,
        lambda x: x.sum(0) / x.shape[0],
        lambda x: x.reshape([paddle.shape(x)[0] * 3]),
        lambda x: paddle.concat([paddle.ones([1, 1]).expand([x.shape[0], 1]), x.detach()], 1),
        lambda x: x[x > 0.5].sum(),
        lambda x: paddle.where(x > 0.5, x, paddle.full_like(x, -np.inf)).topk(2)[0],
        lambda x: F.pad(x[1:], [0, 0, 1, 0]),
    ],
)
def test_functions_of_the_batch_size(function, tmp_path):
    x = paddle.rand([11, 3])
    assert_same(round_trip(function, [InputSpec([None, 3])], tmp_path)(x), function(x))


def test_nested_inputs_fixed_arguments_and_structured_results(tmp_path):
    def function(pair, factor):
        return {"sum": pair[0] + pair[1], "rest": (pair[0] * factor, None)}

    loaded = round_trip(function, [[InputSpec([None]), InputSpec([None])], 3], tmp_path)
    result = loaded([paddle.ones([2]), paddle.ones([2])])
    assert (result["sum"].tolist(), result["rest"][0].tolist(), result["rest"][1]) == ([2, 2], [3, 3], None)
    with pytest.raises(ValueError, match="must be equal"):
        loaded([paddle.ones([2]), paddle.ones([3])])


@pytest.mark.parametrize("save_dtype", [None, "float16", "bfloat16", "float32", "float64"])
def test_save_dtype_decides_the_stored_parameters(save_dtype, tmp_path):
    model, stored = (
        paddle.amp.decorate(nn.Linear(3, 2), level="O2", save_dtype=save_dtype),
        save_dtype or "float16",
    )
    loaded, x = round_trip(model, [InputSpec([None, 3], stored)], tmp_path), paddle.rand([2, 3], stored)
    assert {each.dtype for each in loaded.parameters()} == {getattr(paddle, stored)}
    assert_same(loaded(x), F.linear(x, model.weight.astype(stored), model.bias.astype(stored)))
    assert model.weight.dtype is paddle.float16


def test_the_casts_of_auto_cast_are_saved(tmp_path):
    model, x = cnn().eval(), paddle.rand([2, 1, 9, 9])
    with paddle.amp.auto_cast():
        loaded, expected = round_trip(model, [x], tmp_path), model(x)
    assert_same(loaded(x), expected)


def test_a_loaded_model_trains(tmp_path):
    loaded = round_trip(nn.Linear(3, 1), [InputSpec([None, 3])], tmp_path)
    loaded(paddle.ones([5, 3])).sum().backward()
    assert [each.grad.numpy().ravel().tolist() for each in loaded.parameters()] == [[5, 5, 5], [5]]


def test_to_static_supplies_the_inputs(tmp_path):
    model, x = jit.to_static(nn.Linear(3, 1)), paddle.ones([2, 3])
    expected = model(x)
    assert_same(round_trip(model, None, tmp_path)(x), expected)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x if x.sum() > 0 else -x, "cannot branch"),
        (lambda x: x * x.numpy().max(), "cannot branch"),
        (paddle.npu.enable_deterministic_with_backward, "graph mode"),
        (lambda x: x + paddle.rand([3]), "random"),
        (lambda x: sum(row for row in x), "different ops"),
        (lambda x: x if x.shape[0] < 6 else -x, "does not give the model's results"),
        (lambda x: object(), "cannot save a object"),
    ],
)
def test_what_cannot_be_captured_is_refused(function, words, tmp_path):
    with pytest.raises(RuntimeError, match=words):
        jit.save(function, tmp_path / "model", [InputSpec([None, 3])])
    assert not list(tmp_path.iterdir()) and not paddle.device.is_deterministic()


@pytest.mark.parametrize("x", [paddle.ones([3, 3]), paddle.ones([2, 3], "float16"), paddle.ones([2])])
def test_an_input_that_the_spec_does_not_allow(x, tmp_path):
    with pytest.raises(ValueError, match=r"float32\[2, 3\]"):
        round_trip(nn.Linear(3, 1), [InputSpec([2, 3])], tmp_path)(x)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-40], lambda data: b"", lambda data: data.replace(b"steps", b"stops")]
)
def test_a_damaged_file_is_named(damage, tmp_path):
    jit.save(nn.Linear(3, 1), tmp_path / "model", [InputSpec([2, 3])])
    file = tmp_path / "model.mtjit"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ValueError, match=r"model\.mtjit"):
        jit.load(tmp_path / "model")


def test_each_rule_has_a_key_of_its_own():
    assert all(known_ops()[op.id].rule is op.rule for op in EVERY_OP)


def test_a_file_of_format_version_1_opens():
    loaded, expected = jit.load(SAMPLES / "version_1"), json.loads((SAMPLES / "version_1.json").read_text())
    result = loaded(paddle.to_tensor(expected["images"]), paddle.to_tensor(expected["ids"]))
    for ours, theirs in zip(result, expected["result"], strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs, atol=1e-5)


def test_every_op_that_a_saved_file_may_name_is_still_there():
    released = set(record_release.JIT_OPS.read_text().splitlines())
    assert not released - record_release.jit_ops(), "changing these breaks saved models"


def test_a_file_that_lost_a_byte_is_named(tmp_path):
    paddle.jit.save(paddle.nn.Linear(2, 2), tmp_path / "model", [paddle.ones([1, 2])])
    file = tmp_path / "model.mtjit"
    whole = file.read_bytes()
    file.write_bytes(whole[:100] + whole[101:])
    with pytest.raises(ValueError, match=r"cannot read .*model\.mtjit"):
        paddle.jit.load(tmp_path / "model")
