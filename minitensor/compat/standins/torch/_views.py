"""Tensors that share memory, as torch keeps them: a view holds on to its base, and follows writes to it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from minitensor.core.basics import Shape, pass_through
from minitensor.core.graph import Node, attach, edge_to
from minitensor.core.op import define_op
from minitensor.core.rounding import Array
from minitensor.core.tensor import Memory
from minitensor.ops.arguments import constant
from minitensor.ops.indexing import TENSOR, along, scatter_sum, take
from minitensor.ops.layout import moveaxis
from minitensor.ops.typing import Tensor


@define_op("expand_v2:broadcast", moves=True)
def broadcast(x: Array, *, shape: Shape) -> Array:
    view = np.broadcast_to(x, shape)
    view.flags.writeable = x.flags.writeable  # NumPy locks it
    return view


broadcast.derivative("x", one_step=True)(pass_through)


@define_op("tensor_unfold:unfold", moves=True)
def windows(x: Array, *, axis: int, size: int, step: int) -> Array:
    every = sliding_window_view(x, size, axis, writeable=x.flags.writeable)
    return every[along(axis, slice(None, None, step))]


@windows.derivative("x", one_step=True)
def _windows_dx(grad: Tensor, x_shape: Shape, axis: int, size: int, step: int) -> Tensor:
    index = grad._like(np.arange(0, x_shape[axis] - size + 1, step)[:, None] + np.arange(size))
    return scatter_sum(moveaxis(grad, -1, axis + 1), index, pattern=along(axis, TENSOR), shape=x_shape)


@define_op("as_strided", moves=True)
def restrided(x: Array, *, shape: Shape, steps: Shape, start: int, own_steps: Shape) -> Array:
    """Steps count elements. `start` counts from the first element of `x`, whose steps are `own_steps`."""
    line = as_strided(x, (span(x.shape, own_steps),), (x.itemsize,))
    return as_strided(line[start:], shape, [step * x.itemsize for step in steps])


def span(shape: Shape, steps: Shape) -> int:
    """How many elements of memory there are from a tensor's first to its last."""
    return 0 if 0 in shape else 1 + sum((n - 1) * step for n, step in zip(shape, steps, strict=True))


def _offsets(shape: Shape, steps: Shape) -> Array:
    return np.asarray(sum(i * step for i, step in zip(np.indices(shape, sparse=True), steps, strict=True)))


@restrided.derivative("x")
def _restrided_dx(grad: Tensor, x_shape: Shape, steps: Shape, start: int, own_steps: Shape) -> Tensor:
    read, own = np.asarray(start + _offsets(grad._array.shape, steps)), _offsets(x_shape, own_steps)
    line = scatter_sum(grad, grad._like(read), pattern=(TENSOR,), shape=(span(x_shape, own_steps),))
    sharers = np.bincount(own.ravel())[own]  # more than 1 after `expand`
    return take(line, grad._like(own), pattern=(TENSOR,)) / constant(sharers, grad)


def check_no_overlap(x: Tensor) -> None:
    """Raise if several elements of `x` are one in memory, as after `expand`."""
    array = x._array
    if (
        0 in array.strides
        and any(n > 1 and not step for n, step in zip(array.shape, array.strides, strict=True))
        and array.size
    ):
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a single memory "
            "location. Please clone() the tensor before performing the operation."
        )


def base_of(x: Tensor) -> Any:
    """The tensor that `x` is a view of, if that still has the same memory."""
    base = x._view and x._view[0]()
    return base if base is not None and np.may_share_memory(base._array, x._array) else None


def places_in(base: Tensor, view: Tensor) -> tuple[Tensor, ...]:
    """For each axis of `base`, where along it each element of `view` lies."""

    def offsets(array: Array) -> Array:
        return np.asarray(array.ctypes.data - base._array.ctypes.data + _offsets(array.shape, array.strides))

    if base._array.flags.c_contiguous:
        found = offsets(view._array) // base._array.itemsize
    else:
        known = offsets(base._array).ravel()
        order = np.argsort(known, stable=True)
        found = order[np.searchsorted(known, offsets(view._array), sorter=order)]
    return (
        tuple(view._like(np.asarray(i)) for i in np.unravel_index(found, base._array.shape))
        if base.ndim
        else ()
    )


class _PartOfBase(Node):
    def __init__(self, view: Tensor, base: Tensor, edge: Node) -> None:
        super().__init__(view)
        self.edges, self._places, self._whole = (edge,), places_in(base, view), base._array.shape

    def backward(self, grad: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        pattern = (TENSOR,) * len(self._places)
        return (scatter_sum(grad, *self._places, pattern=pattern, shape=self._whole) if pattern else grad,)


def follow_base(view: Tensor) -> Node | None:
    """After a recorded write to its memory, a view's history is that it is a part of its base."""
    if (base := base_of(view)) is None or view._view is None or (edge := edge_to(base)) is None:
        return None
    view._view = view._view[0], view._memory.rewrites
    return attach(view, _PartOfBase(view, base, edge))._node


def owner_of(array: Array) -> Array:
    """The array that holds all of the memory that `array` is a view of."""
    owner, link = array, array.base
    while link is not None:  # a base need not be an array
        owner, link = link if isinstance(link, np.ndarray) else owner, getattr(link, "base", None)
    return owner


def copy_sharing(array: Array, memo: dict[Any, Any]) -> tuple[Array, Memory]:
    """A copy, which shares memory with other copies in the same `deepcopy` as the originals do."""
    owner = owner_of(array)
    if not (array.size and owner.flags.forc):
        return array.copy(), Memory()
    if (key := ("memory", id(owner))) not in memo:
        memo[key] = owner.ravel("K").copy(), Memory(), owner  # the last keeps its id taken
    buffer, memory, _ = memo[key]
    offset = array.ctypes.data - owner.ctypes.data
    return np.ndarray(array.shape, array.dtype, buffer.view(np.uint8), offset, array.strides), memory
