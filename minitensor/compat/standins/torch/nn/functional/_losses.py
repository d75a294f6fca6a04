"""Losses. `reduction` is "mean", "sum" or "none"; `size_average` and `reduce` are its old form."""

import math
from typing import Any

import numpy as np

from minitensor._errors import warn
from minitensor.core.formats import int32, int64, uint8
from minitensor.ops.arguments import check_tensor, integers
from minitensor.ops.nn import activations, ctc, losses

from ..._dtypes import promote
from ..._missing import torch_refuses
from ..._tensor import Tensor
from . import _variants
from ._calls import cast_for, composite, invalid, public

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "ctc_loss", "huber_loss",
    "kl_div", "l1_loss", "mse_loss", "nll_loss", "smooth_l1_loss",
]  # fmt: skip

Flag = bool | None


def chosen(size_average: Flag, reduce: Flag, reduction: str) -> str:
    """The reduction that these three arguments ask for."""
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce in (False,) else "sum" if size_average in (False,) else "mean"
        warn(f"size_average and reduce args will be deprecated, please use reduction={reduction!r} instead.")
    return reduction


def _checked(reduction: str) -> str:
    if reduction not in ("mean", "sum", "none"):
        raise invalid(f"{reduction} is not a valid value for reduction")
    return reduction


def _reduced(loss: Tensor, reduction: str, weight: Tensor | None = None) -> Tensor:
    loss = loss if weight is None else loss * weight
    return loss if _checked(reduction) == "none" else loss.sum() if reduction == "sum" else loss.mean()


def _alike(input: Tensor, target: Tensor, quietly: bool = False) -> tuple[Tensor, Tensor]:
    """Both in one shape and one dtype."""
    check_tensor("target", target)
    if input.shape != target.shape and not quietly:
        warn(
            f"Using a target size ({target.shape}) that is different to the input size ({input.shape}). "
            "This will likely lead to incorrect results due to broadcasting."
        )
    shape, dtype = np.broadcast_shapes(input.shape, target.shape), promote(input._format, target._format)
    input, target = ((x if x.shape == shape else x.expand(shape)).to(dtype) for x in (input, target))
    return input, target


def _distance(name: str, input: Tensor, target: Tensor, reduction: str, weight: Tensor | None) -> Tensor:
    """`mse_loss` or `l1_loss`. With a weight, torch builds them from smaller ops, and casts each of those."""
    input, target, weight = cast_for(name if weight is None else f"{name}:weighted", input, target, weight)
    x, y = _alike(input, target)
    if weight is None:
        loss = losses.square_error_cost(x, y) if name == "mse_loss" else losses.l1_loss(x, y, "none")
        return _reduced(loss, reduction)
    loss = ((x - y).pow(2) if name == "mse_loss" else (x - y).abs()) * weight
    return loss.sum() / weight.sum() if reduction == "mean" else _reduced(loss, reduction)


@composite
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared differences."""
    return _distance("mse_loss", input, target, chosen(size_average, reduce, reduction), weight)


@composite
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute differences."""
    return _distance("l1_loss", input, target, chosen(size_average, reduce, reduction), weight)


@public
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Half the squared difference up to `delta`, and linear beyond."""
    return _reduced(losses.smooth_l1_loss(*_alike(input, target), "none", delta), reduction, weight)


@public
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """`huber_loss` divided by its delta, `beta`."""
    if beta == 0:
        return l1_loss(input, target, size_average, reduce, reduction)
    loss = losses.smooth_l1_loss(*_alike(input, target), "none", beta, is_huber=False)
    return _reduced(loss, chosen(size_average, reduce, reduction))


@public
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`. The reduction "batchmean" is the sum over the batch size."""
    loss = _variants.kl_div(*_alike(input, target, quietly=True), log_target=bool(log_target))
    if (reduction := chosen(size_average, reduce, reduction)) == "batchmean":
        return loss.sum() / (len(input) if input.ndim else 1)
    return _reduced(loss, reduction)


def _check_binary(input: Tensor, target: Tensor) -> None:
    check_tensor("target", target)
    if input.shape != target.shape:
        raise invalid(f"Target size ({target.shape}) must be the same as input size ({input.shape})")
    if not target._format.is_float:
        raise RuntimeError(f"Found dtype {target.dtype} but expected {input.dtype}; use target.float()")


@public
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """`-weight * (target * log(input) + (1 - target) * log(1 - input))`.

    An input that is no probability is an error, but an NPU does not check, and gives NaN.
    """
    _check_binary(input, target)
    if input.is_npu:
        loss = _variants.npu_binary_cross_entropy(input, target)
    else:
        loss = _variants.binary_cross_entropy(input, target)
        if not ((target._array >= 0) & (target._array <= 1)).all():
            torch_refuses("binary_cross_entropy: all elements of target should be between 0 and 1")
    return _reduced(loss, chosen(size_average, reduce, reduction), weight)


@public
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)` as one op. `pos_weight` scales the positive term."""
    _check_binary(input, target)
    x, label = _alike(input, target)
    loss = _variants.with_logits(x, label, None if pos_weight is None else pos_weight.to(x._format))
    return _reduced(loss, chosen(size_average, reduce, reduction), weight).to(target._format)


def _check_classes(input: Tensor, target: Tensor) -> None:
    check_tensor("target", target)
    if input.ndim > 1 and target.ndim and len(input) != len(target):
        raise invalid(f"Expected input batch_size ({len(input)}) to match target batch_size ({len(target)}).")
    if target.shape != (wanted := input.shape[: input.ndim > 1] + input.shape[2:]) and (
        wanted or target.numel() != 1
    ):
        problem = "0D or 1D target tensor expected, multi-target not supported. " * (input.ndim < 3)
        raise RuntimeError(f"{problem}Expected target size {list(wanted)}, got {list(target.shape)}")
    # Ascend's kernels take int32 too, and its model zoo's scripts convert their labels to that.
    if target._format not in (int64, uint8) and not (target._format is int32 and target.is_npu):
        raise RuntimeError(
            f"expected target dtype to be Long or Byte, but got {target.dtype}; use target.long()"
        )


@public
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    ignore_index: int = -100,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability that `input`, of shape [N, C, ...] or [C], gives each target.

    The mean divides by the total `weight` of the samples that are not ignored, so it is NaN if all are.
    """
    _check_classes(input, target)
    reduction = _checked(chosen(size_average, reduce, reduction))
    x, label = (input[None], target.reshape(1)) if input.ndim == 1 else (input, target)
    loss: Any = losses.nll_loss(x, label.long(), weight, ignore_index, reduction)
    if reduction == "mean" and (label._array == ignore_index).all():
        return loss + math.nan
    return loss.reshape(()) if input.ndim == 1 else loss


@composite
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    ignore_index: int = -100,
    reduce: Flag = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of `log_softmax`, which runs in the input's dtype even under `torch.autocast`.

    A target holds class numbers, or probabilities in the input's shape. The share `label_smoothing` of it
    is spread evenly over all classes.
    """
    check_tensor("target", target)
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"label_smoothing must be between 0.0 and 1.0. Got: {label_smoothing}")
    input, target, weight = cast_for("cross_entropy", input, target, weight)
    reduction, axis = chosen(size_average, reduce, reduction), int(input.ndim > 1)
    logs: Any = activations.log_softmax(input, axis)
    share = label_smoothing / max(input.size(axis), 1)

    def over_classes(terms: Tensor) -> Tensor:
        return -(terms if weight is None else terms * weight.reshape(-1, *(1,) * (input.ndim - 2))).sum(axis)

    if target.shape == input.shape:
        if not target._format.is_float or ignore_index >= 0:
            raise RuntimeError("Expected floating point type, and no ignore_index, for class probabilities")
        return _reduced(over_classes(logs * (target * (1 - label_smoothing) + share)), reduction)
    loss = nll_loss(logs, target, weight, ignore_index=ignore_index, reduction=reduction)
    if not label_smoothing:
        return loss
    counts = target != ignore_index
    spread = _reduced(over_classes(logs).masked_fill(~counts, 0.0), reduction.replace("mean", "sum"))
    if reduction == "mean":
        spread = spread / (counts if weight is None else weight[target[counts]]).sum()
    return loss * (1 - label_smoothing) + spread * share


@public
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability that each sequence of [time, batch, classes] spells its targets.

    The targets are padded rows, or laid end to end. As in torch, the gradient is right only if `log_probs`
    come from `log_softmax`. The "mean" first divides each loss by its number of targets.
    """
    check_tensor("targets", targets)
    if log_probs._format.is_narrow and not log_probs.is_npu:
        torch_refuses(f"ctc_loss is not implemented for {log_probs.dtype}; use float()")
    lengths, counts = (np.array(integers(each), np.int64) for each in (input_lengths, target_lengths))
    labels = targets._read()
    if labels.ndim == 1:
        if log_probs.ndim == 2:
            labels = labels[: counts.sum()]
        if len(labels) != counts.sum() or (counts < 0).any():
            raise RuntimeError(
                f"ctc_loss: target_lengths must add up to {len(labels)}, got {counts.tolist()}"
            )
        used = np.arange(counts.max(initial=0)) < counts[:, None]
        labels, joined = np.zeros(used.shape, np.int64), labels
        labels[used] = joined
    loss, _ = ctc.ctc_op(
        log_probs[:, None] if log_probs.ndim == 2 else log_probs,
        *map(log_probs._like, (labels.astype(np.int64), lengths, counts)),
        blank=int(blank),
        from_logits=False,
        zero_infinity=bool(zero_infinity),
        by_time=False,
    )
    if reduction == "mean":
        loss = loss / loss.new_tensor(np.maximum(counts, 1))
    return _reduced(loss[0] if log_probs.ndim == 2 else loss, reduction)
