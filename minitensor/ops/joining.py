"""Joining tensors along an axis, and taking them apart."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor.core.basics import expand
from minitensor.core.op import Op, define_op
from minitensor.core.promotion import same
from minitensor.core.recording import Shapes
from minitensor.core.rounding import Array
from minitensor.ops.typing import Tensor

from .arguments import Ints, api, axis_of, integers, tensor_list
from .indexing import along, copy_of, view_of
from .layout import with_shape
from .parts import parts

__all__ = [
    "cat", "chunk", "concat", "concatenate", "hstack", "meshgrid", "split", "stack", "tensor_split", "unbind",
    "unstack", "vstack",
]  # fmt: skip


@define_op("concat", moves=True, promote=same)
def _concat(*xs: Array, axis: int) -> Array:
    return np.concatenate(xs, axis)


@_concat.derivative("xs", one_step=True)
def _concat_d(grad: Tensor, xs_shape: Shapes, axis: int, position: int) -> Tensor:
    return view_of(grad, pattern=along(axis, xs_shape.part(position, axis)))


@api(out=True, tensors="x")
def concat(x: Sequence[Tensor], axis: int | Tensor = 0, name: str | None = None) -> Tensor:
    """Tensors joined along an axis that they have."""
    xs = tensor_list("x", x)
    xs = [each for each in xs if each._array.shape != (0,)] or xs  # the usual seed of a growing tensor
    return _concat(*xs, axis=axis_of(axis, xs[0].ndim))


cat = concatenate = concat


def _at_least(ndim: int, xs: Sequence[Tensor]) -> list[Tensor]:
    return [with_shape(x, shape=(1,) * (ndim - x.ndim) + x._array.shape) for x in tensor_list("x", xs)]


@api()
def hstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Tensors joined along their second axis, or vectors end to end."""
    xs = _at_least(1, x)
    return concat(xs, int(xs[0].ndim > 1))


@api()
def vstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Tensors joined along their first axis. A vector counts as a row."""
    return concat(_at_least(2, x))


@define_op("stack", moves=True, promote=same)
def _stack(*xs: Array, axis: int) -> Array:
    return np.stack(xs, axis)


@_stack.derivative("xs", one_step=True)
def _stack_d(grad: Tensor, axis: int, position: int) -> Tensor:
    return view_of(grad, pattern=along(axis, position))


@api(out=True, tensors="x")
def stack(x: Sequence[Tensor], axis: int = 0, name: str | None = None) -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    xs = tensor_list("x", x)
    return _stack(*xs, axis=axis_of(axis, xs[0].ndim + 1))


_split, _split_evenly, _unstack = map(copy_of.named, ("split", "split_with_num", "unstack"))
_unbind = view_of.named("unbind")


def _length(x: Tensor, axis: int) -> int:
    if not x.ndim:
        raise ValueError("a 0-d tensor cannot be taken apart")
    return x._array.shape[axis]


def _pieces(x: Tensor, sizes: Sequence[int], axis: int, op: Op = _split) -> list[Tensor]:
    """Consecutive copies of the given lengths."""
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return parts(op, x, axis, itertools.starmap(slice, bounds))


@api(torch_names=False)
def split(x: Tensor, num_or_sections: Ints, axis: int | Tensor = 0, name: str | None = None) -> list[Tensor]:
    """`x` cut into a number of equal parts, or into parts of the given lengths, of which one may be -1."""
    axis, sizes = axis_of(axis, x.ndim), list(integers(num_or_sections))
    length = _length(x, axis)
    if isinstance(num_or_sections, int | np.integer):
        count = sizes[0]
        if count < 1 or length % count:
            raise ValueError(
                f"a length of {length} is not evenly divisible into {count} parts; list the lengths"
            )
        return _pieces(x, [length // count] * count, axis, _split_evenly)
    if -1 in sizes:
        sizes[sizes.index(-1)] = length - sum(sizes) - 1
    if sum(sizes) != length or min(sizes, default=0) < 0:
        raise ValueError(f"the sections {num_or_sections} do not add up to the length, {length}")
    return _pieces(x, sizes, axis)


@api()
def chunk(x: Tensor, chunks: int, axis: int | Tensor = 0, name: str | None = None) -> list[Tensor]:
    """`x` cut into equal parts."""
    return split(x, chunks, axis)


@api(sections="num_or_indices", indices="num_or_indices", indices_or_sections="num_or_indices")
def tensor_split(
    x: Tensor, num_or_indices: Ints, axis: int | Tensor = 0, name: str | None = None
) -> list[Tensor]:
    """`x` cut into a number of nearly equal parts, or at the given indices."""
    axis, cuts = axis_of(axis, x.ndim), integers(num_or_indices)
    length = _length(x, axis)
    if not isinstance(num_or_indices, int | np.integer):
        return [
            _split(x, pattern=along(axis, slice(*ends))) for ends in itertools.pairwise((0, *cuts, length))
        ]
    if (count := cuts[0]) < 1:
        raise ValueError(f"the number of parts must be at least 1, got {count}")
    return _pieces(x, [length // count + (i < length % count) for i in range(count)], axis)


@api()
def unbind(input: Tensor, axis: int = 0) -> list[Tensor]:
    """A view of every slice along an axis, without that axis."""
    axis = axis_of(axis, input.ndim)
    return parts(_unbind, input, axis, range(_length(input, axis)))


@api()
def unstack(x: Tensor, axis: int = 0, num: int | None = None) -> list[Tensor]:
    """As `unbind`, but copies. `num`, if given, must be the length of the axis."""
    axis = axis_of(axis, x.ndim)
    length = _length(x, axis)
    if num not in (None, length):
        raise ValueError(f"num is {num}, but axis {axis} has length {length}")
    return parts(_unstack, x, axis, range(length))


@api()
def meshgrid(
    *args: Tensor | Sequence[Tensor], name: str | None = None, indexing: str | None = None
) -> list[Tensor]:
    """For each of n vectors, a grid of n axes along one of which it runs. "xy" swaps the first two."""
    return grids(args, indexing, expand)


def grids(args: Any, indexing: str | None, stretch: Op) -> list[Tensor]:
    xs = tensor_list("args", args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args)
    if indexing not in (None, "ij", "xy") or any(x.ndim > 1 for x in xs):
        raise ValueError(
            f"expected vectors and indexing 'ij' or 'xy', got {[x.shape for x in xs]}, {indexing!r}"
        )
    axes = list(range(len(xs)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grid = tuple(xs[axis]._array.size for axis in axes)
    lines = (tuple(size if i == axis else 1 for i, size in enumerate(grid)) for axis in axes)
    return [stretch(with_shape(x, shape=line), shape=grid) for x, line in zip(xs, lines, strict=True)]


class JoiningMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    chunk = chunk
    concat: Any = concat  # it takes a list, so it works on the class alone
    split = split
    stack: Any = stack  # it takes a list, so it works on the class alone
    tensor_split = tensor_split
    unbind = unbind
    unstack = unstack
