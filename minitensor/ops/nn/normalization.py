"""Batch, layer, group and instance norm, which are one op with different names.

That op sees its input as five axes: [samples, before, groups, channels of a group, after]. Each group
of each sample is standardized, then each channel is scaled and shifted. The attribute `cuts` says at
which axes of the input the samples end, the channels begin, and the channels end:

    norm       input     cuts       groups
    batch      NCHW      (0, 1, 2)  C         the whole batch is one sample
    batch      NHWC      (0, 3, 4)  C
    layer      NLD       (2, 2, 3)  1
    group      NCHW      (1, 1, 2)  any
    instance   NCHW      (1, 1, 2)  C
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minitensor._errors import UpstreamWarning, warn
from minitensor.core.basics import Shape, clone
from minitensor.core.dialect import engine_error
from minitensor.core.formats import float32
from minitensor.core.mode import is_grad_enabled
from minitensor.core.mutation import overwrite, write_out
from minitensor.core.op import define_op
from minitensor.core.promotion import CONVERT_OR_AUTOCAST, Targets, any_floats
from minitensor.core.rounding import Array, ignore_float_errors, round_to, saturate_and_flag, widen
from minitensor.core.summation import total
from minitensor.ops import reduction
from minitensor.ops.arguments import Ints, api, axis_of, constant, integers, number
from minitensor.ops.arithmetic import maximum
from minitensor.ops.elementary import rsqrt, square
from minitensor.ops.layout import with_shape
from minitensor.ops.statistics import norm
from minitensor.ops.typing import Tensor

from .operands import channel_axis, check_lengths

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm", "normalize"]

Cuts = tuple[int, int, int]
_OF_GROUP = (1, 3, 4)  # the axes that one mean and variance cover
_OF_CHANNEL = (0, 1, 4)  # the axes that one weight and bias cover


def _five_axes(shape: Shape, cuts: Cuts, groups: int) -> Shape:
    a, b, c = cuts
    samples, before, channels, after = map(math.prod, (shape[:a], shape[a:b], shape[b:c], shape[c:]))
    return samples, before, groups, channels // max(groups, 1), after


def _float32_beside_halves(inputs: Sequence[Any]) -> Targets:
    """`x` decides the result's dtype. The parameters have that dtype, or float32 if it is a half."""
    any_floats(inputs)
    dtype = inputs[0]._format
    allowed = (dtype, float32) if dtype.is_narrow else (dtype,)
    if any(each is not None and each._format not in allowed for each in inputs):
        names = " or ".join(each.name for each in allowed)
        raise engine_error(
            ValueError, f"for a {dtype} input the parameters must be {names}; ", CONVERT_OR_AUTOCAST
        )
    return ()


@define_op("norm", promote=_float32_beside_halves, extras=("mean", "inverse_std", "variance"))
def _norm(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    fixed_mean: Array | None,
    fixed_variance: Array | None,
    *,
    cuts: Cuts,
    groups: int,
    epsilon: float,
) -> tuple[Array, Array, Array, Array]:
    """The statistics are those of `x`, unless fixed ones are given."""
    blocks = np.ascontiguousarray(x).reshape(_five_axes(x.shape, cuts, groups))
    if fixed_mean is None or fixed_variance is None:
        count = math.prod(blocks.shape[axis] for axis in _OF_GROUP) or 1
        mean = total(blocks, _OF_GROUP, True) / count
        out = blocks - mean
        variance = total(out * out, _OF_GROUP, True) / count
    else:  # copies, because the running statistics may change before backward
        mean, variance = (each.reshape(1, 1, groups, 1, 1).copy() for each in (fixed_mean, fixed_variance))
        out = blocks - mean
    inverse_std = 1 / np.sqrt(variance + epsilon)
    out *= inverse_std
    if weight is not None:
        out *= weight.reshape(*blocks.shape[2:4], 1)
    if bias is not None:
        out += bias.reshape(*blocks.shape[2:4], 1)
    return out.reshape(x.shape), mean, inverse_std, variance


def _group_mean(blocks: Tensor) -> Tensor:
    return reduction.mean(blocks, _OF_GROUP, keepdim=True)


def _epsilon(value: float) -> float:
    if not (epsilon := number(value)) >= 0:
        raise ValueError(f"epsilon must be 0 or more, got {value}")
    return epsilon


def _standardized(blocks: Tensor, mean: Tensor, inverse_std: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """The input as the forward pass standardized it with its own statistics, and the factor that it used."""
    if is_grad_enabled():  # the saved statistics are constants, but a second derivative must go through them
        mean = _group_mean(blocks)
        inverse_std = rsqrt(_group_mean(square(blocks - mean)) + epsilon)
    return (blocks - mean) * inverse_std, inverse_std


@_norm.derivative("x")
def _norm_dx(
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    inverse_std: Tensor,
    fixed_mean_shape: Shape | None,
    cuts: Cuts,
    groups: int,
    epsilon: float,
) -> Tensor:
    shape = _five_axes(x._array.shape, cuts, groups)
    grad = with_shape(grad, shape=shape)
    if weight is not None:
        grad = grad * with_shape(weight, shape=(*shape[2:4], 1))
    if fixed_mean_shape is None:  # shifting or stretching a whole group leaves the output as it is
        standard, inverse_std = _standardized(with_shape(x, shape=shape), mean, inverse_std, epsilon)
        grad = grad - _group_mean(grad) - standard * _group_mean(grad * standard)
    return with_shape(grad * inverse_std, shape=x._array.shape)


@_norm.derivative("weight")
def _norm_dweight(
    grad: Tensor,
    x: Tensor,
    weight_shape: Shape,
    mean: Tensor,
    inverse_std: Tensor,
    fixed_mean_shape: Shape | None,
    cuts: Cuts,
    groups: int,
    epsilon: float,
) -> Tensor:
    shape = _five_axes(x._array.shape, cuts, groups)
    blocks = with_shape(x, shape=shape)
    if fixed_mean_shape is None:
        standard, _ = _standardized(blocks, mean, inverse_std, epsilon)
    else:
        standard = (blocks - mean) * inverse_std
    return with_shape(
        reduction.sum(with_shape(grad, shape=shape) * standard, _OF_CHANNEL), shape=weight_shape
    )


@_norm.derivative("bias")
def _norm_dbias(grad: Tensor, bias_shape: Shape, cuts: Cuts, groups: int) -> Tensor:
    blocks = with_shape(grad, shape=_five_axes(grad._array.shape, cuts, groups))
    return with_shape(reduction.sum(blocks, _OF_CHANNEL), shape=bias_shape)


batch_norm_op, layer_norm_op, _group_norm, instance_norm_op = (
    _norm.named(name, label=name) for name in ("batch_norm", "layer_norm", "group_norm", "instance_norm")
)
_skipped_batch_norm = clone.named("batch_norm")


@ignore_float_errors
def update_running(running: Tensor, latest: Tensor, keep: float, correction: float = 1.0) -> None:
    """`running = keep * running + (1 - keep) * correction * latest`, in place and outside the graph."""
    mixed = widen(running._array) * keep + latest._array.ravel() * correction * (1 - keep)
    overwrite(running, saturate_and_flag(round_to(mixed, running._format), latest._device))


@api(torch_names=False)
def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Standardize each channel over the batch, then scale and shift it.

    In training it uses the batch's mean and biased variance, and moves the running ones towards them:
    `running = momentum * running + (1 - momentum) * batch`. Otherwise it uses the running ones.
    `use_global_stats`, unless None, makes that choice in place of `training`. As in Paddle, a training
    batch of one value for each channel passes through unchanged.
    """
    axis = channel_axis("batch_norm", x, data_format)
    channels, momentum = x.shape[axis], number(momentum)
    check_lengths(
        channels, "channel", running_mean=running_mean, running_var=running_var, weight=weight, bias=bias
    )
    attrs = {"cuts": (0, axis, axis + 1), "groups": channels, "epsilon": _epsilon(epsilon)}
    if not training if use_global_stats is None else use_global_stats:
        return batch_norm_op(x, weight, bias, running_mean, running_var, **attrs)[0]
    if not (running_mean._format.is_float and running_var._format.is_float):
        raise engine_error(
            TypeError, "running_mean and running_var must be float tensors; ", "convert with {to_float}"
        )
    if x._array.size == channels:
        return _skipped_batch_norm(x)
    out, mean, _, variance = batch_norm_op(x, weight, bias, None, None, **attrs)
    if x._array.size:
        update_running(running_mean, mean, momentum)
        update_running(running_var, variance, momentum)
    return out


@api(eps="epsilon")
def layer_norm(
    x: Tensor,
    normalized_shape: Ints,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> Tensor:
    """Standardize over the last axes, which have `normalized_shape`, then apply a flat weight and bias."""
    sizes = integers(normalized_shape)
    start = x.ndim - len(sizes)
    if not sizes or start < 0 or x._array.shape[start:] != sizes:
        raise ValueError(
            f"the shape of x must end in normalized_shape, {list(sizes)}, but it is {list(x.shape)}"
        )
    if start == 0:
        warn(
            "layer_norm: Paddle needs an axis before normalized_shape; add one with unsqueeze(0)",
            UpstreamWarning,
        )
    if (epsilon := _epsilon(epsilon)) > 1e-3:
        warn(f"layer_norm: Paddle takes an epsilon from 0 to 0.001 only, not {epsilon}", UpstreamWarning)
    check_lengths(math.prod(sizes), "normalized position", weight=weight, bias=bias)
    attrs = {"cuts": (start, start, x.ndim), "groups": 1, "epsilon": epsilon}
    return layer_norm_op(x, weight, bias, None, None, **attrs)[0]


def _or_torch_order(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Paddle takes `group_norm(x, num_groups, weight, bias, eps)` too, if the third argument is no number."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Tensor:
        if 2 < len(args) <= 5 and (args[2] is None or isinstance(args[2], Tensor)):
            return function(
                *args[:2], **dict(zip(("weight", "bias", "epsilon"), args[2:], strict=False)), **kwargs
            )
        return function(*args, **kwargs)

    return call


@_or_torch_order
@api(eps="epsilon")
def group_norm(
    x: Tensor,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Standardize each group of channels in each sample, then scale and shift each channel."""
    axis, groups = channel_axis("group_norm", x, data_format), operator.index(num_groups)
    if groups < 1 or x.shape[axis] % groups:
        raise ValueError(f"num_groups must divide the {x.shape[axis]} channels of x, got {groups}")
    check_lengths(x.shape[axis], "channel", weight=weight, bias=bias)
    attrs = {"cuts": (1, axis, axis + 1), "groups": groups, "epsilon": _epsilon(epsilon)}
    return _group_norm(x, weight, bias, None, None, **attrs)[0]


@api(torch_names=False)
def instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Standardize each channel of each sample, then scale and shift it.

    As in Paddle, `running_mean`, `running_var`, `use_input_stats` and `momentum` have no effect.
    """
    axis = channel_axis("instance_norm", x, data_format)
    if axis != 1:
        warn(
            f"instance_norm: Paddle ignores data_format={data_format!r} and takes axis 1 for the channels",
            UpstreamWarning,
        )
    check_lengths(x.shape[axis], "channel", weight=weight, bias=bias)
    attrs = {"cuts": (1, axis, axis + 1), "groups": x.shape[axis], "epsilon": _epsilon(eps)}
    return instance_norm_op(x, weight, bias, None, None, **attrs)[0]


@api(eps="epsilon")
def normalize(
    x: Tensor,
    p: float = 2,
    axis: int = 1,
    epsilon: float = 1e-12,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`x / max(norm(x, p, axis), epsilon)`. In float16 the default `epsilon` rounds to 0, as in Paddle."""
    lengths = norm(x, number(p), axis_of(axis, x.ndim), keepdim=True)
    result = x / maximum(lengths, constant(number(epsilon), x))
    return result if out is None else write_out(out, result)
