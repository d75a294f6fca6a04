"""Seeing the same elements in another shape or order. Where NumPy can, the result is a view."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor.core import basics
from minitensor.core.basics import Shape
from minitensor.core.dispatch import primitive
from minitensor.core.dtypes import DTypeLike, as_dtype
from minitensor.core.rounding import Array
from minitensor.core.tensor import Tensor

from .arguments import Ints, api, axes_of, axis_of, integers

__all__ = [
    "broadcast_to",
    "cast",
    "clone",
    "expand",
    "expand_as",
    "flatten",
    "flip",
    "moveaxis",
    "numel",
    "permute",
    "reshape",
    "roll",
    "shape",
    "squeeze",
    "swapaxes",
    "t",
    "tile",
    "transpose",
    "unsqueeze",
]


@api()
def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    """`x` rounded to `dtype`; `x` itself if it has that dtype."""
    return basics.as_type(x, as_dtype(dtype))


@api()
def clone(x: Tensor, name: str | None = None) -> Tensor:
    """A copy, through which gradients flow."""
    return basics.clone(x)


@primitive("shape", moves=True, autocast=False)
def _shape(x: Array) -> Array:
    return np.array(x.shape, np.int64)


@api()
def shape(input: Tensor) -> Tensor:
    """The shape, as an int64 tensor."""
    return _shape(input)


@primitive("size", moves=True, autocast=False)
def _numel(x: Array) -> Array:
    return np.array(x.size, np.int64)


@api()
def numel(x: Tensor, name: str | None = None) -> Tensor:
    """The number of elements, as an int64 tensor."""
    return _numel(x)


@primitive("reshape", moves=True)
def with_shape(x: Array, *, shape: Shape) -> Array:
    return x.reshape(shape)


@with_shape.derivative("x", one_step=True)
def _with_shape_dx(grad: Tensor, x_shape: Shape) -> Tensor:
    return with_shape(grad, shape=x_shape)


_flatten, _squeeze, _unsqueeze = map(with_shape.named, ("flatten_contiguous_range", "squeeze2", "unsqueeze2"))


@api(spread="shape")
def reshape(x: Tensor, shape: Ints, name: str | None = None) -> Tensor:
    """`x` in another shape. One length may be -1, to be worked out, and 0 copies the length from `x`."""
    sizes, old = integers(shape), x._array.shape
    if min(sizes, default=0) < -1:
        raise ValueError(f"a length must be -1 or more, got {list(sizes)}")
    if 0 in sizes and x._array.size:
        sizes = tuple(old[i] if size == 0 and i < len(old) else size for i, size in enumerate(sizes))
    return with_shape(x, shape=sizes)


@api(start_dim="start_axis", end_dim="stop_axis")
def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1, name: str | None = None) -> Tensor:
    """`x` with the axes from `start_axis` to `stop_axis` joined into one."""
    old, start, stop = x._array.shape, axis_of(start_axis, x.ndim), axis_of(stop_axis, x.ndim) + 1
    if start >= stop:
        raise ValueError(f"start_axis ({start_axis}) must not come after stop_axis ({stop_axis})")
    return _flatten(x, shape=(*old[:start], math.prod(old[start:stop]), *old[stop:]))


@api()
def squeeze(x: Tensor, axis: Ints | None = None, name: str | None = None) -> Tensor:
    """`x` without those of the given axes, by default all, whose length is 1."""
    axes = axes_of(axis, x.ndim)
    return _squeeze(
        x, shape=tuple(size for i, size in enumerate(x._array.shape) if size != 1 or i not in axes)
    )


@api()
def unsqueeze(x: Tensor, axis: Ints, name: str | None = None) -> Tensor:
    """`x` with axes of length 1 inserted, one after another."""
    sizes = list(x._array.shape)
    for each in integers(axis):
        sizes.insert(axis_of(each, len(sizes) + 1), 1)
    return _unsqueeze(x, shape=tuple(sizes))


@primitive("transpose2", moves=True)
def _transpose(x: Array, *, order: tuple[int, ...]) -> Array:
    return x.transpose(order)


@_transpose.derivative("x", one_step=True)
def _transpose_dx(grad: Tensor, order: tuple[int, ...]) -> Tensor:
    return _transpose(grad, order=tuple(map(order.index, range(len(order)))))


@api(dim0="perm", dim1="name")
def transpose(x: Tensor, perm: Ints, name: Any = None) -> Tensor:
    """`x` with its axes in the order `perm`. `transpose(x, i, j)` swaps two axes."""
    if isinstance(perm, int) and isinstance(name, int):
        return swapaxes(x, perm, name)
    order = tuple(axis_of(axis, x.ndim) for axis in integers(perm))
    if sorted(order) != list(range(x.ndim)):
        raise ValueError(f"perm must name each of the {x.ndim} axes once, got {perm}")
    return _transpose(x, order=order)


@api(spread="dims")
def permute(input: Tensor, dims: Ints) -> Tensor:
    """`input` with its axes in the order `dims`."""
    return transpose(input, integers(dims))


@api()
def swapaxes(x: Tensor, axis0: int, axis1: int) -> Tensor:
    """`x` with two axes swapped."""
    a, b = axis_of(axis0, x.ndim), axis_of(axis1, x.ndim)
    return _transpose(x, order=tuple({a: b, b: a}.get(i, i) for i in range(x.ndim)))


@api()
def moveaxis(x: Tensor, source: Ints, destination: Ints, name: str | None = None) -> Tensor:
    """`x` with some axes moved to new places, and the rest in their old order."""
    probe = np.empty(range(x.ndim))  # holds nothing, and each axis has its own number as its length
    return _transpose(x, order=np.moveaxis(probe, integers(source), integers(destination)).shape)


@api()
def t(input: Tensor, name: str | None = None) -> Tensor:
    """The transpose of a matrix. A vector or a scalar is its own."""
    if input.ndim > 2:
        raise ValueError(f"expected at most 2 axes, got shape {list(input.shape)}; use transpose")
    return _transpose(input, order=(1, 0)) if input.ndim == 2 else input


@api(spread="shape", size="shape")
def expand(x: Tensor, shape: Ints, name: str | None = None) -> Tensor:
    """A copy of `x` broadcast to `shape`, in which -1 keeps a length."""
    sizes = integers(shape)
    old: Sequence[int] = (-1,) * (len(sizes) - x.ndim) + x._array.shape
    sizes = tuple(was if size == -1 else size for size, was in zip(sizes, old, strict=False))
    if len(sizes) < x.ndim or any(
        size < 0 or was not in (-1, 1, size) for size, was in zip(sizes, old, strict=True)
    ):
        raise ValueError(f"shape {list(x.shape)} cannot be broadcast to {list(integers(shape))}")
    return basics.expand(x, shape=sizes)


@api(size="shape")
def broadcast_to(x: Tensor, shape: Ints, name: str | None = None) -> Tensor:
    """The same as `expand`."""
    return expand(x, shape)


@api()
def expand_as(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """A copy of `x` broadcast to the shape of `y`."""
    return expand(x, y._array.shape)


@primitive("tile", moves=True)
def _tile(x: Array, *, repeats: Shape) -> Array:
    return np.tile(x, repeats)


@_tile.derivative("x", one_step=True)
def _tile_dx(grad: Tensor, x_shape: Shape, repeats: Shape) -> Tensor:
    sizes = (1,) * (grad.ndim - len(x_shape)) + x_shape
    repeats = (1,) * (grad.ndim - len(repeats)) + repeats
    copies = with_shape(grad, shape=sum(zip(repeats, sizes, strict=True), ()))
    return with_shape(basics.sum_to(copies, shape=sum(((1, size) for size in sizes), ())), shape=x_shape)


@api(spread="repeat_times", dims="repeat_times")
def tile(x: Tensor, repeat_times: Ints, name: str | None = None) -> Tensor:
    """`x` repeated along each axis."""
    return _tile(x, repeats=integers(repeat_times))


@primitive("flip", moves=True)
def _flip(x: Array, *, axes: tuple[int, ...]) -> Array:
    return np.array(np.flip(x, axes), order="C")


@_flip.derivative("x", one_step=True)
def _flip_dx(grad: Tensor, axes: tuple[int, ...]) -> Tensor:
    return _flip(grad, axes=axes)


@api(dims="axis")
def flip(x: Tensor, axis: Ints, name: str | None = None) -> Tensor:
    """A copy of `x`, reversed along the given axes."""
    return _flip(x, axes=axes_of(axis, x.ndim) if integers(axis) else ())


@primitive("roll", moves=True)
def _roll(x: Array, *, shifts: tuple[int, ...], axes: tuple[int, ...] | None) -> Array:
    return np.roll(x, shifts, axes)


@_roll.derivative("x", one_step=True)
def _roll_dx(grad: Tensor, shifts: tuple[int, ...], axes: tuple[int, ...] | None) -> Tensor:
    return _roll(grad, shifts=tuple(-shift for shift in shifts), axes=axes)


@api(dims="axis")
def roll(x: Tensor, shifts: Ints, axis: Ints | None = None, name: str | None = None) -> Tensor:
    """`x` shifted round along the given axes or, with none, as if it were flat."""
    steps, axes = (
        integers(shifts),
        None if axis is None else tuple(axis_of(a, x.ndim) for a in integers(axis)),
    )
    if len(steps) != (1 if axes is None else len(axes)):
        raise ValueError(f"give one shift for each axis, got shifts={shifts} and axis={axis}")
    return _roll(x, shifts=steps, axes=axes)
