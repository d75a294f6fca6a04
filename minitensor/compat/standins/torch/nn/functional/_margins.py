"""Losses that ask for a margin between right and wrong. `reduction` is as in `_losses.py`."""

from collections.abc import Callable
from typing import Any

from minitensor.core.formats import int64
from minitensor.ops.arguments import check_tensor
from minitensor.ops.nn import margins

from ..._tensor import Tensor
from ._activations import logsigmoid
from ._calls import cast_for, composite, invalid, public
from ._dense import cosine_similarity, pairwise_distance
from ._losses import Flag, _reduced, chosen

__all__ = [
    "cosine_embedding_loss", "hinge_embedding_loss", "margin_ranking_loss", "multi_margin_loss",
    "multilabel_margin_loss", "multilabel_soft_margin_loss", "soft_margin_loss", "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]  # fmt: skip


@public
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """How far `target * (input1 - input2)` falls short of `margin`. A target is 1 or -1."""
    return _reduced(
        (margin - target * (input1 - input2)).clamp_min(0), chosen(size_average, reduce, reduction)
    )


@public
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """`1 - cosine` where the target is 1, and the cosine's excess over `margin` where it is -1."""
    cosine = cosine_similarity(input1, input2, -1)
    loss = (1 - cosine) * (target == 1) + (cosine - margin).clamp_min(0) * (target == -1)
    return _reduced(loss, chosen(size_average, reduce, reduction))


@public
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """How far `negative` falls short of being `margin` further from the anchor than `positive` is."""
    near, far = pairwise_distance(anchor, positive, p, eps), pairwise_distance(anchor, negative, p, eps)
    far = far.minimum(pairwise_distance(positive, negative, p, eps)) if swap else far
    return _reduced((near + margin - far).clamp_min(0), chosen(size_average, reduce, reduction))


@composite
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_loss` with a distance of your own."""
    if margin <= 0:
        raise invalid(f"margin must be greater than 0, got {margin}")
    distance = pairwise_distance if distance_function is None else distance_function
    near, far = distance(anchor, positive), distance(anchor, negative)
    far = far.minimum(distance(positive, negative)) if swap else far
    return _reduced((near + margin - far).clamp_min(0), reduction)


@public
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """A distance `input` unless the target is -1, plus its shortfall from `margin` unless that is 1."""
    loss = input.where(target != -1, 0) + (margin - input).clamp_min(0).where(target != 1, 0)
    return _reduced(loss, chosen(size_average, reduce, reduction))


@public
def soft_margin_loss(
    input: Tensor, target: Tensor, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean"
) -> Tensor:
    """`log(1 + exp(-target * input))`."""
    loss = (-input * target.expand_as(input)).to(input.dtype).exp().log1p()
    return _reduced(loss, chosen(size_average, reduce, reduction))


@composite
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """The mean over the last axis of each class's binary cross-entropy, from logits, times its `weight`."""
    input, target, weight = cast_for("multilabel_soft_margin_loss", input, target, weight)
    loss = -(target * logsigmoid(input) + (1 - target) * logsigmoid(-input))
    loss = (loss if weight is None else loss * weight).sum(-1) / input.size(-1)
    return _reduced(loss, chosen(size_average, reduce, reduction))


def _widened_rows(input: Tensor, target: Tensor) -> Tensor:
    """The scores as [N, C], in the dtype in which torch's kernel computes."""
    check_tensor("target", target)
    if target._format is not int64:
        raise RuntimeError(f"expected scalar type Long but found {target.dtype}; use target.long()")
    rows = input if input.ndim > 1 else input.reshape(1, -1)
    return rows.float() if input._format.is_narrow else rows


@public
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """How far the right score falls short of beating each other by `margin`, to the power `p`, over C."""
    if p not in (1, 2):
        raise invalid("only p == 1 and p == 2 supported")
    if weight is not None and weight.dtype != input.dtype:
        raise RuntimeError(f"expected a weight of {input.dtype} but found {weight.dtype}")
    rows, labels = _widened_rows(input, target), target.reshape(-1, 1)
    margins.check_classes(rows, labels)
    shortfalls = (margin - rows.gather(1, labels) + rows).relu().scatter(1, labels, 0) ** p
    loss = (shortfalls if weight is None else shortfalls * weight.detach()[labels]).mean(1)
    return _reduced(loss.reshape(target.shape[:1]), chosen(size_average, reduce, reduction)).to(input.dtype)


@public
def multilabel_margin_loss(
    input: Tensor, target: Tensor, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean"
) -> Tensor:
    """`multi_margin_loss` with several right classes. Each row of `target` lists them, up to its first -1."""
    rows = _widened_rows(input, target)
    loss: Any = margins.multi_label_margin_loss(rows, target.reshape(rows.shape), "none")
    return _reduced(loss.reshape(input.shape[:-1]), chosen(size_average, reduce, reduction)).to(input.dtype)
