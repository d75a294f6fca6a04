"""Recurrent layers and CTC, against real Paddle: names, files, values, gradients, and dtypes under AMP."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import minitensor
from oracle.simulated_npu import why_unavailable
from sequence_dtypes import dtypes, flattened

paddle = pytest.importorskip("paddle")
pytestmark = pytest.mark.filterwarnings("ignore:(?s).*sequence_lod")

LAYERS = [
    "SimpleRNN(3, 4)",
    "SimpleRNN(3, 4, 2, 'bidirectional', activation='relu')",
    "GRU(3, 4, 2, 'bidirect', time_major=True)",
    "LSTM(3, 4, 3, dropout=0.0)",
    "LSTM(3, 4, 2, 'bidirect')",
    "LSTM(3, 4, 2, 'bidirect', proj_size=2)",
    "RNN(nn.GRUCell(3, 4, bias_ih_attr=False), is_reverse=True)",
    "RNN(nn.SimpleRNNCell(3, 4, 'relu'), time_major=True)",
    "BiRNN(nn.LSTMCell(3, 4), nn.LSTMCell(3, 4))",
]


def both(text):
    for framework in minitensor, paddle:
        with framework.utils.unique_name.guard():
            yield eval(f"nn.{text}", {"nn": framework.nn})


def names(layer):
    state = [
        (key, value.name, list(value.shape), value.stop_gradient) for key, value in layer.state_dict().items()
    ]
    return repr(layer), state, [name for name, _ in layer.named_parameters()]


@pytest.mark.filterwarnings("ignore::minitensor.UpstreamWarning")
@pytest.mark.parametrize(
    "text", [*LAYERS, "GRU(3, 4, 2, bias_ih_attr=False)", "LSTM(3, 4, weight_hh_attr=False)"]
)
def test_names(text):
    ours, theirs = both(text)
    assert names(ours) == names(theirs)


def outcome(framework, function, arrays, parameters=()):
    inputs = [framework.to_tensor(each, stop_gradient=False) for each in arrays]
    outputs = flattened(function(*inputs))
    random = np.random.default_rng(1)
    sum(
        (y * framework.to_tensor(np.asarray(random.normal(size=y.shape), "float32"))).sum() for y in outputs
    ).backward()
    return [
        each.numpy() for each in (*outputs, *(x.grad for x in (*inputs, *parameters) if not x.stop_gradient))
    ]


def assert_close(ours, theirs):
    for mine, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, expected, rtol=1e-4, atol=2e-5, strict=True)


@pytest.mark.parametrize("text", LAYERS)
@pytest.mark.parametrize("lengths", [None, [2, 5, 1, 5, 3]])
def test_layers_from_paddles_checkpoint(text, lengths, tmp_path, monkeypatch):
    ours, theirs = both(text)
    paddle.save(theirs.state_dict(), str(tmp_path / "model"))
    assert ours.set_state_dict(minitensor.load(tmp_path / "model")) == ([], [])
    random = np.random.default_rng(0)
    x = random.standard_normal((5, 5, 3), np.float32)
    shapes = [each.shape for each in flattened(ours(minitensor.to_tensor(x))[1])] if lengths else []
    arrays = [x, *(random.standard_normal(shape, np.float32) for shape in shapes)]

    def run(framework, layer, zero_the_padding=False):
        def function(x, *states):
            states = (states[:2], states[2:]) if states[2:] else states if states[1:] else [*states, None][0]
            out, last = layer(x, states, lengths and framework.to_tensor(lengths))
            if zero_the_padding:
                mask = np.float32(np.arange(5)[:, None] < lengths)
                out *= framework.to_tensor(mask if layer.time_major else mask.T)[..., None]
            return out, last

        return outcome(framework, function, arrays, layer.parameters())

    found, expected = run(minitensor, ours), run(paddle, theirs)
    if lengths and getattr(theirs, "could_use_cudnn", False):
        # With lengths, the gradients of Paddle's CPU kernel disagree with those of its own cells.
        assert_close(found[: len(arrays)], expected[: len(arrays)])
        theirs.could_use_cudnn = False
        theirs.clear_gradients()
        if theirs.state_components == 1:  # on that path, Paddle trips over its own list of one state
            split = paddle.nn.layer.rnn.split_states
            monkeypatch.setattr(paddle.nn.layer.rnn, "split_states", lambda h, *rest: split(h[0], *rest))
        expected = run(paddle, theirs, zero_the_padding=True)
    assert_close(found, expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"reduction": "none"},
        {"reduction": "sum", "norm_by_times": True},
        {"blank": 4, "zero_infinity": True},
    ],
)
def test_ctc_loss(options):
    logits = np.random.default_rng(0).normal(0, 2, (6, 4, 5)).astype("float32")
    labels = np.int32([[1, 1, 2], [3, 0, 0], [2, 2, 2], [1, 2, 3]]), [6, 2, 4, 3], [3, 1, 3, 3]

    def run(framework):
        rest = [*map(framework.to_tensor, labels)]
        return outcome(framework, lambda x: framework.nn.functional.ctc_loss(x, *rest, **options), [logits])

    assert_close(run(minitensor), run(paddle))
    logits[:, 1, 3] = -np.inf  # a label that cannot be: the probabilities have a floor
    assert_close(run(minitensor), run(paddle))


def test_the_ops_have_no_half_kernels():
    kernels = paddle.base.core._get_all_register_op_kernels("phi")
    assert not any("float16" in each for op in ("rnn", "warpctc") for each in kernels[op])


@pytest.mark.skipif(bool(why_unavailable()), reason=str(why_unavailable()))
def test_the_cells_dtypes_under_amp():
    command = [sys.executable, "-m", "peers.sequence_dtypes"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, check=True)
    with minitensor.device.simulate("npu"):
        assert dtypes(minitensor) == json.loads(done.stdout.splitlines()[-1])
