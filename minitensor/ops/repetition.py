"""Copies of a tensor in which its elements are repeated, reversed or shifted."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor.core import basics
from minitensor.core.basics import Shape
from minitensor.core.op import define_op
from minitensor.core.rounding import Array
from minitensor.ops.typing import Tensor

from .arguments import Ints, api, axes_of, axis_of, integers, spread_api, tensor_list
from .layout import transpose, with_shape

__all__ = [
    "broadcast_shape", "broadcast_tensors", "broadcast_to", "expand", "expand_as", "flip", "roll", "rot90",
    "tile",
]  # fmt: skip


def expanded_shape(x: Tensor, shape: Ints) -> Shape:
    """`shape`, checked, with the length of `x` in place of each -1."""
    sizes = integers(shape)
    old: Sequence[int] = (-1,) * (len(sizes) - x.ndim) + x._array.shape
    sizes = tuple(was if size == -1 else size for size, was in zip(sizes, old, strict=False))
    if len(sizes) < x.ndim or any(
        size < 0 or was not in (-1, 1, size) for size, was in zip(sizes, old, strict=True)
    ):
        raise ValueError(f"shape {list(x.shape)} cannot be broadcast to {list(integers(shape))}")
    return sizes


@spread_api("shape", size="shape")
def expand(x: Tensor, shape: Ints, name: str | None = None) -> Tensor:
    """A copy of `x` broadcast to `shape`, in which -1 keeps a length."""
    return basics.expand(x, shape=expanded_shape(x, shape))


@api(size="shape")
def broadcast_to(x: Tensor, shape: Ints, name: str | None = None) -> Tensor:
    """The same as `expand`."""
    return expand(x, shape)


@api()
def expand_as(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """A copy of `x` broadcast to the shape of `y`."""
    return expand(x, y._array.shape)


@api()
def broadcast_shape(x_shape: Ints, y_shape: Ints) -> list[int]:
    """The shape that two shapes broadcast to."""
    return list(np.broadcast_shapes(integers(x_shape), integers(y_shape)))


@api()
def broadcast_tensors(input: Sequence[Tensor], name: str | None = None) -> list[Tensor]:
    """Copies of the tensors, all broadcast to one shape."""
    shape = np.broadcast_shapes(*(x._array.shape for x in tensor_list("input", input)))
    return [basics.expand(x, shape=shape) for x in input]


@define_op("tile", moves=True)
def _tile(x: Array, *, repeats: Shape) -> Array:
    return np.tile(x, repeats)


@_tile.derivative("x", one_step=True)
def _tile_dx(grad: Tensor, x_shape: Shape, repeats: Shape) -> Tensor:
    sizes = (1,) * (grad.ndim - len(x_shape)) + x_shape
    repeats = (1,) * (grad.ndim - len(repeats)) + repeats
    copies = with_shape(grad, shape=sum(zip(repeats, sizes, strict=True), ()))
    return with_shape(basics.sum_to(copies, shape=sum(((1, size) for size in sizes), ())), shape=x_shape)


@spread_api("repeat_times", dims="repeat_times")
def tile(x: Tensor, repeat_times: Ints, name: str | None = None) -> Tensor:
    """`x` repeated along each axis."""
    return _tile(x, repeats=integers(repeat_times))


@define_op("flip", moves=True)
def _flip(x: Array, *, axes: tuple[int, ...]) -> Array:
    return np.array(np.flip(x, axes), order="C")


@_flip.derivative("x", one_step=True)
def _flip_dx(grad: Tensor, axes: tuple[int, ...]) -> Tensor:
    return _flip(grad, axes=axes)


@api(dims="axis")
def flip(x: Tensor, axis: Ints, name: str | None = None) -> Tensor:
    """A copy of `x`, reversed along the given axes."""
    return _flip(x, axes=axes_of(axis, x.ndim) if integers(axis) else ())


@api()
def rot90(x: Tensor, k: int = 1, axes: Ints = (0, 1), name: str | None = None) -> Tensor:
    """`x` turned `k` times by a right angle, from the first of two axes towards the second."""
    if len(integers(axes)) != 2 or len(axes_of(axes, x.ndim)) != 2:
        raise ValueError(f"axes must name two axes of shape {list(x.shape)}, got {axes}")
    (first, second), turns = integers(axes), operator.index(k) % 4
    flipped = flip(x, [[], [second], [first, second], [first]][turns])
    return transpose(flipped, first, second) if turns % 2 else flipped


@define_op("roll", moves=True)
def _roll(x: Array, *, shifts: tuple[int, ...], axes: tuple[int, ...] | None) -> Array:
    return np.roll(x, shifts, axes)


@_roll.derivative("x", one_step=True)
def _roll_dx(grad: Tensor, shifts: tuple[int, ...], axes: tuple[int, ...] | None) -> Tensor:
    return _roll(grad, shifts=tuple(-shift for shift in shifts), axes=axes)


@api(dims="axis")
def roll(x: Tensor, shifts: Ints, axis: Ints | None = None, name: str | None = None) -> Tensor:
    """`x` shifted round along the given axes or, with none, as if it were flat."""
    steps = integers(shifts)
    axes = None if axis is None else tuple(axis_of(each, x.ndim) for each in integers(axis))
    if len(steps) != (1 if axes is None else len(axes)):
        raise ValueError(f"give one shift for each axis, got shifts={shifts} and axis={axis}")
    return _roll(x, shifts=steps, axes=axes)


class RepetitionMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    broadcast_shape = broadcast_shape
    broadcast_tensors: Any = broadcast_tensors  # it takes a list, so it works on the class alone
    broadcast_to = broadcast_to
    expand = expand
    expand_as = expand_as
    flip = flip
    roll = roll
    rot90 = rot90
    tile = tile
