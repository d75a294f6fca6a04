"""Finding elements by their rank. NaN counts as the largest value."""

import operator

import numpy as np

from minitensor.core.dispatch import primitive
from minitensor.core.dtypes import DType, DTypeLike, as_dtype, int32, int64
from minitensor.core.rounding import Array
from minitensor.core.tensor import Tensor

from .arguments import api, axis_of
from .indexing import EACH, TENSOR, take

__all__ = ["argmax", "argmin", "argsort", "sort", "topk"]


@primitive("arg_max")
def _argmax(x: Array, *, axis: int | None, keepdim: bool, dtype: DType) -> Array:
    return x.argmax(axis, keepdims=keepdim)


@primitive("arg_min")
def _argmin(x: Array, *, axis: int | None, keepdim: bool, dtype: DType) -> Array:
    return x.argmin(axis, keepdims=keepdim)


def _index_dtype(dtype: DTypeLike) -> DType:
    if as_dtype(dtype) not in (int32, int64):
        raise TypeError(f"dtype must be int32 or int64, got {dtype}")
    return as_dtype(dtype)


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
        x, axis=axis if axis is None else axis_of(axis, x.ndim), keepdim=keepdim, dtype=_index_dtype(dtype)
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
        x, axis=axis if axis is None else axis_of(axis, x.ndim), keepdim=keepdim, dtype=_index_dtype(dtype)
    )


@primitive("argsort", autocast=False)
def _ranking(x: Array, *, axis: int, descending: bool, count: int | None) -> Array:
    if not x.ndim:
        return np.zeros((), np.int64)
    if descending:  # sorted from the far end, so that equal elements keep their order
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
    else:
        order = np.argsort(x, axis, stable=True)
    return np.ascontiguousarray(order[(slice(None),) * axis + (slice(count),)], np.int64)


_sorted, _top_k = take.named("argsort"), take.named("top_k_v2")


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
) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest elements along an axis, and their indices. They are always sorted."""
    axis, k = axis_of(-1 if axis is None else axis, x.ndim), operator.index(k)
    if not 0 <= k <= (x._array.shape or (1,))[axis]:
        raise ValueError(
            f"k is {k}, but axis {axis} of shape {list(x.shape)} does not have that many elements"
        )
    indices = _ranking(x, axis=axis, descending=largest, count=k)
    return _top_k(x, indices, pattern=_pattern(x, axis)), indices
