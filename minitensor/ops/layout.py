"""Seeing the same elements in another shape or order. Where NumPy can, the result is a view."""

import math
from typing import Any

import numpy as np

from minitensor._errors import UpstreamWarning, warn
from minitensor.core import basics
from minitensor.core.basics import Shape
from minitensor.core.formats import DTypeLike, Format, as_format
from minitensor.core.op import define_op
from minitensor.core.rounding import Array
from minitensor.ops.typing import Tensor

from .arguments import Ints, api, axis_of, integers, spread_api
from .in_place import reshaping_form

__all__ = [
    "cast", "cast_", "clone", "flatten", "flatten_", "is_complex", "is_empty", "is_floating_point",
    "is_integer", "matrix_transpose", "moveaxis", "numel", "permute", "rank", "ravel", "reshape", "reshape_",
    "shape", "squeeze", "squeeze_", "swapaxes", "swapdims", "t", "t_", "transpose", "transpose_", "unflatten",
    "unsqueeze", "unsqueeze_", "view", "view_as",
]  # fmt: skip


@api()
def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    """`x` rounded to `dtype`; `x` itself if it has that dtype."""
    return basics.as_type(x, as_format(dtype))


@api()
def clone(x: Tensor, name: str | None = None) -> Tensor:
    """A copy, through which gradients flow."""
    return basics.clone(x)


@define_op("shape", moves=True, autocast=False)
def _shape(x: Array) -> Array:
    return np.array(x.shape, np.int64)


@api()
def shape(input: Tensor) -> Tensor:
    """The shape, as an int64 tensor."""
    return _shape(input)


@define_op("size:numel", moves=True, autocast=False)
def _numel(x: Array) -> Array:
    return np.array(x.size, np.int64)


@api()
def numel(x: Tensor, name: str | None = None) -> Tensor:
    """The number of elements, as an int64 tensor."""
    return _numel(x)


@api()
def rank(input: Tensor) -> Tensor:
    """The number of axes, as an int32 tensor."""
    return input._like(np.array(input.ndim, np.int32))


@api()
def is_empty(x: Tensor, name: str | None = None) -> Tensor:
    """Whether there are no elements, as a bool tensor."""
    return _numel(x) == 0


@define_op("reshape", moves=True)
def _reshape(x: Array, *, shape: Shape) -> Array:
    return x.reshape(shape)


@_reshape.derivative("x", one_step=True)
def _reshape_dx(grad: Tensor, x_shape: Shape) -> Tensor:
    return _reshape(grad, shape=x_shape)


with_shape = _reshape  # the op itself, for the engine's own use
_flatten, _squeeze, _unsqueeze = map(with_shape.named, ("flatten_contiguous_range", "squeeze2", "unsqueeze2"))


@spread_api("shape")
def reshape(x: Tensor, shape: Ints, name: str | None = None) -> Tensor:
    """`x` in another shape. One length may be -1, to be worked out, and 0 copies the length from `x`."""
    sizes, old = integers(shape), x._array.shape
    if min(sizes, default=0) < -1:
        raise ValueError(f"a length must be -1 or more, got {list(sizes)}")
    if 0 in sizes and (x._array.size or -1 in sizes):
        sizes = tuple(old[i] if size == 0 and i < len(old) else size for i, size in enumerate(sizes))
        if -1 in sizes and 0 in sizes:  # any length would fit, so Paddle goes by the axes that are not empty
            missing = math.prod(filter(None, old)) // -math.prod(filter(None, sizes))
            sizes = tuple(missing if size == -1 else size for size in sizes)
    return with_shape(x, shape=sizes)


@define_op("view_dtype:bits_as", moves=True, autocast=False)
def _bits_as(x: Array, *, dtype: Format) -> Array:
    return x.view(dtype.storage)


@spread_api("shape_or_dtype", size="shape_or_dtype", dtype="shape_or_dtype")
def view(x: Tensor, shape_or_dtype: Any, name: str | None = None) -> Tensor:
    """`reshape` or, given a dtype, the same bits read as that dtype, outside the graph."""
    if isinstance(shape_or_dtype, DTypeLike):
        dtype = as_format(shape_or_dtype)
        return x if dtype is x._format else _bits_as(x, dtype=dtype)
    result = reshape(x, shape_or_dtype)
    if x._array.size and not (x._array.flags.owndata or np.may_share_memory(x._array, result._array)):
        warn("view: these strides need a copy, which Paddle refuses to make; use reshape", UpstreamWarning)
    return result


@api()
def view_as(x: Tensor, other: Tensor, name: str | None = None) -> Tensor:
    """`view` in the shape of `other`."""
    return view(x, other._array.shape)


@api(start_dim="start_axis", end_dim="stop_axis")
def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1, name: str | None = None) -> Tensor:
    """`x` with the axes from `start_axis` to `stop_axis` joined into one."""
    old, start, stop = x._array.shape, axis_of(start_axis, x.ndim), axis_of(stop_axis, x.ndim) + 1
    if start >= stop:
        raise ValueError(f"start_axis ({start_axis}) must not come after stop_axis ({stop_axis})")
    return _flatten(x, shape=(*old[:start], math.prod(old[start:stop]), *old[stop:]))


@api()
def ravel(input: Tensor) -> Tensor:
    """`input` as a vector."""
    return flatten(input)


@api(sizes="shape")
def unflatten(x: Tensor, axis: int, shape: Ints, name: str | None = None) -> Tensor:
    """`x` with one axis split into several. One of their lengths may be -1."""
    old, axis = x._array.shape, axis_of(axis, x.ndim)
    return reshape(x, (*old[:axis], *integers(shape), *old[axis + 1 :]))


@api()
def squeeze(x: Tensor, axis: Ints | None = None, name: str | None = None) -> Tensor:
    """`x` without those of the given axes, by default all, whose length is 1."""
    axes = [axis_of(each, x.ndim) for each in integers(() if axis is None else axis)] or range(x.ndim)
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


@define_op("transpose2:transpose", moves=True)
def _transpose(x: Array, *, order: tuple[int, ...]) -> Array:
    return x.transpose(order)


@_transpose.derivative("x", one_step=True)
def _transpose_dx(grad: Tensor, order: tuple[int, ...]) -> Tensor:
    return _transpose(grad, order=tuple(map(order.index, range(len(order)))))


@api(dim0="perm", dim1="name", axis0="perm", axis1="name")
def transpose(x: Tensor, perm: Ints, name: Any = None) -> Tensor:
    """`x` with its axes in the order `perm`. `transpose(x, i, j)` swaps two axes."""
    if isinstance(name, int | np.integer):
        a, b = axis_of(perm, x.ndim), axis_of(name, x.ndim)
        perm = [{a: b, b: a}.get(i, i) for i in range(x.ndim)]
    order = tuple(axis_of(axis, x.ndim) for axis in integers(perm))
    if sorted(order) != list(range(x.ndim)):
        raise ValueError(f"perm must name each of the {x.ndim} axes once, got {perm}")
    return _transpose(x, order=order)


swapaxes = swapdims = transpose


@api()
def matrix_transpose(x: Tensor, name: str | None = None) -> Tensor:
    """`x` with its last two axes swapped."""
    return transpose(x, -1, -2)


@spread_api("dims")
def permute(input: Tensor, dims: Ints) -> Tensor:
    """`input` with its axes in the order `dims`."""
    return transpose(input, integers(dims))


@api()
def moveaxis(x: Tensor, source: Ints, destination: Ints, name: str | None = None) -> Tensor:
    """`x` with some axes moved to new places, and the rest in their old order."""
    moved, places = ([axis_of(axis, x.ndim) for axis in integers(each)] for each in (source, destination))
    probe = np.empty(range(x.ndim))  # holds nothing, and each axis has its own number as its length
    return _transpose(x, order=np.moveaxis(probe, moved, places).shape)


@api()
def t(input: Tensor, name: str | None = None) -> Tensor:
    """The transpose of a matrix. A vector or a scalar is its own."""
    if input.ndim > 2:
        raise ValueError(f"expected at most 2 axes, got shape {list(input.shape)}; use transpose")
    return _transpose(input, order=(1, 0)) if input.ndim == 2 else input


@api()
def is_floating_point(x: Tensor) -> bool:
    """Whether the dtype of `x` is a float. As in Paddle, float8 does not count."""
    return x._format.is_float and not x._format.is_float8


@api()
def is_integer(x: Tensor) -> bool:
    """Whether the dtype of `x` is an integer."""
    return x._format.is_integer


@api()
def is_complex(x: Tensor) -> bool:
    """Whether the dtype of `x` is complex, which none of minitensor's is."""
    return x._array.dtype.kind == "c"


cast_ = reshaping_form(cast)
flatten_ = reshaping_form(flatten)
reshape_ = reshaping_form(reshape)
squeeze_ = reshaping_form(squeeze)
t_ = reshaping_form(t)
transpose_ = reshaping_form(transpose)
unsqueeze_ = reshaping_form(unsqueeze)


class LayoutMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    cast, cast_ = cast, cast_
    clone = clone
    flatten, flatten_ = flatten, flatten_
    is_complex = is_complex
    is_empty = is_empty
    is_floating_point = is_floating_point
    is_integer = is_integer
    matrix_transpose = matrix_transpose
    moveaxis = moveaxis
    numel = numel
    permute = permute
    rank = rank
    ravel = ravel
    reshape, reshape_ = reshape, reshape_
    squeeze, squeeze_ = squeeze, squeeze_
    swapaxes = swapaxes
    swapdims = swapdims
    t, t_ = t, t_
    transpose, transpose_ = transpose, transpose_
    unflatten = unflatten
    unsqueeze, unsqueeze_ = unsqueeze, unsqueeze_
    view = view
    view_as = view_as
