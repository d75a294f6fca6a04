"""Finding elements by their rank. NaN counts as the largest value."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from minitensor._errors import one_of
from minitensor.core.basics import as_type
from minitensor.core.formats import DTypeLike, Format, float32, float64
from minitensor.core.op import define_op
from minitensor.core.rounding import Array
from minitensor.ops.typing import Tensor

from .arguments import api, axes_of, axis_of, index_dtype
from .indexing import EACH, TENSOR, along, take
from .layout import flatten, squeeze, with_shape

__all__ = ["argmax", "argmin", "argsort", "kthvalue", "median", "sort", "topk"]


class Ranked(NamedTuple):
    """Elements picked along an axis, and where they were."""

    values: Tensor
    indices: Tensor


@define_op("arg_max:argmax")
def _argmax(x: Array, *, axis: int | None, keepdim: bool, dtype: Format) -> Array:
    return np.argmax(x, axis, keepdims=keepdim)


@define_op("arg_min:argmin")
def _argmin(x: Array, *, axis: int | None, keepdim: bool, dtype: Format) -> Array:
    return np.argmin(x, axis, keepdims=keepdim)


@api()
def argmax(
    x: Tensor,
    axis: int | None = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Tensor:
    """The index of the first largest element along an axis or, with none, in the flattened tensor."""
    return _argmax(
        x, axis=axis if axis is None else axis_of(axis, x.ndim), keepdim=keepdim, dtype=index_dtype(dtype)
    )


@api()
def argmin(
    x: Tensor,
    axis: int | None = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Tensor:
    """The index of the first smallest element along an axis or, with none, in the flattened tensor."""
    return _argmin(
        x, axis=axis if axis is None else axis_of(axis, x.ndim), keepdim=keepdim, dtype=index_dtype(dtype)
    )


def _ranking_by_keys(x: Array, descending: bool, count: int | None) -> Array:
    """Along the last axis, of float32. Each element becomes an integer: its value above, its place below.

    No two are equal, so NumPy's unstable sort, which is many times as fast, gives the stable order.
    """
    bits = np.where(np.isnan(x), np.float32(np.nan), x + 0).view(np.int32)  # one NaN, and no -0
    ranks = bits ^ (bits >> 31 & 0x7FFFFFFF)
    keys = (~ranks if descending else ranks).astype(np.int64, order="C") << 32
    keys |= np.arange(x.shape[-1])
    if count:
        keys.partition(count - 1)
    return np.sort(keys[..., :count]) & 0xFFFFFFFF


@define_op("argsort:ranking", autocast=False)
def _ranking(x: Array, *, axis: int, descending: bool, count: int | None) -> Array:
    if not x.ndim:
        return np.zeros((), np.int64)
    if x.dtype == np.float32 and x.size >= 1024 and x.shape[axis] <= 1 << 32:
        order = _ranking_by_keys(x.swapaxes(axis, -1), descending, count).swapaxes(axis, -1)
    elif descending:  # sorted from the far end, so that equal elements keep their order
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
    else:
        order = np.argsort(x, axis, stable=True)
    return np.ascontiguousarray(order[(slice(None),) * axis + (slice(count),)], np.int64)


_sorted, _top_k, _kthvalue, _median = map(take.named, ("argsort", "top_k_v2", "kthvalue", "median"))


def _pattern(x: Tensor, axis: int) -> tuple[str, ...]:
    return tuple(TENSOR if i == axis else EACH for i in range(x.ndim))


@api()
def argsort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, name: str | None = None
) -> Tensor:
    """The indices that sort `x` along an axis. The sort is always stable."""
    return _ranking(x, axis=axis_of(axis, x.ndim), descending=descending, count=None)


@api(torch_names=False)
def sort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, name: str | None = None
) -> Tensor:
    """`x` sorted along an axis. The sort is always stable."""
    return _sorted(x, argsort(x, axis, descending), pattern=_pattern(x, axis_of(axis, x.ndim)))


@api(out=True)
def topk(
    x: Tensor,
    k: int | Tensor,
    axis: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    name: str | None = None,
) -> Ranked:
    """The `k` largest or smallest elements along an axis, and their indices. They are always sorted."""
    axis, k = axis_of(-1 if axis is None else axis, x.ndim), operator.index(k)
    if not 0 <= k <= (x._array.shape or (1,))[axis]:
        raise ValueError(
            f"k is {k}, but axis {axis} of shape {list(x.shape)} does not have that many elements"
        )
    indices = _ranking(x, axis=axis, descending=largest, count=k)
    return Ranked(_top_k(x, indices, pattern=_pattern(x, axis)), indices)


@api()
def kthvalue(
    x: Tensor, k: int, axis: int | None = None, keepdim: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The `k`-th smallest element along an axis, counting from 1, and its index."""
    axis, k = axis_of(-1 if axis is None else axis, x.ndim), operator.index(k)
    if not 1 <= k <= (x._array.shape or (1,))[axis]:
        raise ValueError(f"k must be from 1 to the length of axis {axis} of shape {list(x.shape)}, got {k}")
    index = argsort(x, axis)
    index = index[along(axis, slice(k - 1, k))] if x.ndim else index
    value = _kthvalue(x, index, pattern=_pattern(x, axis))
    return (value, index) if keepdim else (squeeze(value, axis), squeeze(index, axis))


@define_op("median_index:middle", autocast=False)
def _middle(x: Array, *, axis: int, upper: bool) -> Array:
    """The index of the lower or upper middle element, or of the first NaN if there is one."""
    if not x.shape[axis]:
        raise ValueError("an empty axis has no median")
    order = _ranking.rule(x, axis=axis, descending=False, count=None)
    middle = order.take([(x.shape[axis] - (not upper)) // 2], axis)
    is_nan = np.isnan(x)
    return np.where(is_nan.any(axis, keepdims=True), is_nan.argmax(axis, keepdims=True), middle)


def _lower_under_torch_names(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs.keys() & {"input", "dim"}:
            kwargs.setdefault("mode", "min")
        return function(*args, **kwargs)

    return call


@_lower_under_torch_names
@api(out=True)
def median(
    x: Tensor, axis: int | None = None, keepdim: bool = False, mode: str = "avg", name: str | None = None
) -> Any:
    """The middle element along an axis, or of all; of two, the mean or with `mode="min"` the lower.

    "min" along an axis gives the indices too. It is the default when `input=` or `dim=` is used.
    """
    one_of("median", "mode", mode, ("avg", "min"))
    axes = axes_of(axis if axis is None else operator.index(axis), x.ndim)
    shape = tuple(1 if i in axes else n for i, n in enumerate(x.shape) if keepdim or i not in axes)
    line, at = (x, axes[0]) if len(axes) == 1 else (flatten(x), 0)

    def middle(upper: bool) -> Ranked:
        index = _middle(line, axis=at, upper=upper)
        value = _median(line, index, pattern=_pattern(line, at))
        return Ranked(with_shape(value, shape=shape), with_shape(index, shape=shape))

    if mode == "min":
        return middle(False).values if axis is None else tuple(middle(False))
    low, high = (
        as_type(middle(upper).values, x._format if x._format is float64 else float32)
        for upper in (False, True)
    )
    return low * 0.5 + high * 0.5


class SortingMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    argmax = argmax
    argmin = argmin
    argsort = argsort
    kthvalue = kthvalue
    median = median
    sort = sort
    topk = topk
