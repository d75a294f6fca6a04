"""Losses that ask for a margin between right and wrong, and the focal, dice and N-pair losses.

As in `losses.py`, each runs the same ops as Paddle's, because `auto_cast` decides op by op.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from minitensor import _world, ops
from minitensor._errors import UpstreamWarning, warn
from minitensor.core.basics import as_type
from minitensor.core.dialect import engine_error
from minitensor.core.formats import float16, float32, float64
from minitensor.core.op import define_op
from minitensor.core.promotion import floats
from minitensor.core.rounding import Array, in_float64
from minitensor.core.tensor import describe
from minitensor.ops.arguments import api, constant, number
from minitensor.ops.gathering import positions
from minitensor.ops.reduction import mean, mean_all, sum
from minitensor.ops.selection import select
from minitensor.ops.statistics import vector_norm
from minitensor.ops.typing import Tensor

from .activations import log_sigmoid, relu
from .classification import _aligned, _hard_cross_entropy, softmax_with_cross_entropy
from .dense import one_hot
from .losses import _reduce, bce_with_logits_op
from .operands import check_lengths, check_optional
from .softmax import _softmax

__all__ = [
    "cosine_embedding_loss", "dice_loss", "hinge_embedding_loss", "margin_cross_entropy",
    "margin_ranking_loss", "multi_label_margin_loss", "multi_label_soft_margin_loss", "multi_margin_loss",
    "npair_loss", "pairwise_distance", "sigmoid_focal_loss", "soft_margin_loss", "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]  # fmt: skip

Distance = Callable[[Tensor, Tensor], Tensor]


def _check_alike(**tensors: Tensor) -> None:
    if len({x._array.shape for x in tensors.values()}) > 1:
        shapes = " and ".join(str(list(x.shape)) for x in tensors.values())
        raise ValueError(f"{' and '.join(tensors)} must have the same shape, got {shapes}")


def _check_wide(argument: str, x: Tensor) -> None:
    """Paddle checks this before any op runs, so `auto_cast` does not help."""
    if x._format.is_narrow or not x._format.is_float:
        problem = f"{argument} must be float32 or float64, got {describe(x)}; "
        raise engine_error(ValueError, problem, "convert with {to_float}")


@api(torch_names=False)
def sigmoid_focal_loss(
    logit: Tensor,
    label: Tensor,
    normalizer: Tensor | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    name: str | None = None,
) -> Tensor:
    """`binary_cross_entropy_with_logits`, scaled down where the answer is already right (Lin et al., 2017).

    Args:
        normalizer: What to divide by, such as the number of positive labels.
        alpha: The weight of a positive label. A negative one has `1 - alpha`.
        gamma: Each loss is multiplied by the probability of the wrong answer, to this power.
    """
    check_optional(normalizer=normalizer)
    if normalizer is not None and normalizer.ndim > 1:
        raise ValueError(f"normalizer must have at most one axis, got {describe(normalizer)}")
    loss, yes = bce_with_logits_op(logit, label, None), ops.sigmoid(logit)
    one, share = constant(np.ones(logit.shape), logit), constant(number(alpha), loss)
    right = yes * label + (one - yes) * (one - label)
    loss = (share * label + (one - share) * (one - label)) * loss
    loss = (one - right) ** number(gamma) * loss
    return _reduce(
        "sigmoid_focal_loss", loss if normalizer is None else loss / normalizer, reduction, mean_all
    )


@api(torch_names=False)
def dice_loss(input: Tensor, label: Tensor, epsilon: float = 1e-5, name: str | None = None) -> Tensor:
    """1 less the overlap of probabilities [N, ..., C] with class numbers [N, ..., 1], averaged over N."""
    _check_wide("input", input)
    if input.ndim < 2 or list(label.shape) != [*input.shape[:-1], 1]:
        raise ValueError(f"expected [N, ..., C] and [N, ..., 1], got {describe(input)} and {describe(label)}")
    truth, axes = one_hot(ops.squeeze(positions(label), -1), input.shape[-1]), list(range(1, input.ndim))
    overlap = sum(input * truth, axes)
    return mean(1 - overlap * 2 / (sum(input, axes) + sum(truth, axes) + epsilon))


@api(torch_names=False)
def npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, l2_reg: float = 0.002) -> Tensor:
    """The cross-entropy of picking, for each anchor, the positives that have its label (Sohn, 2016).

    `l2_reg` weighs a penalty on the squared lengths of the embeddings.
    """
    _check_alike(anchor=anchor, positive=positive)
    if anchor.ndim != 2 or not anchor._array.size or labels._array.size != len(anchor):
        raise ValueError(f"expected [N, D] and N labels, got {describe(anchor)} and {describe(labels)}")
    column = ops.reshape(labels, [-1, 1])
    same = as_type(column == ops.t(column), float32)
    wanted = same / sum(same, 1, keepdim=True)
    penalty = (mean(sum(ops.square(anchor), 1)) + mean(sum(ops.square(positive), 1))) * 0.25 * l2_reg
    scores = ops.matmul(anchor, positive, transpose_y=True)
    if scores._format is float64:
        warn("npair_loss: Paddle refuses float64, since its labels are float32", UpstreamWarning)
        wanted = as_type(wanted, float64)
    return penalty + mean(sum(wanted * softmax_with_cross_entropy(scores, wanted, soft_label=True), 0))


# ---- Labels of 1 and -1


@api(torch_names=False)
def margin_ranking_loss(
    input: Tensor,
    other: Tensor,
    label: Tensor,
    margin: float = 0.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """How far `label * (input - other)` falls short of `margin`. A label is 1 or -1."""
    gap = (other - input) * label
    gap = gap + constant([number(margin)], gap) if margin else gap
    return _reduce("margin_ranking_loss", relu(gap), reduction, mean_all)


@api(torch_names=False)
def soft_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """`log(1 + exp(-label * input))`. As in Paddle it is not one op, so `exp` can overflow."""
    _check_alike(input=input, label=label)
    loss = ops.log(1 + ops.exp(-as_type(label, input._format) * input))
    return _reduce("soft_margin_loss", loss, reduction, mean)


@api(torch_names=False)
def hinge_embedding_loss(
    input: Tensor, label: Tensor, margin: float = 1.0, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """A distance `input` where the label is 1, and how far it falls short of `margin` where that is -1."""
    zero = constant([0], input)
    loss = select(label == 1, input, zero) + select(label == -1, relu(margin - input), zero)
    return _reduce("hinge_embedding_loss", loss, reduction, mean)


@api(torch_names=False)
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    label: Tensor,
    margin: float = 0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """For pairs of rows, `1 - cosine` if the label is 1, and the cosine's excess over `margin` if -1."""
    _check_alike(input1=input1, input2=input2)
    _check_wide("input1", input1)
    if input1.ndim > 2 or label.ndim != 1:
        raise ValueError(
            f"expected inputs [N, D] and labels [N], got {describe(input1)} and {describe(label)}"
        )
    squares = (sum(ops.square(input1), -1) + 1e-11) * (sum(ops.square(input2), -1) + 1e-11)
    cosine = sum(input1 * input2, -1) / ops.sqrt(squares)
    loss = select(label == 1, 1 - cosine, 0) + select(label == -1, ops.clip(cosine - margin, 0), 0)
    return _reduce("cosine_embedding_loss", loss, reduction, mean)


# ---- Triplets


@api(torch_names=False, x1="x", x2="y", eps="epsilon")
def pairwise_distance(
    x: Tensor,
    y: Tensor,
    p: float = 2.0,
    epsilon: float = 1e-6,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The `p`-norm of `x - y + epsilon` along the last axis."""
    gap = x - y
    return vector_norm(gap + constant([number(epsilon)], gap) if epsilon else gap, p, -1, keepdim)


def _triplet(
    distance: Distance, input: Tensor, positive: Tensor, negative: Tensor, margin: float, swap: bool
) -> Tensor:
    _check_alike(input=input, positive=positive, negative=negative)
    if margin < 0:
        raise ValueError(f"margin must not be negative, got {margin}")
    near, far = distance(input, positive), distance(input, negative)
    far = ops.minimum(far, distance(positive, negative)) if swap else far
    return ops.clip(near - far + margin, 0.0)


@api(torch_names=False)
def triplet_margin_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """How far `negative` falls short of being `margin` further from `input` than `positive` is.

    With `swap`, its distance from `positive` counts instead where that is less.
    """
    loss = _triplet(lambda x, y: pairwise_distance(x, y, p, epsilon), input, positive, negative, margin, swap)
    return _reduce("triplet_margin_loss", loss, reduction, mean)


@api(torch_names=False)
def triplet_margin_with_distance_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance_function: Distance | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """`triplet_margin_loss` with a distance of your own. As in Paddle, a negative or NaN one is an error."""

    def distance(x: Tensor, y: Tensor) -> Tensor:
        found = (pairwise_distance if distance_function is None else distance_function)(x, y)
        if not ops.all(found >= 0):
            raise ValueError(f"a distance must be 0 or more, but one is {ops.min(found).item()}")
        return found

    loss = _triplet(distance, input, positive, negative, margin, swap)
    return _reduce("triplet_margin_with_distance_loss", loss, reduction, mean)


# ---- Classes


def check_classes(input: Tensor, label: Tensor, least: int = 0) -> None:
    """Raise unless these are scores [N, C], and class numbers for each of the N."""
    if input.ndim != 2 or label.shape[:1] != input.shape[:1]:
        raise ValueError(f"expected scores [N, C] and N labels, got {describe(input)} and {describe(label)}")
    numbers = positions(label)._array
    if (wrong := numbers[(numbers < least) | (numbers >= input.shape[1])]).size:
        raise ValueError(f"a label must be from {least} to {input.shape[1] - 1}, got {wrong[0]}")


@api(torch_names=False)
def multi_margin_loss(
    input: Tensor,
    label: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """How far the right score falls short of beating each other by `margin`, to the power `p`, over C."""
    check_classes(input, label)
    check_lengths(input.shape[1], "class", weight=weight)
    label = ops.reshape(label, [-1, 1])
    shortfalls = ops.clip(margin - ops.index_sample(input, label) + input, 0.0) ** p
    own = margin**p / ops.shape(input)[1]  # what the right class adds, which does not beat itself
    if weight is not None:
        weight = ops.reshape(ops.gather(weight, label), [-1, 1])
        shortfalls, own = weight * shortfalls, ops.squeeze(weight * own)
    return _reduce("multi_margin_loss", mean(shortfalls, 1) - own, reduction, mean)


@api(torch_names=False)
def multi_label_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """`multi_margin_loss` with several right classes. Each row of `label` lists them, up to its first -1."""
    check_classes(input, label, least=-1)
    if label.ndim != 2:
        raise ValueError(f"label must have a row for each sample, got {describe(label)}")
    rows, columns = ops.nonzero(ops.cumsum(as_type(label == -1, label._format), 1) == 0, as_tuple=True)
    classes, wrong = label[rows, columns], input._like(np.ones(input.shape, bool))
    wrong[rows, classes] = False
    gaps = select(wrong[rows], 1 - ops.unsqueeze(input[rows, classes], -1) + input[rows], 0)
    shortfalls = sum(ops.maximum(gaps, constant(0, gaps)), 1)
    loss = ops.scatter_nd_add(constant(np.zeros(len(input)), input), ops.unsqueeze(rows, -1), shortfalls)
    return _reduce("multi_label_margin_loss", loss / input.shape[1], reduction, mean)


@api(torch_names=False)
def multi_label_soft_margin_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The mean over the last axis of each class's binary cross-entropy, from logits, times its `weight`."""
    _check_alike(input=input, label=label)
    check_optional(weight=weight)
    loss = -(label * log_sigmoid(input) + (1 - label) * log_sigmoid(-input))
    loss = mean(loss if weight is None else loss * weight, -1)
    return _reduce("multi_label_soft_margin_loss", loss, reduction, mean)


@define_op("margin_cross_entropy", promote=floats, extras=("softmax",))
def _margin_cross_entropy(
    x: Array, label: Array, *, margins: tuple[float, float, float], scale: float
) -> tuple[Array, Array]:
    times, plus, minus = margins
    turned = x if (times, plus) == (1, 0) else in_float64(lambda x: np.cos(np.arccos(x) * times + plus), x)
    logits, axis = np.where(label == np.arange(x.shape[-1]), turned - minus, x) * scale, x.ndim - 1
    loss = _hard_cross_entropy.rule(logits, label, axis=axis, ignore_index=-(2**62), from_logits=True)
    return loss, _softmax.rule(logits, axis=axis)


@_margin_cross_entropy.derivative("x")
def _margin_cross_entropy_dx(
    grad: Tensor, x: Tensor, label: Tensor, margins: tuple[float, float, float], scale: float
) -> Tensor:
    times, plus, minus = margins
    right, turned, slope = label == label._like(np.arange(x.shape[-1])), x, constant(1, x)
    if (times, plus) != (1, 0):
        cosine = select(right, x, 0)  # the others may be 1 or more, which would give NaN
        angle = ops.acos(cosine) * times + plus
        turned, slope = ops.cos(angle), times * ops.sin(angle) / ops.sqrt(1 - cosine * cosine)
    chances = _softmax(select(right, turned - minus, x) * scale, axis=x.ndim - 1)
    return grad * scale * select(right, (chances - 1) * slope, chances)


@api(torch_names=False)
def margin_cross_entropy(
    logits: Tensor,
    label: Tensor,
    margin1: float = 1.0,
    margin2: float = 0.5,
    margin3: float = 0.0,
    scale: float = 64.0,
    group: Any = None,
    return_softmax: bool = False,
    reduction: str | None = "mean",
) -> Any:
    """ArcFace's loss (Deng et al., 2019): the cross-entropy of cosines times `scale`, with a handicap.

    The right class's `cos(angle)` becomes `cos(margin1 * angle + margin2) - margin3`. With several ranks,
    pass `group=False`: otherwise Paddle splits the classes among them, which is refused here.
    """
    if group is not False and getattr(group, "nranks", _world.size()) > 1:
        raise NotImplementedError(
            "margin_cross_entropy: the classes cannot be split among ranks; "
            "give each rank all of them, and pass group=False"
        )
    label = _aligned(logits, positions(label), logits.ndim - 1, soft=False)
    is_float16, margins = logits._format is float16, (number(margin1), number(margin2), number(margin3))
    x = as_type(logits, float32) if is_float16 else logits
    loss, softmax = _margin_cross_entropy(x, label, margins=margins, scale=number(scale))
    softmax = as_type(softmax, float16 if is_float16 else loss._format)
    loss = _reduce("margin_cross_entropy", loss, reduction or "none", mean)
    loss = as_type(loss, float16) if is_float16 else loss
    return (loss, softmax) if return_softmax else loss
