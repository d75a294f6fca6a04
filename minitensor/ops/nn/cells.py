"""What each kind of recurrent layer does in one step, between its matrix products.

The formulas work element by element, so they run alike on arrays, on tensors, and on numbers in a kernel.
Each takes `f`, which has the activation functions, two sequences, and the *carry*: the one state that goes to
the next step without passing through a product. Each returns the new carry and a sequence.

| | First sequence | Second sequence | Returned sequence |
|---|---|---|---|
| Forward | Each gate's part from the input | And from the state | The output, and what backward needs |
| Backward | The output's gradient | What forward returned | The gradients of those parts |
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from minitensor import kernels
from minitensor.core.rounding import Array
from minitensor.ops.elementary import sigmoid, tanh

from .activations import relu

_ZERO, _ONE = np.float32(0), np.float32(1)  # with a plain 1, numba would compute in float64


def _tanh_forward(f: Any, x: Any, state: Any, nothing: Any) -> Any:
    return nothing, (f.tanh(x[0] + state[0]),)


def _tanh_backward(f: Any, grad: Any, kept: Any, nothing: Any) -> Any:
    return nothing, (grad[0] * (_ONE - kept[0] * kept[0]),)


def _relu_forward(f: Any, x: Any, state: Any, nothing: Any) -> Any:
    return nothing, (f.relu(x[0] + state[0]),)


def _relu_backward(f: Any, grad: Any, kept: Any, nothing: Any) -> Any:
    return nothing, (grad[0] * (kept[0] > _ZERO),)


def _lstm_forward(f: Any, x: Any, state: Any, c: Any) -> Any:
    """Gates say how much of the cell state `c` to keep, how much news to admit, and how much to show."""
    admit, keep, show = f.sigmoid(x[0] + state[0]), f.sigmoid(x[1] + state[1]), f.sigmoid(x[3] + state[3])
    news = f.tanh(x[2] + state[2])
    new_c = keep * c + admit * news
    squashed = f.tanh(new_c)
    return new_c, (show * squashed, admit, keep, news, show, squashed, c)


def _lstm_backward(f: Any, grad: Any, kept: Any, dc: Any) -> Any:
    _, admit, keep, news, show, squashed, c = kept
    dc = dc + grad[0] * show * (_ONE - squashed * squashed)
    return dc * keep, (
        dc * news * admit * (_ONE - admit),
        dc * c * keep * (_ONE - keep),
        dc * admit * (_ONE - news * news),
        grad[0] * squashed * show * (_ONE - show),
    )


def _gru_forward(f: Any, x: Any, state: Any, h: Any) -> Any:
    """Gates say how much of the state to recall for the news, and how much of it to keep in their place."""
    recall, keep = f.sigmoid(x[0] + state[0]), f.sigmoid(x[1] + state[1])
    recalled = recall * state[2]
    news = f.tanh(x[2] + recalled)
    kept = (h - news) * keep
    return kept + news, (kept + news, recall, keep, news, recalled, kept)


def _gru_backward(f: Any, grad: Any, kept: Any, dh: Any) -> Any:
    """The last gate's two parts have different gradients, so all the input's come first, then the state's."""
    _, recall, keep, news, recalled, old_part = kept
    dh = dh + grad[0]
    dnews = dh * (_ONE - keep) * (_ONE - news * news)
    drecall, dkeep = dnews * recalled * (_ONE - recall), dh * old_part * (_ONE - keep)
    return dh * keep, (drecall, dkeep, dnews, drecall, dkeep, dnews * recall)


class Cell(NamedTuple):
    """One kind of layer."""

    forward: Callable[..., Any]
    backward: Callable[..., Any]
    gates: int
    kept: int  # the length of the sequence that forward returns
    gradients: int  # and backward
    carries: str | None  # "h", or a second state "c"


CELLS = {
    "RNN_TANH": Cell(_tanh_forward, _tanh_backward, 1, 1, 1, None),
    "RNN_RELU": Cell(_relu_forward, _relu_backward, 1, 1, 1, None),
    "LSTM": Cell(_lstm_forward, _lstm_backward, 4, 7, 4, "c"),
    "GRU": Cell(_gru_forward, _gru_backward, 3, 6, 6, "h"),
}


_ON_ARRAYS = SimpleNamespace(sigmoid=sigmoid.op.rule, tanh=tanh.op.rule, relu=relu.op.rule)


def apply(formula: Callable[..., Any], a: Array, b: Array, carry: Array, out: Array) -> None:
    """Run a formula on sequences of shape [batch, length, units]. It fills `out`, and overwrites `carry`."""
    if out.dtype == np.float32 and kernels.worth_compiling(formula, 5 * out.size):
        kernels.cells.step(formula, a, np.ascontiguousarray(b), carry, out)
    else:
        new_carry, results = formula(_ON_ARRAYS, a.swapaxes(0, 1), b.swapaxes(0, 1), carry)
        np.stack(results, 1, out)
        carry[...] = new_carry
