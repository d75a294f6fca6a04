"""Cross-entropy and negative log-likelihood.

Inside this module a label has as many axes as the input: a hard label has length 1 along the class
axis, and a soft one has the input's shape. As in Paddle, labels get no gradient.
"""

from typing import Any

import numpy as np

from minitensor._errors import UpstreamWarning, one_of, warn
from minitensor.core.basics import Shape, as_type
from minitensor.core.dialect import engine_error
from minitensor.core.formats import Format, float16, float32, int64
from minitensor.core.op import define_op
from minitensor.core.promotion import floats
from minitensor.core.rounding import Array, in_float64
from minitensor.core.summation import total
from minitensor.core.tensor import describe
from minitensor.ops.arguments import api, axis_of, number
from minitensor.ops.arithmetic import scale
from minitensor.ops.layout import moveaxis, squeeze, unsqueeze
from minitensor.ops.products import matmul
from minitensor.ops.reduction import mean_all, sum
from minitensor.ops.selection import select
from minitensor.ops.typing import Tensor

from .operands import REDUCTIONS, check_lengths, only_floats
from .softmax import _log_softmax, _softmax


def _valid_labels(label: Array, classes: int, ignore_index: int) -> tuple[Array, Array]:
    """The labels with 0 in place of each ignored one, and the mask of those that count."""
    counts = label != ignore_index
    wrong = counts & ((label < 0) | (label >= classes))
    if wrong.any():
        raise IndexError(
            f"label {label[wrong][0]} is out of range for {classes} classes; "
            f"it must be from 0 to {classes - 1}, or the ignore_index, {ignore_index}"
        )
    return np.where(counts, label, 0), counts


def _class_numbers(shape: Shape, axis: int) -> Array:
    """0, 1, 2, ... along the class axis. Comparing a hard label with them makes it one-hot."""
    return np.arange(shape[axis]).reshape(shape[axis], *(1,) * (len(shape) - axis - 1))


def _log_probabilities(x: Array, axis: int, from_logits: bool) -> Array:
    return _log_softmax.on_arrays(x, axis=axis) if from_logits else in_float64(np.log, x)


@define_op("softmax_with_cross_entropy:hard_cross_entropy", promote=floats)
def _hard_cross_entropy(x: Array, label: Array, *, axis: int, ignore_index: int, from_logits: bool) -> Array:
    label, counts = _valid_labels(label, x.shape[axis], ignore_index)
    return np.where(counts, -np.take_along_axis(_log_probabilities(x, axis, from_logits), label, axis), 0)


@_hard_cross_entropy.derivative("x")
def _hard_cross_entropy_dx(
    grad: Tensor, x: Tensor, label: Tensor, axis: int, ignore_index: int, from_logits: bool
) -> Tensor:
    one_hot = as_type(label == label._like(_class_numbers(x._array.shape, axis)), x._format)
    slope = _softmax(x, axis=axis) - one_hot if from_logits else _minus_ratio(one_hot, x)
    return select(label == ignore_index, 0.0, grad * slope)


@define_op("softmax_with_cross_entropy:soft_cross_entropy", promote=only_floats)
def _soft_cross_entropy(x: Array, label: Array, *, axis: int, from_logits: bool) -> Array:
    """A class of probability 0 adds nothing, even if its logit is -inf."""
    return total(np.where(label == 0, 0, -label * _log_probabilities(x, axis, from_logits)), (axis,), True)


@_soft_cross_entropy.derivative("x")
def _soft_cross_entropy_dx(grad: Tensor, x: Tensor, label: Tensor, axis: int, from_logits: bool) -> Tensor:
    if not from_logits:
        return grad * _minus_ratio(label, x)
    return grad * (_softmax(x, axis=axis) * sum(label, axis, keepdim=True) - label)


def _minus_ratio(label: Tensor, x: Tensor) -> Tensor:
    """The slope of `-label * log(x)`, which is 0 wherever the label is."""
    return -label / select(label == 0, 1.0, x)


_hard_cross_entropy.label = _soft_cross_entropy.label = "cross_entropy"


@define_op("label_smooth:smoothed")
def _smoothed(
    label: Array, *, classes: int, axis: int, ignore_index: int, share: float, dtype: Format
) -> Array:
    """Hard labels as soft ones, with `share` spread over all classes. An ignored label becomes all zeros."""
    label, counts = _valid_labels(label, classes, ignore_index)
    one_hot = label == _class_numbers((classes,) * label.ndim, axis)
    return np.where(counts, one_hot * (1 - share) + share / classes, 0)


def _warn(what: str) -> None:
    warn(f"cross_entropy: Paddle {what}", UpstreamWarning)


def _aligned(x: Tensor, label: Tensor, axis: int, soft: bool) -> Tensor:
    """`label`, checked, in the form that this module's ops take."""
    if not x.ndim:
        raise ValueError("the input needs an axis of classes, but it is 0-d")
    before, after = x._array.shape[:axis], x._array.shape[axis + 1 :]
    if soft and list(label.shape) != list(x.shape):
        raise ValueError(
            f"a soft label must have the input's shape, {list(x.shape)}, got {list(label.shape)}"
        )
    if soft:
        return label
    if label._array.shape not in ((*before, *after), (*before, 1, *after)):
        raise ValueError(
            f"for an input {describe(x)} with classes along axis {axis}, the label must have shape "
            f"{[*before, *after]} or {[*before, 1, *after]}, got {list(label.shape)}"
            + ("; for probabilities, use cross_entropy with soft_label=True" * (label.shape == x.shape))
        )
    if label._format.is_float:
        _warn("cannot run backward with class numbers that are floats; convert them with astype('int64')")
    return as_type(label if label.ndim == x.ndim else unsqueeze(label, axis), int64)


def _not_float(what: str, x: Tensor) -> Exception:
    return engine_error(
        TypeError, f"{what} must be a float tensor, got {describe(x)}; ", "convert with {convert}"
    )


def _check_weight(weight: Tensor | None, classes: int) -> None:
    check_lengths(classes, "class", weight=weight)
    if weight is not None and not weight._format.is_float:
        raise _not_float("weight", weight)


def _smooth(x: Tensor, label: Tensor, axis: int, soft: bool, ignore_index: int, share: float) -> Tensor:
    """Soft labels in the dtype of `x`, with `share` of each spread over all classes."""
    classes = x.shape[axis]
    if not soft:
        if ignore_index >= 0 or (label._array == ignore_index).any():
            _warn("does not honour ignore_index together with label_smoothing")
        return _smoothed(
            label, classes=classes, axis=axis, ignore_index=ignore_index, share=share, dtype=x._format
        )
    if not label._format.is_float:
        raise _not_float("a soft label", label)
    return as_type(scale(label, 1 - share, share / classes), x._format)


def _losses(x: Tensor, label: Tensor, axis: int, soft: bool, ignore_index: int, from_logits: bool) -> Tensor:
    if soft:
        return _soft_cross_entropy(x, label, axis=axis, from_logits=from_logits)
    return _hard_cross_entropy(x, label, axis=axis, ignore_index=ignore_index, from_logits=from_logits)


def _sample_weights(
    loss: Tensor, label: Tensor, weight: Tensor, axis: int, soft: bool, ignore_index: int
) -> Tensor:
    """The weight of each sample's class or, for a soft label, the expected weight."""
    if soft:
        return unsqueeze(matmul(moveaxis(as_type(label, weight._format), axis, -1), weight), axis)
    counts = label != ignore_index
    return weight[select(counts, label, 0)] * as_type(counts, loss._format)  # this may widen a half weight


def _mean_over(loss: Tensor, weights: Tensor, dtype: Format | None = None) -> Tensor:
    """The sum of the losses, taken in `dtype`, over the sum of the weights. It is 0 if they are."""
    summed = sum(loss, dtype=dtype)
    count = sum(weights if weights._format.is_float else as_type(weights, summed._format))
    return summed / select(count == 0, 1.0, count)


@api(torch_names=False, target="label")
def cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """The cross-entropy between labels and the softmax of `input`.

    Args:
        input: Logits along `axis`, or probabilities if `use_softmax` is False.
        label: Class numbers, with or without a class axis of length 1. With `soft_label`, probabilities.
        weight: A factor for each class.
        ignore_index: A class number whose samples add no loss and get no gradient.
        reduction: "none", "sum" or "mean". The mean divides by the sum of the samples' weights if there is
            a `weight`. Otherwise, as in Paddle, it counts ignored samples only if `ignore_index` is negative.
        label_smoothing: The share of each label that is spread evenly over all classes.
    """
    one_of("cross_entropy", "reduction", reduction, REDUCTIONS)
    axis, ignore_index, share = axis_of(axis, input.ndim), int(ignore_index), number(label_smoothing)
    if not 0 <= share <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, got {share}")
    # With smoothing, Paddle tells soft labels from hard ones by their shape.
    soft = label.shape == input.shape if share else bool(soft_label)
    if soft and ignore_index >= 0:
        raise ValueError(f"soft labels have no ignore_index; leave it at -100 instead of {ignore_index}")
    target = aligned = _aligned(input, label, axis, soft)
    if weight is not None:
        _check_weight(weight, input.shape[axis])

    if share:
        if not soft and label.ndim == input.ndim:
            _warn("smooths hard labels only if they have no class axis; squeeze it away")
        target = _smooth(input, aligned, axis, soft, ignore_index, share)
    if axis != input.ndim - 1 and (share or (soft and weight is not None)):
        _warn("smooths and weights soft labels along the last axis only; move the classes there")
    dense = soft or share > 0
    loss = _losses(input, target, axis, dense, ignore_index, bool(use_softmax))
    weights = None if weight is None else _sample_weights(loss, target, weight, axis, dense, ignore_index)
    if weights is not None:
        loss = as_type(loss, weights._format) * weights

    if reduction == "none":
        return squeeze(loss, axis) if label.ndim < input.ndim and not dense else loss
    if reduction == "sum":
        return sum(loss)
    if not input._array.size or (ignore_index < 0 and weights is None):
        return mean_all(loss)
    counted = aligned != ignore_index if weights is None else weights
    if ignore_index >= 0 and loss._format is float16:  # only here does Paddle guard the sum against overflow
        return as_type(_mean_over(loss, counted, float32), float16)
    return _mean_over(loss, counted)


_softmax_of_loss = _softmax.named("softmax_with_cross_entropy")


@api(torch_names=False)
def softmax_with_cross_entropy(
    logits: Tensor,
    label: Tensor,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Any:
    """Each sample's `cross_entropy`, with a class axis of length 1, and if asked the softmax too.

    `numeric_stable_mode` has no effect: the stable formula is always used.
    """
    axis = axis_of(axis, logits.ndim)
    loss = _losses(
        logits, _aligned(logits, label, axis, soft_label), axis, soft_label, int(ignore_index), True
    )
    if label.ndim < logits.ndim:
        warn(
            "softmax_with_cross_entropy: Paddle needs the label to have a class axis of length 1",
            UpstreamWarning,
        )
    return (loss, _softmax_of_loss(logits, axis=axis)) if return_softmax else loss


@define_op("nll_loss", promote=floats, extras=("factors",))
def _nll_loss(
    x: Array, label: Array, weight: Array | None, *, ignore_index: int, reduction: str
) -> tuple[Array, Array]:
    """The loss, and the factor by which each sample's log-probability enters it."""
    label, counts = _valid_labels(label, x.shape[1], ignore_index)
    factors = np.where(counts, 1 if weight is None else weight[label], 0).astype(x.dtype)
    losses = np.where(counts, -factors * np.take_along_axis(x, label, 1), 0)
    if reduction == "none":
        return losses.squeeze(1), factors
    axes = tuple(range(x.ndim))
    divisor = (total(factors, axes) or 1) if reduction == "mean" else 1
    return total(losses, axes) / divisor, factors / divisor


@_nll_loss.derivative("x")
def _nll_loss_dx(grad: Tensor, label: Tensor, factors: Tensor, x_shape: Shape, reduction: str) -> Tensor:
    chosen = (label == label._like(_class_numbers(x_shape, 1))) & (factors != 0)
    return select(chosen, -factors * (unsqueeze(grad, 1) if reduction == "none" else grad), 0.0)


@api(torch_names=False)
def nll_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Minus the log-probability that `input`, of shape [N, C, ...], gives each label.

    The mean divides by the total `weight` of the samples that are not ignored, and is 0 if there are none.
    """
    one_of("nll_loss", "reduction", reduction, REDUCTIONS)
    if input.ndim < 2:
        raise ValueError(f"the input must have shape [N, C, ...], got {list(input.shape)}")
    if label._format.is_float:
        raise TypeError(f"label must hold class numbers, got {describe(label)}; convert with astype('int64')")
    if label._format is not int64:
        warn(f"nll_loss: Paddle takes only int64 labels, not {label._format.name}", UpstreamWarning)
    _check_weight(weight, input.shape[1])
    label = _aligned(input, label, 1, soft=False)
    return _nll_loss(input, label, weight, ignore_index=int(ignore_index), reduction=reduction)[0]
