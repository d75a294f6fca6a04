"""Reshaping, joining and taking apart."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor import ops
from minitensor.core.basics import as_type
from minitensor.ops.arguments import axis_of, integers, tensor_list
from minitensor.ops.indexing import along, view_of
from minitensor.ops.joining import grids
from minitensor.ops.layout import with_shape
from minitensor.ops.parts import parts
from minitensor.ops.repetition import expanded_shape

from ._calls import Namespace, sizes
from ._dtypes import AnyDType, DType, promote
from ._tensor import Size, Tensor
from ._views import broadcast, restrided, span, windows

functions = Namespace()


@functions
def reshape(input: Tensor, *lengths: Any, shape: Any = None) -> Tensor:
    """The tensor in another shape, as a view if it can be one. One length may be -1, to be worked out."""
    wanted = sizes(lengths, shape)
    try:
        if min(wanted, default=0) >= -1:
            return with_shape(input, shape=wanted)
    except RuntimeError:
        pass
    raise RuntimeError(f"shape '{list(wanted)}' is invalid for input of size {input.numel()}")


@functions.method_only
def view(input: Tensor, *shape: Any, size: Any = None, dtype: DType | None = None) -> Tensor:
    """`reshape`, refusing to copy. Given a dtype, the same bits read as that dtype, outside the graph."""
    if dtype is not None or (shape and isinstance(shape[0], AnyDType)):
        return ops.view(input, dtype or shape[0])
    result, array = reshape(input, shape=sizes(shape, size)), input._array
    # An op's own result may be laid out otherwise than torch's would be, so only views are held to this.
    # On an NPU it would have been contiguous, so nor are the views of one that is not so here.
    own = array.flags.owndata or (
        input.is_npu and isinstance(array.base, np.ndarray) and not array.base.flags.c_contiguous
    )
    if array.size and not (own or np.may_share_memory(array, result._array)):
        raise RuntimeError(
            "view size is not compatible with input tensor's size and stride. Use .reshape(...) instead."
        )
    return result


@functions.method_only
def view_as(input: Tensor, other: Tensor) -> Tensor:
    """`view` in the shape of `other`."""
    return view(input, other.shape)


@functions.method_only
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """`reshape` to the shape of `other`."""
    return reshape(input, other.shape)


@functions
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """The tensor with the axes from `start_dim` to `end_dim` joined into one."""
    return ops.flatten(input, start_dim, end_dim)


@functions
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """The tensor with one axis split into several."""
    return ops.unflatten(input, dim, sizes)


@functions
def squeeze(input: Tensor, *dims: Any, dim: Any = None) -> Tensor:
    """A view without those of the given axes, by default all, whose length is 1."""
    return ops.squeeze(input, sizes(dims, dim))


@functions
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """A view with an axis of length 1 inserted."""
    return ops.unsqueeze(input, operator.index(dim))


@functions
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with two axes swapped."""
    return ops.transpose(input, dim0, operator.index(dim1))


@functions
def permute(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    """A view with the axes in another order."""
    return ops.transpose(input, sizes(order, dims))


@functions
def movedim(input: Tensor, source: Any, destination: Any) -> Tensor:
    """A view with some axes moved to new places."""
    return ops.moveaxis(input, source, destination)


@functions
def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. A vector or a scalar is its own."""
    return ops.t(input)


@functions
def clone(input: Tensor, *, memory_format: Any = None) -> Tensor:
    """A copy, through which gradients flow. `memory_format` has no effect."""
    return ops.clone(input)


functions.alias(ravel="flatten", swapaxes="transpose", swapdims="transpose", moveaxis="movedim")

# ---- Repeating and reordering


@functions.method_only
def expand(input: Tensor, *shape: Any, size: Any = None) -> Tensor:
    """A view broadcast to a shape, in which -1 keeps a length."""
    return broadcast_to(input, sizes(shape, size))


@functions.method_only
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """`expand` to the shape of `other`."""
    return broadcast_to(input, other.shape)


@functions
def broadcast_to(input: Tensor, size: Any, *more: int) -> Tensor:
    """The same as `expand`."""
    return broadcast(input, shape=expanded_shape(input, sizes((size, *more))))


@functions.not_a_method
def broadcast_tensors(*tensors: Tensor) -> tuple[Any, ...]:
    """Views of the tensors, all broadcast to one shape."""
    shape = np.broadcast_shapes(*(x.shape for x in tensor_list("tensors", tensors)))
    return tuple(broadcast(x, shape=shape) for x in tensors)


@functions.not_a_method
def broadcast_shapes(*shapes: Any) -> Size:
    """The shape that several broadcast to."""
    return Size(np.broadcast_shapes(*shapes))


@functions
def tile(input: Tensor, *repeats: Any, dims: Any = None) -> Tensor:
    """The tensor repeated along each of its last axes."""
    return ops.tile(input, sizes(repeats, dims))


@functions.method_only
def repeat(input: Tensor, *counts: Any, repeats: Any = None) -> Tensor:
    """`tile`, with a count for every axis."""
    if len(counts := sizes(counts, repeats)) < input.ndim:
        raise RuntimeError(f"repeat: a tensor of {input.ndim} axes needs as many counts, got {list(counts)}")
    return ops.tile(input, counts)


@functions
def repeat_interleave(
    input: Tensor, repeats: Any, dim: int | None = None, *, output_size: Any = None
) -> Tensor:
    """Each slice along an axis, or each element, repeated in place."""
    return ops.repeat_interleave(input, repeats, dim, output_size=output_size)


@functions
def flip(input: Tensor, *axes: Any, dims: Any = None) -> Tensor:
    """A copy, reversed along the given axes."""
    return ops.flip(input, sizes(axes, dims))


@functions
def roll(input: Tensor, shifts: Any, dims: Any = None) -> Tensor:
    """A copy, shifted round along the given axes or, with none, as if it were flat."""
    return ops.roll(input, shifts, dims)


@functions
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy, turned `k` times by a right angle from the first of two axes towards the second."""
    return ops.rot90(input, k, dims)


@functions.not_a_method
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Any, ...]:
    """For each of n vectors, a grid of n axes along one of which it runs. "xy" swaps the first two."""
    return tuple(grids(tensors, indexing, broadcast))


# ---- Joining


def _of_one_dtype(tensors: Any) -> list[Any]:
    tensors = tensor_list("tensors", tensors)
    dtype = functools.reduce(promote, {x._format for x in tensors})
    return [as_type(x, dtype) for x in tensors]


@functions.not_a_method
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Tensors joined along an axis that they have."""
    return ops.concat(_of_one_dtype(tensors), dim)


@functions.not_a_method
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    return ops.stack(_of_one_dtype(tensors), dim)


@functions.not_a_method
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Tensors joined along their second axis, or vectors end to end."""
    return ops.hstack(_of_one_dtype(tensors))


@functions.not_a_method
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Tensors joined along their first axis. A vector counts as a row."""
    return ops.vstack(_of_one_dtype(tensors))


@functions.not_a_method
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Tensors joined along their second axis. A vector counts as a column."""
    return ops.hstack([x if x.ndim > 1 else with_shape(x, shape=(-1, 1)) for x in _of_one_dtype(tensors)])


functions.alias(concat="cat", concatenate="cat", row_stack="vstack")

# ---- Taking apart, into views


def _cut(x: Tensor, dim: int, cuts: Sequence[int]) -> tuple[Tensor, ...]:
    axis, ends = axis_of(dim, x.ndim), (0, *cuts, x.size(dim))
    return tuple(parts(view_of, x, axis, itertools.starmap(slice, itertools.pairwise(ends))))


@functions
def split(input: Tensor, split_size: Any = None, dim: int = 0, *, split_size_or_sections: Any = None) -> Any:
    """Parts of one length, of which the last may be shorter, or of the listed lengths."""
    wanted, length = split_size_or_sections if split_size is None else split_size, input.size(dim)
    lengths = integers(wanted)
    if not isinstance(wanted, Sequence):
        if lengths[0] < bool(length):
            raise RuntimeError(f"split: split_size must be positive, got {wanted}")
        return _cut(input, dim, range(lengths[0], length, lengths[0] or 1))
    if sum(lengths) != length or min(lengths) < 0:
        raise RuntimeError(f"split: the sizes {list(lengths)} do not add up to the length, {length}")
    return _cut(input, dim, list(itertools.accumulate(lengths[:-1])))


@functions
def chunk(input: Tensor, chunks: int, dim: int = 0) -> Any:
    """At most `chunks` parts of one length, of which the last may be shorter."""
    if chunks < 1:
        raise RuntimeError(f"chunk expects `chunks` to be greater than 0, got: {chunks}")
    return split(input, -(-input.size(dim) // chunks) or [0] * chunks, dim)


@functions
def tensor_split(input: Tensor, indices_or_sections: Any, dim: int = 0) -> Any:
    """A number of nearly equal parts, or the parts between the given indices."""
    pieces = np.array_split(np.arange(input.size(dim)), np.asarray(indices_or_sections))
    return _cut(input, dim, list(itertools.accumulate(map(len, pieces[:-1]))))


@functions
def unbind(input: Tensor, dim: int = 0) -> Any:
    """Every slice along an axis, without that axis."""
    return tuple(ops.unbind(input, dim))


@functions
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A view of `length` slices along an axis, from `start` on."""
    return ops.narrow(input, dim, start, length)


@functions
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """A view of one slice along an axis, without that axis."""
    return view_of(input, pattern=along(axis_of(dim, input.ndim), operator.index(index)))


@functions.method_only
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of windows of `size` along an axis, `step` apart, on a new last axis."""
    axis, length = axis_of(dimension, input.ndim), input.size(dimension)
    if size > length or step < 1:
        raise RuntimeError(f"unfold: windows of {size} at steps of {step} do not fit a length of {length}")
    return windows(input, axis=axis, size=size, step=step)


@functions
def as_strided(input: Tensor, size: Any, stride: Any, storage_offset: int | None = None) -> Tensor:
    """A view with these lengths and strides. It must lie between the first and last element of `input`."""
    shape, steps, own = integers(size), integers(stride), input.stride()
    start = 0 if storage_offset is None else operator.index(storage_offset) - input.storage_offset()
    if len(shape) != len(steps) or min((*shape, *steps, *own), default=0) < 0:
        raise RuntimeError(
            f"as_strided: expected a stride for each size, none negative; got {size}, {stride}"
        )
    if start < 0 or start + span(shape, steps) > span(input.shape, own):
        raise RuntimeError(
            f"as_strided: sizes {shape} and strides {steps} from element {start} are out of bounds for a "
            f"tensor that spans {span(input.shape, own)} elements; call it on the tensor that holds them all"
        )
    return restrided(input, shape=shape, steps=steps, start=start, own_steps=own)
