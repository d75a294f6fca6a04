"""Reading and writing by index: `x[...]`, and the ops that every gather and scatter is built from.

An index is split in two. Its tensors are inputs of the op, and the rest is an attribute, the
pattern, which has a mark in the place of each tensor.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor.core.basics import Shape, clone, pass_through
from minitensor.core.formats import bool_
from minitensor.core.mutation import adopt_history, check_writable
from minitensor.core.observers import notify
from minitensor.core.op import define_op
from minitensor.core.rounding import Array
from minitensor.core.summation import add_at
from minitensor.ops.typing import Tensor

from .arguments import constant
from .layout import with_shape
from .selection import select

Pattern = tuple[Any, ...]

TENSOR = "tensor"  # the next index tensor goes here
EACH = "each"  # 0, 1, 2, ... along this axis of the index tensor


def along(axis: int, item: Any) -> Pattern:
    """The pattern that applies `item` to one axis."""
    return (*[slice(None)] * axis, item, ...)


def _fill(pattern: Pattern, indices: Sequence[Array]) -> Pattern:
    """The NumPy index that a pattern stands for."""
    tensors = iter(indices)
    grid = np.indices(indices[0].shape, sparse=True) if EACH in pattern else ()
    return tuple(
        next(tensors) if it == TENSOR else grid[i] if it == EACH else it for i, it in enumerate(pattern)
    )


@define_op("slice:view_of", moves=True)
def view_of(x: Array, *, pattern: Pattern) -> Array:
    return x[pattern]


@define_op("slice:copy_of", moves=True)
def copy_of(x: Array, *, pattern: Pattern) -> Array:
    return x[pattern].copy()


@define_op("slice_grad:among_zeros", moves=True)
def _among_zeros(x: Array, *, pattern: Pattern, shape: Shape) -> Array:
    whole = np.zeros(shape, x.dtype)
    whole[pattern] = x
    return whole


@view_of.derivative("x", one_step=True)
@copy_of.derivative("x", one_step=True)
def _view_of_dx(grad: Tensor, pattern: Pattern, x_shape: Shape) -> Tensor:
    return _among_zeros(grad, pattern=pattern, shape=x_shape)


@_among_zeros.derivative("x", one_step=True)
def _among_zeros_dx(grad: Tensor, pattern: Pattern) -> Tensor:
    return view_of(grad, pattern=pattern)


@define_op("index_elementwise_get:take", moves=True)
def take(x: Array, *indices: Array, pattern: Pattern) -> Array:
    copied = any(index.ndim for index in indices)  # by NumPy, as it gathers
    return np.array(x[_fill(pattern, indices)], order="C", copy=None if copied else True)


@define_op("index_put:scatter_sum")
def scatter_sum(x: Array, *indices: Array, pattern: Pattern, shape: Shape) -> Array:
    """The reverse of `take`: zeros, plus each element of `x` at its index."""
    whole = np.zeros(shape, x.dtype)
    add_at(whole, _fill(pattern, indices), x)
    return whole


@define_op("index_elementwise_get:getitem", moves=True)
def _getitem(x: Array, *indices: Array, pattern: Pattern) -> Array:
    """As `take`, except that a 0-d index counts as an integer, and so gives a view."""
    if any(index.ndim or index.dtype == bool for index in indices):
        return take.rule(x, *indices, pattern=pattern)
    return x[_fill(pattern, [index.item() for index in indices])]


@take.derivative("x", one_step=True)
@_getitem.derivative("x", one_step=True)
def _take_dx(grad: Tensor, indices: Sequence[Tensor], pattern: Pattern, x_shape: Shape) -> Tensor:
    return scatter_sum(grad, *indices, pattern=pattern, shape=x_shape)


@define_op("index_add:add_into")
def add_into(x: Array, value: Array, *indices: Array, pattern: Pattern) -> Array:
    """A copy of `x`, plus each element of `value` at its index."""
    whole = x.copy()
    add_at(whole, _fill(pattern, indices), value)
    return whole


add_into.derivative("x", one_step=True)(pass_through)


@scatter_sum.derivative("x", one_step=True)
@add_into.derivative("value", one_step=True)
def _scatter_sum_dx(grad: Tensor, indices: Sequence[Tensor], pattern: Pattern) -> Tensor:
    return take(grad, *indices, pattern=pattern)


@define_op("set_value:write", moves=True, autocast=False)
def _write(x: Array, value: Array, *indices: Array, pattern: Pattern) -> Array:
    x[_fill(pattern, indices)] = value
    return x


@define_op("index_put:put", moves=True)
def put(x: Array, value: Array, *indices: Array, pattern: Pattern) -> Array:
    return _write.rule(x.copy(), value, *indices, pattern=pattern)


@put.derivative("x", one_step=True)
@_write.derivative("x", one_step=True)
def _put_dx(grad: Tensor, indices: Sequence[Tensor], pattern: Pattern) -> Tensor:
    return put(grad, constant(0, grad), *indices, pattern=pattern)


@define_op("index_put_grad:lasting", moves=True)
def _lasting(*indices: Array, pattern: Pattern, shape: Shape) -> Array:
    """Which writes last, because no later one goes to the same place."""
    writer, index = np.zeros(shape, np.int64), _fill(pattern, indices)
    written = writer[index]
    writer[index] = turns = np.arange(written.size).reshape(written.shape)
    return writer[index] == turns


@put.derivative("value", one_step=True)
@_write.derivative("value", one_step=True)
def _put_dvalue(grad: Tensor, indices: Sequence[Tensor], pattern: Pattern, value_shape: Shape) -> Tensor:
    taken = take(grad, *indices, pattern=pattern)
    if any(index.ndim and index._format is not bool_ for index in indices):
        taken = select(_lasting(*indices, pattern=pattern, shape=grad._array.shape), taken, 0)
    spare = len(value_shape) - taken.ndim  # NumPy lets a value have leading axes of length 1
    return with_shape(taken, shape=(1,) * spare + taken._array.shape) if spare > 0 else taken


def _split(x: Tensor, index: Any) -> tuple[Pattern, list[Tensor]]:
    """The pattern and the tensors of whatever a user may put between square brackets."""
    pattern: list[Any] = []
    tensors = []
    for item in index if isinstance(index, tuple) else (index,):
        if isinstance(item, list | tuple | range | np.ndarray | bool | np.bool_):
            array = np.array(item)
            is_integer = array.dtype.kind in "iu" or (not array.size and array.dtype != bool)  # as is []
            item = x._like(array.astype(np.int64) if is_integer else array)
        if isinstance(item, Tensor):
            tensors.append(item)
            pattern.append(TENSOR)
        elif isinstance(item, slice):
            ends = item.start, item.stop, item.step
            pattern.append(slice(*(end if end is None else operator.index(end) for end in ends)))
        elif item is None or item is ...:
            pattern.append(item)
        elif hasattr(item, "__index__"):
            pattern.append(operator.index(item))
        else:
            raise IndexError(
                f"an index is made of integers, slices, None, ..., lists and tensors, got {item!r}"
            )
    if any(t._array.dtype.kind not in "biu" for t in tensors):
        raise IndexError("a list or tensor used as an index must hold integers or bools")
    return (*pattern, ...) if ... not in pattern else tuple(pattern), tensors  # so that NumPy gives no scalar


_getitem_view = view_of.named(view_of.name, label="getitem")
_setitem = _write.named(_write.name, label="setitem")


def getitem(x: Any, index: Any) -> Tensor:
    """`x[index]`, by NumPy's rules: a view, unless the index has a list or a tensor."""
    pattern, tensors = _split(x, index)
    return _getitem(x, *tensors, pattern=pattern) if tensors else _getitem_view(x, pattern=pattern)


def setitem(x: Any, index: Any, value: Any) -> None:
    """`x[index] = value`. It is differentiable, and `x` keeps its dtype."""
    pattern, tensors = _split(x, index)
    assign(x, constant(value, x), *tensors, pattern=pattern)


def assign(x: Tensor, value: Tensor, *indices: Tensor, pattern: Pattern) -> Tensor:
    """`setitem` with the index split. Return `x`."""
    recorded = check_writable("setitem", x, value)
    tensors = [clone(t) if t._memory is x._memory else t for t in indices]
    notify("on_write", x, None)
    result = _setitem(x, value, *tensors, pattern=pattern)
    x._memory.version += 1
    if recorded:
        adopt_history(x, result)
    return x
