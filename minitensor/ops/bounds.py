"""Keeping each element above or below a bound."""

import numpy as np

from minitensor._errors import UpstreamWarning, warn
from minitensor.core.formats import bfloat16, float32
from minitensor.core.op import define_op
from minitensor.core.rounding import Array
from minitensor.core.tensor import Number
from minitensor.ops.typing import Tensor

from .arguments import api, constant, number
from .in_place import in_place_form
from .promotion import widest
from .selection import select

__all__ = ["clamp", "clip", "fmax", "fmin", "maximum", "minimum"]


@define_op("elementwise_max:maximum", promote=widest)
def _maximum(x: Array, y: Array) -> Array:
    return np.maximum(x, y)


@define_op("elementwise_min:minimum", promote=widest)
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


@define_op("clip")
def clip_op(x: Array, *, low: Number | None, high: Number | None) -> Array:
    return np.clip(x, low, high) if (low, high) != (None, None) else x.copy()


@clip_op.derivative("x", one_step=True)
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
    if x._format.is_float:
        limit = (float32 if x._format is bfloat16 else x._format).max
        low, high = -limit if low is None else low, limit if high is None else high
    elif float in (type(low), type(high)):
        x = constant(x, x, float32)
    return clip_op(x, low=low, high=high)


clamp = clip


class BoundsMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    clamp, clamp_ = clamp, in_place_form(clamp)
    clip, clip_ = clip, in_place_form(clip)
    fmax = fmax
    fmin = fmin
    maximum = maximum
    minimum = minimum
