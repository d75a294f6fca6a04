"""Paddle's named ways to gather and scatter. Each is a pattern for the ops in `indexing.py`."""

import builtins
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor._errors import one_of
from minitensor.core.dispatch import primitive
from minitensor.core.dtypes import bool_
from minitensor.core.rounding import Array
from minitensor.core.tensor import Number, Tensor

from .arguments import Ints, api, axis_of, constant, integers
from .indexing import EACH, TENSOR, Pattern, along, put, scatter_sum, take, view_of
from .layout import expand, flatten, moveaxis, with_shape

__all__ = [
    "diag",
    "diagonal",
    "gather",
    "gather_nd",
    "index_add",
    "index_sample",
    "index_select",
    "masked_select",
    "put_along_axis",
    "repeat_interleave",
    "scatter",
    "scatter_nd_add",
    "slice",
    "strided_slice",
    "take_along_axis",
]

_gather, _gather_nd, _index_select, _index_sample, _masked_select, _take_along_axis, _repeat_interleave = (
    take.named(name, label=name)
    for name in "gather gather_nd index_select index_sample masked_select take_along_axis repeat_interleave".split()  # noqa: SIM905
)
_scatter, _put_along_axis = (put.named(name, label=name) for name in ("scatter", "put_along_axis"))


def _positions(index: Tensor) -> Tensor:
    if index._array.dtype.kind not in "iu":
        raise TypeError(f"an index must be int32 or int64, got {index.dtype._name}")
    return index


def _vector(index: Tensor) -> Tensor:
    """An index that Paddle takes as a scalar, a vector or a column."""
    if index.ndim == 2 and index.shape[1] == 1:
        return _positions(with_shape(index, shape=(-1,)))
    if index.ndim > 1:
        raise ValueError(f"index must have at most one axis, got shape {list(index.shape)}")
    return _positions(index)


@api()
def gather(x: Tensor, index: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """The slices of `x` at `index` along an axis. `gather(x, dim, index)` is `take_along_axis`."""
    if isinstance(index, int) and isinstance(axis, Tensor):
        return take_along_axis(x, axis, index, broadcast=False)
    if not isinstance(index, Tensor):
        raise TypeError(f"index must be a Tensor, got {type(index).__name__}")
    if index.ndim == x.ndim > 1 and index._array.shape[1:] != (1,) and axis is not None:
        return take_along_axis(x, index, axis, broadcast=False)
    return _gather(x, _vector(index), pattern=along(axis_of(0 if axis is None else axis, x.ndim), TENSOR))


@api(out=True)
def index_select(x: Tensor, index: Any, axis: Any = 0, name: str | None = None) -> Tensor:
    """The slices of `x` at `index` along an axis. `index_select(x, dim, index)` works too."""
    if isinstance(index, int) and isinstance(axis, Tensor):
        index, axis = axis, index
    if not isinstance(index, Tensor):
        raise TypeError(f"index must be a Tensor, got {type(index).__name__}")
    return _index_select(
        x, with_shape(_vector(index), shape=(-1,)), pattern=along(axis_of(axis, x.ndim), TENSOR)
    )


def _coordinates(x: Tensor, index: Tensor) -> list[Tensor]:
    if not index.ndim or not 0 < index.shape[-1] <= x.ndim:
        raise ValueError(f"the last axis of index, {list(index.shape)}, must have from 1 to {x.ndim} entries")
    return [_positions(index)[..., i] for i in range(index.shape[-1])]


@api()
def gather_nd(x: Tensor, index: Tensor, name: str | None = None) -> Tensor:
    """The elements or slices of `x` whose coordinates lie along the last axis of `index`."""
    coordinates = _coordinates(x, index)
    return _gather_nd(x, *coordinates, pattern=(TENSOR,) * len(coordinates))


@api()
def index_sample(x: Tensor, index: Tensor) -> Tensor:
    """`out[i, j] = x[i, index[i, j]]`."""
    if x.ndim != 2 or index.ndim != 2 or x.shape[0] != index.shape[0]:
        raise ValueError(
            f"expected two matrices with the same rows, got {list(x.shape)} and {list(index.shape)}"
        )
    return _index_sample(x, _positions(index), pattern=(EACH, TENSOR))


@api()
def masked_select(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """A vector of the elements at which `mask` is true."""
    if mask.dtype is not bool_:
        raise TypeError(f"mask must be bool, got {mask.dtype._name}")
    shape = np.broadcast_shapes(x._array.shape, mask._array.shape)
    x, mask = (each if each._array.shape == shape else expand(each, shape) for each in (x, mask))
    return _masked_select(x, mask, pattern=(TENSOR,))


def _along_axis(arr: Tensor, indices: Tensor, axis: int, broadcast: bool) -> tuple[Tensor, Pattern]:
    axis = axis_of(axis, arr.ndim)
    if indices.ndim != arr.ndim:
        raise ValueError(f"indices, {list(indices.shape)}, must have as many axes as arr, {list(arr.shape)}")
    sizes = [*arr.shape[:axis], *indices.shape[axis : axis + 1], *arr.shape[axis + 1 :]]
    if (
        broadcast
        and indices.shape != sizes
        and all(i in (1, n) for i, n in zip(indices.shape, sizes, strict=True))
    ):
        indices = expand(indices, sizes)
    return _positions(indices), tuple(TENSOR if i == axis else EACH for i in range(arr.ndim))


@api(out=True, input="arr")
def take_along_axis(arr: Tensor, indices: Tensor, axis: int, broadcast: bool = True) -> Tensor:
    """For each position of `indices`, the element of `arr` that it names along one axis."""
    indices, pattern = _along_axis(arr, indices, axis, broadcast)
    return _take_along_axis(arr, indices, pattern=pattern)


def _added(x: Tensor, values: Tensor, indices: Sequence[Tensor], pattern: Pattern) -> Tensor:
    shape = take(x._detached(), *indices, pattern=pattern)._array.shape
    return x + scatter_sum(expand(values, shape), *indices, pattern=pattern, shape=x._array.shape)


@api()
def put_along_axis(
    arr: Tensor,
    indices: Tensor,
    values: Tensor | Number,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """The reverse of `take_along_axis`: a copy of `arr` with `values` assigned or added."""
    indices, pattern = _along_axis(arr, indices, axis, broadcast)
    values = constant(values, arr)
    if not broadcast and values.ndim == indices.ndim:
        values = view_of(values, pattern=(*map(builtins.slice, indices.shape), ...))
    if one_of("put_along_axis", "reduce", reduce, ("assign", "add")) == "assign":
        return _put_along_axis(arr, values, indices, pattern=pattern)
    start = arr if include_self else _put_along_axis(arr, constant(0, arr), indices, pattern=pattern)
    return _added(start, values, [indices], pattern)


@api()
def scatter(x: Tensor, index: Any, updates: Any, overwrite: Any = True, name: str | None = None) -> Tensor:
    """A copy of `x` whose rows at `index` are `updates`. Without `overwrite`, repeated rows are summed.

    `scatter(x, dim, index, src)` is `put_along_axis`.
    """
    if isinstance(index, int):
        return put_along_axis(x, updates, overwrite, index, broadcast=False)
    if not (isinstance(index, Tensor) and isinstance(updates, Tensor)):
        raise TypeError("index and updates must be Tensors; make them with paddle.to_tensor")
    index, pattern = _vector(index), (TENSOR, ...)
    if index.ndim and updates.ndim:
        updates = updates[: index.shape[0]]
    if not overwrite:
        return _added(_scatter(x, constant(0, x), index, pattern=pattern), updates, [index], pattern)
    return _scatter(x, updates, index, pattern=pattern)


@api()
def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor, name: str | None = None) -> Tensor:
    """The reverse of `gather_nd`: `x` plus `updates` at the coordinates in `index`."""
    coordinates = _coordinates(x, index)
    return _added(x, updates, coordinates, (TENSOR,) * len(coordinates))


@api()
def index_add(x: Tensor, index: Tensor, axis: int, value: Tensor, name: str | None = None) -> Tensor:
    """The reverse of `index_select`: `x` plus the slices of `value` at `index`."""
    return _added(x, value, [_vector(index)], along(axis_of(axis, x.ndim), TENSOR))


@primitive("repeat_interleave_index", autocast=False)
def _repeated_positions(repeats: Array, *, length: int) -> Array:
    return np.repeat(np.arange(length), repeats)


@api()
def repeat_interleave(
    x: Tensor, repeats: int | Tensor, axis: int | None = None, name: str | None = None
) -> Tensor:
    """Each slice along an axis, or each element, repeated in place."""
    x, axis = (flatten(x), 0) if axis is None else (x, axis_of(axis, x.ndim))
    counts = repeats if isinstance(repeats, Tensor) else x._like(np.array(integers(repeats)))
    index = _repeated_positions(_positions(counts), length=x.shape[axis])
    return _repeat_interleave(x, index, pattern=along(axis, TENSOR))


@api()
def strided_slice(
    x: Tensor, axes: Ints, starts: Ints, ends: Ints, strides: Ints, name: str | None = None
) -> Tensor:
    """`x[start:end:stride]` along each of the given axes."""
    lists = [integers(each) for each in (axes, starts, ends, strides)]
    if len(set(map(len, lists))) != 1:
        raise ValueError(f"give one start, end and stride for each axis, got {lists}")
    cuts = {axis_of(axis, x.ndim): builtins.slice(*rest) for axis, *rest in zip(*lists, strict=True)}
    return view_of(x, pattern=(*(cuts.get(axis, builtins.slice(None)) for axis in range(x.ndim)), ...))


@api()
def slice(input: Tensor, axes: Ints, starts: Ints, ends: Ints) -> Tensor:
    """`input[start:end]` along each of the given axes."""
    return strided_slice(input, axes, starts, ends, [1] * len(integers(axes)))


def _diagonal_index(like: Tensor, rows: int, columns: int, offset: int) -> list[Tensor]:
    steps = np.arange(min(rows + min(offset, 0), columns - max(offset, 0)))
    return [like._like(steps - min(offset, 0)), like._like(steps + max(offset, 0))]


@api(dim1="axis1", dim2="axis2")
def diagonal(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None) -> Tensor:
    """A copy of a diagonal of two axes, as the last axis."""
    x = moveaxis(x, [axis1, axis2], [-2, -1])
    return take(x, *_diagonal_index(x, x.shape[-2], x.shape[-1], offset), pattern=(..., TENSOR, TENSOR))


@api(out=True, diagonal="offset")
def diag(x: Tensor, offset: int = 0, padding_value: Number = 0, name: str | None = None) -> Tensor:
    """The diagonal of a matrix, or the matrix that has a vector as its diagonal."""
    if x.ndim == 2:
        return diagonal(x, offset)
    if x.ndim != 1:
        raise ValueError(f"expected a vector or a matrix, got shape {list(x.shape)}")
    size = x.shape[0] + abs(offset)
    padding = expand(constant(padding_value, x), [size, size])
    return put(padding, x, *_diagonal_index(x, size, size, offset), pattern=(TENSOR, TENSOR))
