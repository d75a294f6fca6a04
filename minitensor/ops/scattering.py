"""Paddle's named ways to scatter: each gives a copy with some elements replaced or added to.

Where several values are assigned to one place, the last one stays, and only it gets a gradient.
"""

import operator
from collections.abc import Sequence

import numpy as np

from minitensor._errors import one_of
from minitensor.core.formats import bool_
from minitensor.core.op import Op, define_op
from minitensor.core.rounding import Array
from minitensor.core.tensor import Number
from minitensor.ops.typing import Tensor

from .arguments import Ints, api, axis_of, constant, integers, tensor_list
from .gathering import along_axis, columns, stretched, vector
from .in_place import in_place_form
from .indexing import TENSOR, add_into, along, put, take, view_of
from .layout import flatten

__all__ = [
    "index_add", "index_add_", "index_fill", "index_fill_", "index_put", "index_put_", "masked_scatter",
    "masked_scatter_", "put_along_axis", "scatter", "scatter_", "scatter_add", "scatter_add_", "scatter_nd",
    "scatter_nd_add",
]  # fmt: skip


def _writers(name: str) -> tuple[Op, Op]:
    """The op that assigns and the one that adds, under one of Paddle's names."""
    return put.named(name, label=name), add_into.named(name, label=name)


_scatter, _scatter_add = _writers("scatter")
_put_along_axis, _add_along_axis = _writers("put_along_axis")
_index_put, _index_accumulate = _writers("index_put")
_scatter_nd_add, _index_add = (add_into.named(name, label=name) for name in ("scatter_nd_add", "index_add"))


def _check_shape(argument: str, values: Tensor, shape: Sequence[int]) -> None:
    if values._array.shape != tuple(shape):
        raise ValueError(
            f"for this index, {argument} must have shape {list(shape)}, got {list(values.shape)}"
        )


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
    indices, pattern = along_axis(arr, indices, axis, broadcast)
    values = constant(values, arr)
    if not broadcast and values._array.size != 1:
        if values.ndim != indices.ndim or any(map(operator.lt, values.shape, indices.shape)):
            raise ValueError(
                f"the values must be as long as the indices, {list(indices.shape)}, on every axis; "
                f"got {list(values.shape)}"
            )
        values = view_of(values, pattern=(*map(slice, indices.shape), ...))
    if one_of("put_along_axis", "reduce", reduce, ("assign", "add")) == "assign":
        return _put_along_axis(arr, values, indices, pattern=pattern)
    start = arr if include_self else _put_along_axis(arr, constant(0, arr), indices, pattern=pattern)
    return _add_along_axis(start, values, indices, pattern=pattern)


@api(out_at=5, value="src")
def _scatter_elements(
    input: Tensor, dim: int, index: Tensor, src: Tensor | Number, reduce: str | None = None
) -> Tensor:
    return put_along_axis(input, index, src, dim, reduce or "assign", broadcast=False)


@api()
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`put_along_axis` with `reduce="add"`, under torch's names."""
    return _scatter_elements(input, dim, index, src, "add")


@api(out_at=5, dim_first=_scatter_elements)
def scatter(
    x: Tensor, index: Tensor, updates: Tensor, overwrite: bool = True, name: str | None = None
) -> Tensor:
    """A copy of `x` whose rows at `index` are `updates`. Without `overwrite`, repeated rows are summed.

    `scatter(x, dim, index, src)` is `put_along_axis`.
    """
    index, pattern = vector(index), (TENSOR, ...)
    if index.ndim and updates.ndim and updates.shape[0] > index.shape[0]:
        updates = updates[: index.shape[0]]
    _check_shape("updates", updates, (*index.shape, *x.shape[1:]))
    if overwrite:
        return _scatter(x, updates, index, pattern=pattern)
    return _scatter_add(_scatter(x, constant(0, x), index, pattern=pattern), updates, index, pattern=pattern)


@api()
def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor, name: str | None = None) -> Tensor:
    """The reverse of `gather_nd`: `x` plus `updates` at the coordinates in `index`."""
    coordinates = columns(x, index)
    _check_shape("updates", updates, (*index.shape[:-1], *x.shape[len(coordinates) :]))
    return _scatter_nd_add(x, updates, *coordinates, pattern=(TENSOR,) * len(coordinates))


@api()
def scatter_nd(index: Tensor, updates: Tensor, shape: Ints, name: str | None = None) -> Tensor:
    """`scatter_nd_add` onto zeros of the given shape."""
    return scatter_nd_add(constant(np.zeros(integers(shape)), updates), index, updates)


@api(out=True)
def _add_slices(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1) -> Tensor:
    return index_add(input, index, dim, source, alpha)


@api(out=True, dim_first=_add_slices)
def index_add(
    x: Tensor, index: Tensor, axis: int, value: Tensor, alpha: Number = 1, name: str | None = None
) -> Tensor:
    """The reverse of `index_select`: `x` plus `alpha` times the slices of `value` at `index`."""
    axis, index = axis_of(axis, x.ndim), flatten(vector(index))
    _check_shape("value", value, (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]))
    return _index_add(x, value if alpha == 1 else value * alpha, index, pattern=along(axis, TENSOR))


@api()
def index_fill(
    x: Tensor, index: Tensor, axis: int, value: Number | Tensor, name: str | None = None
) -> Tensor:
    """A copy of `x` whose slices at `index` along an axis are filled with `value`."""
    return _index_put(x, constant(value, x), vector(index), pattern=along(axis_of(axis, x.ndim), TENSOR))


@api()
def index_put(
    x: Tensor, indices: Sequence[Tensor], value: Tensor, accumulate: bool = False, name: str | None = None
) -> Tensor:
    """A copy of `x` after `x[indices] = value` or, with `accumulate`, after adding `value` there."""
    pattern = (*[TENSOR] * len(tensor_list("indices", indices)), ...)
    return (_index_accumulate if accumulate else _index_put)(x, value, *indices, pattern=pattern)


@define_op("masked_scatter_index:first_positions", autocast=False)
def _first_positions(mask: Array, *, available: int) -> Array:
    if (needed := np.count_nonzero(mask)) > available:
        raise ValueError(f"the mask picks {needed} elements, but value has only {available}")
    return np.arange(needed)


@api()
def masked_scatter(x: Tensor, mask: Tensor, value: Tensor, name: str | None = None) -> Tensor:
    """A copy of `x` with the elements of `value`, one after another, wherever `mask` is true."""
    mask = stretched(constant(mask, x, bool_), x._array.shape)
    used = take(flatten(value), _first_positions(mask, available=value._array.size), pattern=(TENSOR,))
    return _index_put(x, used, mask, pattern=(TENSOR,))


index_add_ = in_place_form(index_add)
index_fill_ = in_place_form(index_fill)
index_put_ = in_place_form(index_put)
masked_scatter_ = in_place_form(masked_scatter)
scatter_ = in_place_form(scatter)
scatter_add_ = in_place_form(scatter_add)


class ScatteringMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    index_add, index_add_ = index_add, index_add_
    index_fill, index_fill_ = index_fill, index_fill_
    index_put, index_put_ = index_put, index_put_
    masked_scatter, masked_scatter_ = masked_scatter, masked_scatter_
    put_along_axis, put_along_axis_ = put_along_axis, in_place_form(put_along_axis)
    scatter, scatter_ = scatter, scatter_
    scatter_add, scatter_add_ = scatter_add, scatter_add_
    scatter_nd = scatter_nd
    scatter_nd_add = scatter_nd_add
