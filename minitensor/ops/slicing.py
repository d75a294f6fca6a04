"""Ranges and diagonals of a tensor."""

import builtins
import operator

import numpy as np

from minitensor.core.basics import Shape, clone
from minitensor.core.formats import bool_
from minitensor.core.op import define_op
from minitensor.core.rounding import Array
from minitensor.core.tensor import Number
from minitensor.ops.typing import Tensor

from .arguments import Ints, api, axis_of, constant, integers
from .indexing import along, view_of
from .joining import concat
from .layout import flatten, moveaxis
from .reduction import sum_op
from .selection import select

__all__ = ["diag", "diag_embed", "diagonal", "diff", "narrow", "slice", "strided_slice", "trace"]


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


@api()
def narrow(input: Tensor, dim: int, start: int | Tensor, length: int) -> Tensor:
    """A view of `length` slices along an axis, from `start` on."""
    axis, start, length = axis_of(dim, input.ndim), operator.index(start), operator.index(length)
    size = input.shape[axis] if input.ndim else 0
    first = start + size if start < 0 else start
    if first < 0 or not 0 <= length <= size - first:
        raise ValueError(f"axis {dim} has length {size}, so it has no {length} slices from {start} on")
    return view_of(input, pattern=along(axis, builtins.slice(first, first + length)))


@api(out=True)
def diff(
    x: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The differences between neighbours along an axis, taken `n` times."""
    if n < 1:
        raise ValueError(f"n must be at least 1, got {n}")
    if prepend is not None or append is not None:
        x = concat([each for each in (prepend, x, append) if each is not None], axis)
    axis = axis_of(axis, x.ndim)
    for _ in range(n):
        later, earlier = x[along(axis, builtins.slice(1, None))], x[along(axis, builtins.slice(-1))]
        x = later ^ earlier if x._format is bool_ else later - earlier
    return x


@define_op("diagonal", moves=True)
def _diagonal(x: Array, *, offset: int) -> Array:
    view = x.diagonal(offset, -2, -1)
    view.flags.writeable = x.flags.writeable  # NumPy locks it
    return view


@define_op("diag_embed:on_diagonal", moves=True)
def _on_diagonal(x: Array, *, offset: int, shape: Shape) -> Array:
    whole = np.zeros(shape, x.dtype)
    _diagonal.rule(whole, offset=offset)[...] = x
    return whole


@_diagonal.derivative("x", one_step=True)
def _diagonal_dx(grad: Tensor, offset: int, x_shape: Shape) -> Tensor:
    return _on_diagonal(grad, offset=offset, shape=x_shape)


@_on_diagonal.derivative("x", one_step=True)
def _on_diagonal_dx(grad: Tensor, offset: int) -> Tensor:
    return _diagonal(grad, offset=offset)


@api(dim1="axis1", dim2="axis2")
def diagonal(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None) -> Tensor:
    """A view of a diagonal of two axes, as the last axis."""
    return _diagonal(moveaxis(x, [axis1, axis2], [-2, -1]), offset=operator.index(offset))


@api()
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """The reverse of `diagonal`: zeros, with the last axis of `input` on a diagonal of two axes."""
    *batch, length = input._array.shape or (1,)
    size = length + abs(offset := operator.index(offset))
    return moveaxis(_on_diagonal(input, offset=offset, shape=(*batch, size, size)), [-2, -1], [dim1, dim2])


@api()
def diag(x: Tensor, offset: int = 0, padding_value: Number = 0, name: str | None = None) -> Tensor:
    """The diagonal of a matrix, or the matrix that has a vector as its diagonal."""
    if x.ndim > 2:
        raise ValueError(f"expected a vector or a matrix, got shape {list(x.shape)}")
    if x.ndim == 2:
        return clone(diagonal(x, offset))
    matrix = diag_embed(flatten(x), offset)
    if not padding_value:
        return matrix
    return select(constant(np.eye(len(matrix), k=offset), x, bool_), matrix, padding_value)


_trace = sum_op.named("trace")


@api()
def trace(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None) -> Tensor:
    """The sum along a diagonal."""
    dtype = None if x._format.is_float else x._format
    return _trace(diagonal(x, offset, axis1, axis2), axes=(x.ndim - 2,), keepdim=False, dtype=dtype)


class SlicingMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    diag = diag
    diag_embed = diag_embed
    diagonal = diagonal
    diff = diff
    narrow = narrow
    slice = slice
    strided_slice = strided_slice
    trace = trace
