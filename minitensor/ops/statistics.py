"""Measures of spread and size: variance and norms."""

import functools
import math
import operator

import numpy as np

from minitensor._errors import one_of
from minitensor.core.basics import Shape, as_type
from minitensor.core.dialect import engine_error
from minitensor.core.formats import DTypeLike, as_format
from minitensor.core.op import define_op
from minitensor.core.promotion import floats
from minitensor.core.rounding import Array, in_float64
from minitensor.core.summation import average, total
from minitensor.ops.typing import Tensor

from . import elementary, reduction
from .arguments import Ints, api, axes_of, axis_of, integers, number
from .joining import concat
from .layout import moveaxis, squeeze
from .matrices import svdvals
from .promotion import promoted
from .reduction import Axes, restore_axes
from .selection import select

__all__ = ["cdist", "dist", "norm", "std", "var"]


def _freedom(shape: tuple[int, ...], axes: Axes, correction: float) -> float:
    return max(math.prod(shape[axis] for axis in axes) - correction, 0)


@define_op("var", promote=floats)
def var_op(x: Array, *, axes: Axes, keepdim: bool, correction: float) -> Array:
    return total(np.asarray(np.square(x - average(x, axes, True))), axes, keepdim) / _freedom(
        x.shape, axes, correction
    )


@var_op.derivative("x")
def _var_dx(grad: Tensor, x: Tensor, axes: Axes, correction: float) -> Tensor:
    centred = x - reduction.mean(x, axes, keepdim=True)
    return restore_axes(grad, x.shape, axes) * centred * 2 / _freedom(x._array.shape, axes, correction)


@define_op("std", promote=floats)
def std_op(x: Array, *, axes: Axes, keepdim: bool, correction: float) -> Array:
    return np.sqrt(var_op.rule(x, axes=axes, keepdim=keepdim, correction=correction))


@std_op.derivative("x")
def _std_dx(grad: Tensor, x: Tensor, out: Tensor, axes: Axes, correction: float) -> Tensor:
    return _var_dx(grad * 0.5 / out, x, axes, correction)


_composed_var = var_op.named("var", autocast=False)


@api(out=True)
def var(
    x: Tensor,
    axis: Ints | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    correction: float = 1,
) -> Tensor:
    """The variance along some axes, by default all: the squared deviations over `count - correction`."""
    if unbiased is not None and correction != 1:
        raise ValueError("give unbiased or correction, not both")
    # Where Paddle composes this op, it casts the result back to the dtype of x.
    op = _composed_var if "var" in x._device.profile.composed_ops else var_op
    return op(
        x,
        axes=axes_of(axis, x.ndim),
        keepdim=keepdim,
        correction=correction if unbiased is None else int(unbiased),
    )


@api()
def std(
    x: Tensor, axis: Ints | None = None, unbiased: bool = True, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The standard deviation along some axes, by default all."""
    if "var" in x._device.profile.composed_ops:
        return elementary.sqrt(var(x, axis, unbiased, keepdim))
    return std_op(x, axes=axes_of(axis, x.ndim), keepdim=keepdim, correction=int(unbiased))


@define_op("p_norm", promote=floats)
def _p_norm(x: Array, *, p: float, axes: Axes, keepdim: bool) -> Array:
    size = np.asarray(np.abs(x))
    if math.isinf(p):
        return size.max(axes, keepdims=keepdim, initial=0) if p > 0 else size.min(axes, keepdims=keepdim)
    if p in (0, 1):
        return total(size if p else np.sign(size), axes, keepdim)
    if p == 2:
        return np.sqrt(total(size * size, axes, keepdim))
    return in_float64(lambda size: total(size**p, axes, keepdim) ** (1 / p), size)


@_p_norm.derivative("x")
def _p_norm_dx(grad: Tensor, x: Tensor, p: float, axes: Axes) -> Tensor:
    out, size = _p_norm(x, p=p, axes=axes, keepdim=True), elementary.abs(x)
    if math.isinf(p):
        slope = select(size == out, elementary.sign(x), 0.0)  # as in Paddle, a tie gives each the whole
    elif p == 2:
        slope = x / select(out == 0, 1.0, out)
    else:
        ratio = select(size == 0, 1.0, size / select(out == 0, 1.0, out))
        slope = elementary.sign(x) * ratio ** (p - 1) * (p != 0)
    return restore_axes(grad, x.shape, axes) * slope


_frobenius_norm = _p_norm.named("frobenius_norm")


@api(out=True, ord="p")
def vector_norm(
    x: Tensor,
    p: float = 2.0,
    axis: Ints | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """`sum(abs(x) ** p) ** (1 / p)` along some axes, by default all. `p` may be 0 or ±inf too."""
    x = x if dtype is None else as_type(x, as_format(dtype))
    return _p_norm(x, p=number(p), axes=axes_of(axis, x.ndim), keepdim=keepdim)


@api()
def matrix_norm(
    x: Tensor, p: float | str = "fro", axis: Ints = (-2, -1), keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The norm of the matrices along two axes: "fro", "nuc", ±1, ±2 or ±inf."""
    one_of("matrix_norm", "p", p, ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf))
    axes, given = axes_of(axis, x.ndim), integers(axis)
    if len(axes) != 2 or len(given) != 2:
        raise ValueError(f"axis must name two axes of shape {list(x.shape)}, got {axis}")
    if p == "fro":
        return _frobenius_norm(x, p=2, axes=axes, keepdim=keepdim)
    pick = reduction.sum if isinstance(p, str) else reduction.max if p > 0 else reduction.min
    if p in ("nuc", 2, -2):
        result = restore_axes(pick(svdvals(moveaxis(x, given, [-2, -1])), -1), x.shape, axes)
    else:
        summed, compared = given if p in (1, -1) else given[::-1]
        result = pick(_p_norm(x, p=1, axes=(axis_of(summed, x.ndim),), keepdim=True), compared, keepdim=True)
    return result if keepdim else squeeze(result, axes)


@api(out_at=4, A="x", ord="p")
def norm(
    x: Tensor,
    p: float | str | None = None,
    axis: Ints | None = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`matrix_norm` along two axes, and otherwise `vector_norm`. By default, the root of the squares' sum."""
    x = x if dtype is None else as_type(x, as_format(dtype))
    if p == "nuc" or (axis is not None and len(integers(axis)) == 2):
        return matrix_norm(x, "fro" if p is None else p, range(x.ndim) if axis is None else axis, keepdim)
    return vector_norm(x, 2 if p in (None, "fro") else number(p), axis, keepdim)


_dist = _p_norm.named("dist", label="dist")


@api()
def dist(x: Tensor, y: Tensor, p: float = 2, name: str | None = None) -> Tensor:
    """The p-norm of `x - y`."""
    difference = x - y
    return _dist(difference, p=number(p), axes=tuple(range(difference.ndim)), keepdim=False)


def _row_blocks(x: Shape, y: Shape) -> list[slice]:
    """Runs of rows of `x` whose differences from all the rows of `y` take about a million elements."""
    rows = max(2**20 // max(math.prod(np.broadcast_shapes(x[:-2], y[:-2]) + y[-2:]), 1), 1)
    return [slice(first, first + rows) for first in range(0, max(x[-2], 1), rows)]


@define_op("p_norm:cdist", promote=promoted)
def _cdist(x: Array, y: Array, *, p: float) -> Array:
    if x.dtype.kind != "f":
        raise engine_error(TypeError, "expected a float tensor; ", "convert with {to_float}", "not float")
    blocks = (x[..., rows, None, :] - y[..., None, :, :] for rows in _row_blocks(x.shape, y.shape))
    return np.concatenate([_p_norm.rule(each, p=p, axes=(-1,), keepdim=False) for each in blocks], -2)


@_cdist.derivative("x", "y")
def _cdist_d(grad: Tensor, x: Tensor, y: Tensor, p: float, position: int) -> Tensor:
    slopes = (
        _p_norm_dx(grad[..., rows, :], x[..., rows, None, :] - y[..., None, :, :], p, (grad.ndim,))
        for rows in _row_blocks(x._array.shape, y._array.shape)
    )
    if position:
        return -functools.reduce(operator.add, (reduction.sum(each, -3) for each in slopes))
    return concat([reduction.sum(each, -2) for each in slopes], -2)


@api()
def cdist(
    x: Tensor,
    y: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
    name: str | None = None,
) -> Tensor:
    """The p-norm distance from each row of `x` to each row of `y`. `compute_mode` has no effect."""
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        raise ValueError(f"expected matrices with equally long rows, got {list(x.shape)} and {list(y.shape)}")
    if not p >= 0:
        raise ValueError(f"p must be 0 or more, got {p}")
    return _cdist(x, y, p=number(p))


class StatisticsMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    cdist = cdist
    dist = dist
    norm = norm
    std = std
    var = var
