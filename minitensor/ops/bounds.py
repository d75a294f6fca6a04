"""Keeping each element above or below a bound."""

import numpy as np

from minitensor._errors import UpstreamWarning, warn
from minitensor.core.dispatch import primitive
from minitensor.core.dtypes import bfloat16, finfo, float32
from minitensor.core.promotion import widest
from minitensor.core.rounding import Array
from minitensor.core.tensor import Number, Tensor

from .arguments import api, constant, number
from .selection import select

__all__ = ["clamp", "clip", "fmax", "fmin", "maximum", "minimum"]


@primitive("elementwise_max", promote=widest)
def _maximum(x: Array, y: Array) -> Array:
    return np.maximum(x, y)


@primitive("elementwise_min", promote=widest)
def _minimum(x: Array, y: Array) -> Array:
    return np.minimum(x, y)


@_maximum.derivative("x", "y")
@_minimum.derivative("x", "y")
def _extreme_d(grad: Tensor, x: Tensor, y: Tensor, out: Tensor, position: int) -> Tensor:
    """The winner takes the gradient, and a tie shares it."""
    return select(x == y, grad * 0.5, select((x, y)[position] == out, grad, 0.0))


@api(out=True)
def maximum(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The larger of each pair of elements, or NaN if either is."""
    return _maximum(x, y)


@api(out=True)
def minimum(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The smaller of each pair of elements, or NaN if either is."""
    return _minimum(x, y)


@api()
def fmax(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The larger of each pair of elements, passing over a NaN."""
    return select((x >= y) | (y != y), x, y)


@api()
def fmin(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The smaller of each pair of elements, passing over a NaN."""
    return select((x <= y) | (y != y), x, y)


@primitive("clip")
def _clip(x: Array, *, low: Number | None, high: Number | None) -> Array:
    return np.clip(x, low, high) if (low, high) != (None, None) else x.copy()


@_clip.derivative("x", one_step=True)
def _clip_dx(grad: Tensor, x: Tensor, out: Tensor) -> Tensor:
    return select(x == out, grad, 0.0)


@api(out=True)
def clip(
    x: Tensor, min: Number | Tensor | None = None, max: Number | Tensor | None = None, name: str | None = None
) -> Tensor:
    """Each element, limited to the range from `min` to `max`.

    As in Paddle, a missing bound is the largest finite number, so `clip(x, min=0)` hides an overflow.
    """
    if any(isinstance(bound, Tensor) and bound._array.size != 1 for bound in (min, max)):
        warn("clip: Paddle takes bounds of one element only; use maximum and minimum", UpstreamWarning)
        x = x if min is None else _maximum(x, constant(min, x))
        return x if max is None else _minimum(x, constant(max, x))
    low, high = (None if bound is None else number(bound) for bound in (min, max))
    if low is not None and high is not None and low > high:
        raise ValueError(f"min ({low}) must not be greater than max ({high})")
    if x.dtype._is_float:
        limit = finfo(float32 if x.dtype is bfloat16 else x.dtype).max
        low, high = -limit if low is None else low, limit if high is None else high
    elif float in (type(low), type(high)):
        x = constant(x, x, float32)
    return _clip(x, low=low, high=high)


clamp = clip
