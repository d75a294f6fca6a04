"""Measures of spread and size: variance and norms."""

import math

import numpy as np

from minitensor.core.basics import as_type
from minitensor.core.dispatch import primitive
from minitensor.core.dtypes import DTypeLike, as_dtype
from minitensor.core.promotion import floats
from minitensor.core.rounding import Array, in_float64
from minitensor.core.summation import average, total
from minitensor.core.tensor import Tensor

from . import elementary, reduction
from .arguments import Ints, api, axes_of, axis_of, integers, number
from .layout import squeeze
from .reduction import Axes, restore_axes
from .selection import select

__all__ = ["norm", "std", "var"]


def _freedom(shape: tuple[int, ...], axes: Axes, correction: float) -> float:
    return max(math.prod(shape[axis] for axis in axes) - correction, 0)


@primitive("var", promote=floats)
def _var(x: Array, *, axes: Axes, keepdim: bool, correction: float) -> Array:
    return total(np.asarray(np.square(x - average(x, axes, True))), axes, keepdim) / _freedom(
        x.shape, axes, correction
    )


@_var.derivative("x")
def _var_dx(grad: Tensor, x: Tensor, axes: Axes, correction: float) -> Tensor:
    centred = x - reduction.mean(x, axes, keepdim=True)
    return restore_axes(grad, x.shape, axes) * centred * 2 / _freedom(x._array.shape, axes, correction)


@primitive("std", promote=floats)
def _std(x: Array, *, axes: Axes, keepdim: bool, correction: float) -> Array:
    return np.sqrt(_var.rule(x, axes=axes, keepdim=keepdim, correction=correction))


@_std.derivative("x")
def _std_dx(grad: Tensor, x: Tensor, out: Tensor, axes: Axes, correction: float) -> Tensor:
    return _var_dx(grad * 0.5 / out, x, axes, correction)


_composed_var = _var.named("var", autocast=False)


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
    op = _composed_var if "var" in x._device.profile.composed_ops else _var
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
    return _std(x, axes=axes_of(axis, x.ndim), keepdim=keepdim, correction=int(unbiased))


@primitive("p_norm", promote=floats)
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
        wins = as_type(size == out, x.dtype)
        share = wins / reduction.sum(wins, axes, keepdim=True)
    else:
        share = select(size == 0, 0.0, (size / select(out == 0, 1.0, out)) ** (p - 1) * (p != 0))
    return restore_axes(grad, x.shape, axes) * elementary.sign(x) * share


_frobenius_norm = _p_norm.named("frobenius_norm")


@api(out=True, A="x", ord="p")
def norm(
    x: Tensor,
    p: float | str | None = None,
    axis: Ints | None = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """The p-norm along one axis or of all elements, or along two axes the matrix norm "fro", ±1 or ±inf."""
    x = x if dtype is None else as_type(x, as_dtype(dtype))
    axes, given = axes_of(axis, x.ndim), () if axis is None else integers(axis)
    if len(given) < 2:
        return _p_norm(x, p=2 if p in (None, "fro") else number(p), axes=axes, keepdim=keepdim)
    if len(given) == 2 and p in (None, "fro"):
        return _frobenius_norm(x, p=2, axes=axes, keepdim=keepdim)
    if len(given) > 2 or p not in (1, -1, math.inf, -math.inf):
        raise ValueError(f"a matrix norm takes two axes and p of 'fro', ±1 or ±inf, got axis={axis}, p={p!r}")
    summed, compared = given if abs(number(p)) == 1 else given[::-1]
    sums = _p_norm(x, p=1, axes=(axis_of(summed, x.ndim),), keepdim=True)
    extreme = (reduction.max if number(p) > 0 else reduction.min)(sums, compared, keepdim=True)
    return extreme if keepdim else squeeze(extreme, axes)
