"""Reducing along axes. Halves are summed in float32, and only the total is rounded."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor.core.basics import Shape, as_type, expand
from minitensor.core.formats import DTypeLike, Format, as_format, bool_, int32, int64, refuse_float8
from minitensor.core.op import define_op
from minitensor.core.rounding import Array, in_float64
from minitensor.core.summation import average, running_total, total
from minitensor.ops.typing import Tensor

from .arguments import Ints, api, axes_of, axis_of, constant
from .elementary import exp
from .in_place import in_place_form
from .layout import flatten, with_shape
from .promotion import to_float
from .repetition import flip
from .selection import select

__all__ = [
    "all", "amax", "amin", "any", "count_nonzero", "cumprod", "cumprod_", "cumsum", "cumsum_", "logsumexp",
    "max", "mean", "min", "nanmean", "nansum", "prod", "sum",
]  # fmt: skip

Axes = tuple[int, ...]


def _fold(ufunc: Any, x: Array, axes: Axes, keepdim: bool, dtype: Any = None) -> Array:
    return ufunc.reduce(x, axes, dtype, keepdims=keepdim)


def restore_axes(reduced: Tensor, x_shape: Sequence[int], axes: Axes) -> Tensor:
    """The result of a reduction with length 1 in place of each reduced axis, so that it broadcasts."""
    return with_shape(reduced, shape=tuple(1 if i in axes else size for i, size in enumerate(x_shape)))


def _accumulator(x: Tensor, dtype: DTypeLike | None) -> tuple[Tensor, Format | None]:
    """`x` in the dtype asked for, and that dtype. Paddle counts bools and int32 in int64."""
    wanted = as_format(dtype) if dtype is not None else int64 if x._format in (bool_, int32) else None
    return (x, None if x._format.is_float else x._format) if wanted is None else (as_type(x, wanted), wanted)


@define_op("reduce_sum:sum")
def sum_op(x: Array, *, axes: Axes, keepdim: bool, dtype: Format | None) -> Array:
    return total(x, axes, keepdim)


@sum_op.derivative("x", one_step=True)
def _sum_dx(grad: Tensor, x_shape: Shape, axes: Axes) -> Tensor:
    return expand(restore_axes(grad, x_shape, axes), shape=x_shape)


@api(out=True)
def sum(
    x: Tensor,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The sum along some axes, by default all."""
    if isinstance(dtype, bool):  # torch's order: sum(x, dim, keepdim)
        dtype, keepdim = None, dtype
    x, dtype = _accumulator(x, dtype)
    return sum_op(x, axes=axes_of(axis, x.ndim), keepdim=keepdim, dtype=dtype)


@define_op("reduce_mean:mean")
def _mean(x: Array, *, axes: Axes, keepdim: bool, dtype: Format | None) -> Array:
    return average(x, axes, keepdim)


@_mean.derivative("x", one_step=True)
def _mean_dx(grad: Tensor, x_shape: Shape, axes: Axes) -> Tensor:
    return _sum_dx(grad / math.prod(x_shape[axis] for axis in axes), x_shape, axes)


@api(out=True)
def mean(
    x: Tensor,
    axis: Ints | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The mean along some axes, by default all. As in Paddle, that of integers is truncated."""
    dtype = None if dtype is None else as_format(dtype)
    return _mean(as_type(x, dtype or x._format), axes=axes_of(axis, x.ndim), keepdim=keepdim, dtype=dtype)


@api()
def nansum(
    x: Tensor,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """`sum`, leaving out every NaN."""
    return sum(select(x != x, 0, x), axis, dtype, keepdim)


@api()
def nanmean(x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """`mean`, leaving out every NaN."""
    return nansum(x, axis, keepdim=keepdim) / sum(x == x, axis, x._format, keepdim)


_mean_all = _mean.named("mean")


def mean_all(x: Tensor) -> Tensor:
    """The mean of every element, under the op name that some of Paddle's losses use."""
    return _mean_all(x, axes=tuple(range(x.ndim)), keepdim=False, dtype=None)


@define_op("reduce_prod:prod")
def _prod(x: Array, *, axes: Axes, keepdim: bool) -> Array:
    return _fold(np.multiply, x, axes, keepdim, x.dtype)


@_prod.derivative("x")
def _prod_dx(grad: Tensor, x: Tensor, axes: Axes) -> Tensor:
    """The product of the others, found without dividing by zero."""
    is_zero = x == 0
    safe, zeros = select(is_zero, 1.0, x), sum(is_zero, axes, keepdim=True)
    others = select(zeros == constant(is_zero, zeros), _prod(safe, axes=axes, keepdim=True) / safe, 0.0)
    return restore_axes(grad, x.shape, axes) * others


@api(out_at=4)
def prod(
    x: Tensor,
    axis: Ints | None = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """The product along some axes, by default all."""
    return _prod(
        x if dtype is None else as_type(x, as_format(dtype)), axes=axes_of(axis, x.ndim), keepdim=keepdim
    )


@define_op("reduce_max:max")
def _max(x: Array, *, axes: Axes, keepdim: bool) -> Array:
    return _fold(np.maximum, x, axes, keepdim)


@define_op("reduce_min:min")
def _min(x: Array, *, axes: Axes, keepdim: bool) -> Array:
    return _fold(np.minimum, x, axes, keepdim)


@_max.derivative("x")
@_min.derivative("x")
def _extreme_dx(grad: Tensor, x: Tensor, out: Tensor, axes: Axes) -> Tensor:
    """The winners share the gradient. A NaN leaves no winner, and so spreads."""
    wins = as_type(x == restore_axes(out, x.shape, axes), x._format)
    return wins * (restore_axes(grad, x.shape, axes) / sum(wins, axes, keepdim=True))


@api(torch_names=False)
def max(x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The largest element along some axes, by default all."""
    return _max(x, axes=axes_of(axis, x.ndim), keepdim=keepdim)


@api(torch_names=False)
def min(x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The smallest element along some axes, by default all."""
    return _min(x, axes=axes_of(axis, x.ndim), keepdim=keepdim)


@api(out=True)
def amax(x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The same as `max`."""
    return max(x, axis, keepdim)


@api(out=True)
def amin(x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The same as `min`."""
    return min(x, axis, keepdim)


@define_op("reduce_any:any")
def _any(x: Array, *, axes: Axes, keepdim: bool) -> Array:
    return _fold(np.logical_or, x, axes, keepdim, bool)


@define_op("reduce_all:all")
def _all(x: Array, *, axes: Axes, keepdim: bool) -> Array:
    return _fold(np.logical_and, x, axes, keepdim, bool)


@api(out=True)
def any(x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """Whether any element is non-zero along some axes, by default all."""
    return _any(x, axes=axes_of(axis, x.ndim), keepdim=keepdim)


@api(out=True)
def all(x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """Whether every element is non-zero along some axes, by default all."""
    return _all(x, axes=axes_of(axis, x.ndim), keepdim=keepdim)


@api()
def count_nonzero(
    x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """How many elements are not zero along some axes, by default all."""
    refuse_float8("count_nonzero", x._format)
    return sum(x != 0, axis, keepdim=keepdim)


def log_sum_exp(x: Array, axes: Axes) -> Array:
    """The array rule of `logsumexp`, with the axes kept. Shifting by the largest element avoids overflow."""
    shift = np.nan_to_num(np.maximum.reduce(x, axes, keepdims=True, initial=-np.inf), posinf=0, neginf=0)
    return (
        in_float64(np.log, np.asarray(total(in_float64(np.exp, np.asarray(x - shift)), axes, True))) + shift
    )


@define_op("logsumexp", promote=to_float)
def _logsumexp(x: Array, *, axes: Axes, keepdim: bool) -> Array:
    result = np.asarray(log_sum_exp(x, axes))
    return result if keepdim else result.squeeze(axes)


@_logsumexp.derivative("x")
def _logsumexp_dx(grad: Tensor, x: Tensor, axes: Axes) -> Tensor:
    return restore_axes(grad, x.shape, axes) * exp(x - _logsumexp(x, axes=axes, keepdim=True))


@api(out=True)
def logsumexp(x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """`log(sum(exp(x)))` along some axes, by default all."""
    return _logsumexp(x, axes=axes_of(axis, x.ndim), keepdim=keepdim)


@define_op("cumsum")
def _cumsum(x: Array, *, axis: int, dtype: Format | None) -> Array:
    return running_total(x, axis) if x.ndim else x.copy()


@_cumsum.derivative("x", one_step=True)
def _cumsum_dx(grad: Tensor, axis: int) -> Tensor:
    return flip(_cumsum(flip(grad, axis), axis=axis, dtype=None), axis)


@api(out=True)
def cumsum(
    x: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """The running sum along an axis or, with none, of the flattened tensor."""
    x, dtype = _accumulator(
        flatten(x) if axis is None else x, dtype or (None if x._format.is_float else int64)
    )
    return _cumsum(x, axis=axis_of(0 if axis is None else axis, x.ndim), dtype=dtype)


@define_op("cumprod")
def _cumprod(x: Array, *, axis: int) -> Array:
    return np.cumprod(x, axis, x.dtype) if x.ndim else x.copy()


@_cumprod.derivative("x")
def _cumprod_dx(grad: Tensor, x: Tensor, axis: int) -> Tensor:
    """Before the first zero, divide each product by the element. At it, leave it out. After it, nothing."""
    is_zero = x == 0
    zeros_so_far = cumsum(is_zero, axis)
    first_zero = is_zero & (zeros_so_far == 1)
    before = _cumsum_dx(grad * _cumprod(x, axis=axis), axis) / select(is_zero, 1.0, x)
    at = _cumsum_dx(grad * _cumprod(select(first_zero, 1.0, x), axis=axis), axis)
    return select(zeros_so_far == 0, before, select(first_zero, at, 0.0))


@api(out=True)
def cumprod(
    x: Tensor, dim: int | None = None, *, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """The running product along an axis or, with none, of the flattened tensor."""
    x = as_type(flatten(x) if dim is None else x, x._format if dtype is None else as_format(dtype))
    return _cumprod(x, axis=axis_of(dim or 0, x.ndim))


cumprod_ = in_place_form(cumprod)
cumsum_ = in_place_form(cumsum)


class ReductionMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    all = all
    amax = amax
    amin = amin
    any = any
    count_nonzero = count_nonzero
    cumprod, cumprod_ = cumprod, cumprod_
    cumsum, cumsum_ = cumsum, cumsum_
    logsumexp = logsumexp
    max = max
    mean = mean
    min = min
    nanmean = nanmean
    nansum = nansum
    prod = prod
    sum = sum
