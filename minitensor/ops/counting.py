"""Which values occur, how often, and where they belong among sorted ones. There are no gradients here."""

import operator
from typing import Any

import numpy as np

from minitensor._errors import one_of
from minitensor.core.basics import as_type
from minitensor.core.formats import DTypeLike, Format, float32, float64, int32, int64
from minitensor.core.op import define_op
from minitensor.core.rounding import Array
from minitensor.core.summation import add_at
from minitensor.ops.typing import Tensor

from .arguments import api, axis_of, index_dtype
from .gathering import positions, take_along_axis

__all__ = ["bincount", "bucketize", "histogram", "isin", "searchsorted", "unique"]


@define_op("unique", extras=("first", "inverse", "counts"))
def _unique(x: Array, *, axis: int | None) -> tuple[Array, ...]:
    values, first, inverse, counts = np.unique(x, True, True, True, axis, equal_nan=False)
    return values, first, inverse.ravel(), counts


@api()
def unique(
    x: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    sorted: bool = True,
    name: str | None = None,
) -> Any:
    """The distinct elements, or slices along an axis. They are always sorted.

    On request also: where each first occurs, which of them each element is, and how often each occurs.
    """
    values, *facts = _unique(x, axis=axis if axis is None else axis_of(axis, x.ndim))
    wanted = zip(facts, (return_index, return_inverse, return_counts), strict=True)
    facts = [as_type(fact, index_dtype(dtype)) for fact, wants in wanted if wants]
    return (values, *facts) if facts else values


@define_op("bincount", autocast=False)
def _bincount(x: Array, weights: Array | None, *, minlength: int, dtype: Format) -> Array:
    counts = np.bincount(x, minlength=minlength)
    if weights is None:
        return counts
    sums = np.zeros(counts.shape, dtype.storage)
    add_at(sums, (x,), weights.reshape(x.shape))
    return sums


@api()
def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0, name: str | None = None) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a vector, or the sum of the `weights` at those places."""
    dtype = int64 if weights is None else float32 if weights._format is float32 else float64
    return _bincount(positions(x), weights, minlength=operator.index(minlength), dtype=dtype)


@define_op("histogram", autocast=False)
def _histogram(x: Array, weight: Array | None, *, bins: int, span: Any, density: bool) -> Array:
    low, high = span if span[0] != span[1] or not x.size else (float(x.min()), float(x.max()))
    low, high = (low - 1, high + 1) if low == high else (low, high)
    if not -np.inf < low < high < np.inf:
        raise ValueError(f"the range must be finite, with min below max, got [{low}, {high}]")
    inside = (low <= x) & (x <= high)
    places = np.minimum(((x[inside] - low) * bins / (high - low)).astype(np.int64), bins - 1)
    counts = np.bincount(places, None if weight is None else weight[inside], bins)
    if density:
        return (counts / counts.sum() * (bins / (high - low))).astype(np.float32)
    return counts if weight is None else counts.astype(np.float32)


@api()
def histogram(
    input: Tensor,
    bins: int = 100,
    min: float = 0.0,
    max: float = 0.0,
    weight: Tensor | None = None,
    density: bool = False,
    name: str | None = None,
) -> Tensor:
    """How many elements, or how much `weight`, fall in each of `bins` equal steps from `min` to `max`.

    If those two are equal, the elements' own range is used. `density` scales the area to 1.
    """
    if operator.index(bins) < 1:
        raise ValueError(f"bins must be at least 1, got {bins}")
    if weight is not None and weight.shape != input.shape:
        raise ValueError(f"weight must have the shape {list(input.shape)}, got {list(weight.shape)}")
    return _histogram(input, weight, bins=bins, span=(float(min), float(max)), density=bool(density))


@define_op("isin")
def _isin(x: Array, test_x: Array, *, invert: bool) -> Array:
    return np.isin(x, test_x, invert=invert)


@api(elements="x", test_elements="test_x")
def isin(
    x: Tensor, test_x: Tensor, assume_unique: bool = False, invert: bool = False, name: str | None = None
) -> Tensor:
    """Whether each element of `x` occurs in `test_x`. `assume_unique` has no effect."""
    return _isin(x, test_x, invert=bool(invert))


@define_op("searchsorted", promote=lambda inputs: ())
def _searchsorted(rows: Array, values: Array, *, side: Any, dtype: Format) -> Array:
    if rows.ndim == 1:
        return np.searchsorted(rows, values, side)
    if not rows.ndim or rows.ndim != values.ndim or rows.shape[:-1] != values.shape[:-1]:
        raise ValueError("the sorted sequence must be a vector, or have a row for each row of values")
    places = np.empty(values.shape, np.int64)
    for row in np.ndindex(rows.shape[:-1]):
        places[row] = np.searchsorted(rows[row], values[row], side)
    return places


@api(out=True, input="values")
def searchsorted(
    sorted_sequence: Tensor,
    values: Tensor,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
    *,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in a sorted row: before those that equal it or, with `right`, after."""
    side = one_of("searchsorted", "side", side, (None, "left", "right")) or ("right" if right else "left")
    rows = sorted_sequence if sorter is None else take_along_axis(sorted_sequence, sorter, -1)
    return _searchsorted(rows, values, side=side, dtype=int32 if out_int32 else int64)


@api(out=True, boundaries="sorted_sequence")
def bucketize(
    x: Tensor, sorted_sequence: Tensor, out_int32: bool = False, right: bool = False, name: str | None = None
) -> Tensor:
    """The bucket of each element, given a vector of the boundaries between buckets."""
    if sorted_sequence.ndim != 1:
        raise ValueError(f"the boundaries must be a vector, got shape {list(sorted_sequence.shape)}")
    return searchsorted(sorted_sequence, x, out_int32, right)


class CountingMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    bincount = bincount
    bucketize = bucketize
    histogram = histogram
    isin = isin
    unique = unique
