"""Losses. Each runs the same ops as Paddle's, because `auto_cast` decides op by op.

Those here compare element with element. Cross-entropy and its relatives are in `classification.py`.
"""

from collections.abc import Callable

import numpy as np

from minitensor._errors import one_of
from minitensor.core.basics import as_type
from minitensor.core.formats import float32, float64
from minitensor.core.op import define_op
from minitensor.core.promotion import any_floats
from minitensor.core.rounding import Array, in_float64
from minitensor.ops.arguments import api, number
from minitensor.ops.arithmetic import clip
from minitensor.ops.elementary import exp, sigmoid, square
from minitensor.ops.promotion import widest
from minitensor.ops.reduction import mean, mean_all, sum
from minitensor.ops.selection import pick, select
from minitensor.ops.typing import Tensor

from .activations import log_one_plus_exp
from .classification import cross_entropy, nll_loss, softmax_with_cross_entropy
from .operands import REDUCTIONS, check_optional, only_floats

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "kl_div", "l1_loss",
    "log_loss", "mse_loss", "nll_loss", "smooth_l1_loss", "softmax_with_cross_entropy", "square_error_cost",
]  # fmt: skip


def _reduce(op: str, loss: Tensor, reduction: str, average: Callable[[Tensor], Tensor]) -> Tensor:
    """Paddle has two ops for the mean, and each loss has its choice."""
    if one_of(op, "reduction", reduction, REDUCTIONS) == "none":
        return loss
    return sum(loss) if reduction == "sum" else average(loss)


def _check_shapes(x: Array, label: Array) -> None:
    if x.shape != label.shape:
        raise ValueError("the input and the label must have the same shape")


@api(torch_names=False)
def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    """`(input - label) ** 2` for each element."""
    return square(input - label)


@api(torch_names=False)
def mse_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """The squared differences: their "mean", their "sum", or with "none" each of them."""
    return _reduce("mse_loss", square(input - label), reduction, mean)


@api(torch_names=False)
def l1_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """The absolute differences: their "mean", their "sum", or with "none" each of them."""
    return _reduce("l1_loss", abs(input - label), reduction, mean_all)


@define_op("huber_loss:smooth_l1_loss", promote=lambda inputs: any_floats(inputs) or widest(inputs))
def _smooth_l1_loss(x: Array, label: Array, *, delta: float) -> Array:
    _check_shapes(x, label)
    gap = np.abs(x - label)
    return pick(gap <= delta, 0.5 * gap * gap, delta * (gap - 0.5 * delta))


@_smooth_l1_loss.derivative("x", "label")
def _smooth_l1_loss_d(grad: Tensor, x: Tensor, label: Tensor, delta: float, position: int) -> Tensor:
    return grad * clip(label - x if position else x - label, -delta, delta)


@api(torch_names=False)
def smooth_l1_loss(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> Tensor:
    """Quadratic in a difference up to `delta`, and linear beyond. Without `is_huber`, divided by `delta`."""
    delta = number(delta)
    if delta < 0:
        raise ValueError(f"delta must not be negative, got {delta}")
    loss = _smooth_l1_loss(input, label, delta=delta)
    return _reduce("smooth_l1_loss", loss if is_huber else loss / delta, reduction, mean)


@define_op("kldiv_loss:kl_div", promote=only_floats)
def kl_div_op(x: Array, label: Array, *, log_target: bool) -> Array:
    _check_shapes(x, label)
    if log_target:
        return in_float64(np.exp, label) * (label - x)
    return np.where(label <= 0, 0, label * (in_float64(np.log, label) - x))


@kl_div_op.derivative("x")
def _kl_div_dx(grad: Tensor, label: Tensor, log_target: bool) -> Tensor:
    return -grad * exp(label) if log_target else select(label <= 0, 0.0, -grad * label)


@api(torch_names=False)
def kl_div(
    input: Tensor, label: Tensor, reduction: str = "mean", log_target: bool = False, name: str | None = None
) -> Tensor:
    """`label * (log(label) - input)`, for log-probabilities `input`. The label gets no gradient.

    With `log_target` the label holds log-probabilities too. "batchmean" is the sum over the batch size.
    """
    one_of("kl_div", "reduction", reduction, (*REDUCTIONS, "batchmean"))
    if {input._format, label._format} == {float32, float64}:
        input, label = as_type(input, float64), as_type(label, float64)
    loss = kl_div_op(input, label, log_target=bool(log_target))
    if reduction == "batchmean":
        return sum(loss) / input.shape[0] if input.ndim else loss
    return _reduce("kl_div", loss, reduction, mean)


@define_op("bce_loss:binary_cross_entropy", promote=only_floats)
def bce_op(x: Array, label: Array) -> Array:
    """The logarithms stop at -100, so that a probability of exactly 0 or 1 gives a finite loss."""
    _check_shapes(x, label)
    outside = np.asarray(~((x >= 0) & (x <= 1)))
    if outside.any():
        raise ValueError(
            f"the input must hold probabilities from 0 to 1, but it has {x[outside][0]}; "
            "for logits, use binary_cross_entropy_with_logits"
        )
    return unchecked_bce(x, label)


def unchecked_bce(x: Array, label: Array) -> Array:
    """The formula alone, which is NaN for an `x` that is no probability."""
    log_yes, log_no = (np.maximum(each, -100) for each in (in_float64(np.log, x), in_float64(np.log1p, -x)))
    return (label - 1) * log_no - label * log_yes


@bce_op.derivative("x")
def _binary_cross_entropy_dx(grad: Tensor, x: Tensor, label: Tensor) -> Tensor:
    return grad * (x - label) / clip(x * (1 - x), 1e-12)


@api(torch_names=False)
def binary_cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """`-weight * (label * log(input) + (1 - label) * log(1 - input))`. The label gets no gradient."""
    check_optional(weight=weight)
    loss = bce_op(input, label)
    return _reduce("binary_cross_entropy", loss if weight is None else loss * weight, reduction, mean_all)


@define_op("log_loss", promote=only_floats)
def _log_loss(x: Array, label: Array, *, epsilon: float) -> Array:
    _check_shapes(x, label)
    if x.shape[1:] != (1,):
        raise ValueError("the input must have the shape [batch, 1]; for others, use binary_cross_entropy")
    return (label - 1) * in_float64(np.log, 1 - x + epsilon) - label * in_float64(np.log, x + epsilon)


@_log_loss.derivative("x")
def _log_loss_dx(grad: Tensor, x: Tensor, label: Tensor, epsilon: float) -> Tensor:
    return grad * ((1 - label) / (1 - x + epsilon) - label / (x + epsilon))


@api(torch_names=False)
def log_loss(input: Tensor, label: Tensor, epsilon: float = 0.0001, name: str | None = None) -> Tensor:
    """Binary cross-entropy of [batch, 1], with `epsilon` inside each log. The label gets no gradient."""
    return _log_loss(input, label, epsilon=number(epsilon))


_IGNORED = -100  # Paddle's kernel skips this label, though its function has no ignore_index


@define_op("sigmoid_cross_entropy_with_logits:binary_cross_entropy_with_logits", promote=only_floats)
def bce_with_logits_op(x: Array, label: Array, pos_weight: Array | None) -> Array:
    _check_shapes(x, label)
    yes = label if pos_weight is None else label * pos_weight
    if yes.shape != x.shape:
        raise ValueError("pos_weight must broadcast to the shape of the logits")
    return np.where(label == _IGNORED, 0, yes * log_one_plus_exp(-x) + (1 - label) * log_one_plus_exp(x))


@bce_with_logits_op.derivative("x")
def _with_logits_dx(grad: Tensor, x: Tensor, label: Tensor, pos_weight: Tensor | None) -> Tensor:
    yes = label if pos_weight is None else label * pos_weight
    return select(label == _IGNORED, 0.0, grad * ((1 - label) * sigmoid(x) - yes * sigmoid(-x)))


@api(torch_names=False)
def binary_cross_entropy_with_logits(
    logit: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(logit)` as one op. `pos_weight` scales the positive term."""
    check_optional(weight=weight, pos_weight=pos_weight)
    loss = bce_with_logits_op(logit, label, pos_weight)
    loss = loss if weight is None else loss * weight
    return _reduce("binary_cross_entropy_with_logits", loss, reduction, mean_all)
