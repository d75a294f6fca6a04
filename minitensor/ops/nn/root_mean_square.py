"""RMS norm: layer norm without the mean."""

import math

import numpy as np

from minitensor.core.basics import pass_through
from minitensor.core.formats import Format
from minitensor.core.mode import is_grad_enabled
from minitensor.core.op import define_op
from minitensor.core.promotion import any_floats
from minitensor.core.rounding import Array
from minitensor.core.summation import total
from minitensor.core.tensor import describe
from minitensor.ops import reduction
from minitensor.ops.arguments import Ints, api, integers
from minitensor.ops.elementary import rsqrt, square
from minitensor.ops.layout import with_shape
from minitensor.ops.typing import Tensor

from .fused import FLOATS, check_same_dtype, kernel_inputs, uncast
from .normalization import _epsilon

__all__ = ["rms_norm"]


@define_op("rms_norm", promote=any_floats, extras=("inverse_rms",))
def rms_norm_op(
    x: Array, weight: Array | None, bias: Array | None, *, start: int, epsilon: float, dtype: Format | None
) -> tuple[Array, Array]:
    """Over the axes from `start` on, which the weight and bias have, and `inverse_rms` keeps as 1."""
    x = np.ascontiguousarray(x)
    count = math.prod(x.shape[start:]) or 1
    inverse_rms = 1 / np.sqrt(total(x * x, tuple(range(start, x.ndim)), True) / count + epsilon)
    out = x * inverse_rms if weight is None else x * inverse_rms * weight
    return out if bias is None else out + bias, inverse_rms


def _row_mean(x: Tensor, start: int) -> Tensor:
    return reduction.mean(x, list(range(start, x.ndim)), keepdim=True)


def _factor(x: Tensor, inverse_rms: Tensor, start: int, epsilon: float) -> Tensor:
    """The saved one is a constant, but a second derivative must go through it."""
    return rsqrt(_row_mean(square(x), start) + epsilon) if is_grad_enabled() else inverse_rms


@rms_norm_op.derivative("x")
def _rms_norm_dx(
    grad: Tensor, x: Tensor, weight: Tensor | None, inverse_rms: Tensor, start: int, epsilon: float
) -> Tensor:
    factor = _factor(x, inverse_rms, start, epsilon)
    grad, standard = grad if weight is None else grad * weight, x * factor
    return (grad - standard * _row_mean(grad * standard, start)) * factor


@rms_norm_op.derivative("weight")
def _rms_norm_dweight(grad: Tensor, x: Tensor, inverse_rms: Tensor, start: int, epsilon: float) -> Tensor:
    return grad * (x * _factor(x, inverse_rms, start, epsilon))


rms_norm_op.derivative("bias")(pass_through)


@api()
def rms_norm(
    input: Tensor,
    normalized_shape: Ints,
    weight: Tensor | None = None,
    eps: float = 1e-5,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`input / sqrt(mean(input**2) + eps) * weight`, over the last axes, which have `normalized_shape`.

    As in Paddle, it returns a pair. The second is `1 / sqrt(...)` for each row, in float32 beside halves.
    """
    input, weight = kernel_inputs("rms_norm", FLOATS, input=input, weight=weight)
    check_same_dtype(input=input, weight=weight)
    sizes, shape = integers(normalized_shape), input._array.shape
    start = len(shape) - len(sizes)
    if (
        not sizes
        or start < 0
        or shape[start:] != sizes
        or (weight is not None and weight._array.shape != sizes)
    ):
        raise ValueError(
            f"normalized_shape, {list(sizes)}, must be the end of the input's shape, and the weight's; "
            f"got {describe(input)} and {describe(weight)}"
        )
    out, inverse_rms = rms_norm_op(input, weight, None, start=start, epsilon=_epsilon(eps), dtype=None)
    with uncast:
        return out, with_shape(inverse_rms, shape=shape[:start])
