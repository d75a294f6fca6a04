"""Functions that are a few calls of the others. On halves, each computes in float32 and rounds once."""

import collections
import math
from typing import Any

import numpy as np

from minitensor import ops
from minitensor._errors import one_of
from minitensor.core.formats import float32, float64, int64
from minitensor.ops.arguments import axis_of

from ._calls import Namespace
from ._creation import leaf
from ._pointwise import promoted, rounded_once, where
from ._reductions import picked
from ._shapes import cat, split
from ._tensor import Tensor

functions = Namespace()

# ---- Of single elements


@functions.with_in_place
def exp2(input: Tensor) -> Tensor:
    """`2 ** input`."""
    return 2.0**input


@functions.with_in_place
def sinc(input: Tensor) -> Tensor:
    """`sin(pi * input) / (pi * input)`, and 1 at 0."""

    def formula(x: Any) -> Tensor:
        angle = math.pi * where(x == 0, 1.0, x)
        return where(x == 0, 1.0, angle.sin() / angle)

    return rounded_once(formula, *promoted(input, to_float=True))


@functions.with_in_place
def xlogy(input: Any, other: Any) -> Tensor:
    """`input * log(other)`, and 0 where `input` is 0 and `other` is not NaN."""

    def formula(x: Any, y: Any) -> Tensor:
        y = y if isinstance(y, Tensor) else x.new_tensor(y)
        return x * where((y <= 0).logical_or(y.isinf()) & (x == 0), 1.0, y).log()

    return rounded_once(formula, *promoted(input, other, to_float=True))


# ---- Along an axis


def _check_alike(name: str, x: Tensor, y: Tensor) -> None:
    if x._format is not y._format:
        raise RuntimeError(f"{name}(): expected both tensors to have one dtype, got {x.dtype} and {y.dtype}")


def _running(name: str, extreme: Any) -> None:
    def body(input: Tensor, dim: int) -> Any:
        values, axis = np.atleast_1d(input._real_values()), axis_of(dim, max(input.ndim, 1))
        places = np.indices(values.shape)[axis]
        records = (values == extreme.accumulate(values, axis)) | (values != values)
        index = np.maximum.accumulate(places * records, axis)
        return picked(name, input, input._like(index.reshape(input.shape)), dim)

    body.__doc__ = f"The `{name[3:]}` so far along an axis, and the last index at which it was met."
    functions.add(body, name)


_running("cummax", np.maximum)
_running("cummin", np.minimum)


_Extremes = collections.namedtuple("_Extremes", "min max")


@functions
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Any:
    """`amin` and `amax`."""
    return _Extremes(input.amin(dim, keepdim), input.amax(dim, keepdim))


@functions
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """The first of each run of equal elements or slices; on request, each one's run and the runs' lengths."""
    x, axis = (input.flatten(), 0) if dim is None else (input, dim)
    rows = np.moveaxis(x._real_values(), axis, 0)
    starts = np.ones(len(rows), bool)
    starts[1:] = (rows[1:] != rows[:-1]).any(tuple(range(1, rows.ndim)))
    inverse = np.cumsum(starts) - 1
    facts = [inverse.reshape(input.shape if dim is None else -1)] * return_inverse
    facts += [np.bincount(inverse)] * return_counts
    values = ops.index_select(x, x._like(np.flatnonzero(starts)), axis)
    return (values, *map(x._like, facts)) if facts else values


@functions
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """How many elements lie in each of `bins` equal parts of a range, by default that of the elements."""
    values = input._real_values().astype(float)
    low, high = (values.min(), values.max()) if min == max and values.size else (min, max)
    counts, _ = np.histogram(values, bins, (low - (low == high), high + (low == high)))
    return leaf(lambda dtype: counts, input._format, device=input._device)


@functions
def quantile(
    input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """The value below which the share `q` of the elements lie. A vector `q` gives a new first axis."""
    shares = q._real_values() if isinstance(q, Tensor) else np.array(q, float)
    if input._format not in (float32, float64):
        raise RuntimeError(f"quantile() input tensor must be either float or double dtype, got {input.dtype}")
    if not (input.numel() and np.all((shares >= 0) & (shares <= 1))):
        raise RuntimeError(f"quantile() needs some elements, and q from 0 to 1; got {input.numel()} and {q}")
    ways: dict[str, Any] = {"lower": np.floor, "higher": np.ceil, "nearest": np.round, "linear": np.asarray}
    ways["midpoint"] = lambda rank: (np.floor(rank) + np.ceil(rank)) / 2
    x = (input.flatten() if dim is None else input.movedim(dim, 0)).sort(0).values
    rank = ways[one_of("quantile", "interpolation", interpolation, ways)](shares * (len(x) - 1))
    below, above = (x[x._like(np.array(end(rank), int))] for end in (np.floor, np.ceil))
    result = below.lerp(above, x.new_tensor(rank % 1).reshape(*shares.shape, *[1] * (x.ndim - 1)))
    result = where(x[-1].isnan(), math.nan, result)
    kept = [1 if dim is None or i == dim % input.ndim else n for i, n in enumerate(input.shape)]
    return result.reshape((*shares.shape, *kept)) if keepdim else result


@functions
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product along an axis of length 3, by default the first such."""
    dim = input.shape.index(3) if dim is None else dim
    if not input.size(dim) == other.size(dim) == 3:
        raise RuntimeError(f"cross: inputs dimension {dim} must have length 3")
    _check_alike("cross", input, other)
    return rounded_once(lambda x, y: (x * y.roll(-1, dim) - x.roll(-1, dim) * y).roll(-1, dim), input, other)


@functions.with_in_place
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter`, with the "sum", "mean", "amax" or "amin" of what meets at each place."""
    one_of("scatter_reduce", "reduce", reduce, ("sum", "mean", "amax", "amin"))
    _check_alike("scatter_reduce", input, src)
    src = src[tuple(map(slice, index.shape))]
    own = (input.new_ones if include_self else input.new_zeros)(input.shape, dtype=int64)
    own = own.masked_fill((0 * own).scatter(dim, index, 1) == 0, 1)  # an element that nothing reaches stays
    chosen = index.new_ones(index.shape, dtype=int64)
    if reduce in ("amax", "amin"):  # the mean of those that equal it, so that ties share the gradient
        places = list(np.indices(index.shape, sparse=True))
        places[dim] = index._array
        best = input.detach().clone() if include_self else input.detach().scatter(dim, index, src.detach())
        (np.maximum if reduce == "amax" else np.minimum).at(best._array, tuple(places), src._array)
        own, chosen = own * (input == best), (src == best.gather(dim, index)).long()
        if not (input.requires_grad or src.requires_grad):
            return best

    def formula(x: Any, y: Any) -> Tensor:
        total = x.masked_fill(own == 0, 0).scatter_add(dim, index, y.masked_fill(chosen == 0, 0))
        count = own.scatter_add(dim, index, chosen)
        return total if reduce == "sum" else total / count if x._format.is_float else total // count

    return rounded_once(formula, input, src)


# ---- Shapes


@functions
def split_with_sizes(input: Tensor, split_sizes: Any, dim: int = 0) -> Any:
    """`split` into the listed lengths."""
    return split(input, split_sizes, dim)


def _at_least(ndim: int) -> None:
    def body(*tensors: Any) -> Any:
        listed = len(tensors) == 1 and not isinstance(tensors[0], Tensor)
        shaped = [
            x.reshape(getattr(np, f"atleast_{ndim}d")(x._array).shape) if x.ndim < ndim else x
            for x in (tensors[0] if listed else tensors)
        ]
        return shaped[0] if len(tensors) == 1 and not listed else tuple(shaped)

    body.__name__, body.__doc__ = f"atleast_{ndim}d", f"Each tensor, or a view of it with {ndim} axes."
    functions.not_a_method(body)


for _ndim in 1, 2, 3:
    _at_least(_ndim)


@functions.not_a_method
def block_diag(*tensors: Tensor) -> Tensor:
    """Zeros, with the matrices one after another along the diagonal."""
    blocks = [
        x[:] if x.ndim > 1 else x.reshape(1, -1) for x in tensors
    ]  # views, so that `is` tells them apart
    return cat([cat([x if x is y else x.new_zeros(len(x), y.size(1)) for y in blocks], 1) for x in blocks])


@functions
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: a copy of `other` for each element of `input`, times that element."""
    ndim = max(input.ndim, other.ndim)
    outer, inner = ((1,) * (ndim - x.ndim) + x.shape for x in (input, other))
    spread = input.reshape([m for n in outer for m in (n, 1)]) * other.reshape(
        [m for n in inner for m in (1, n)]
    )
    return spread.reshape([m * n for m, n in zip(outer, inner, strict=True)])


# ---- New tensors


@functions.not_a_method
def tril_indices(row: int, col: int, offset: int = 0, **options: Any) -> Tensor:
    """The rows and the columns of the elements that `tril` keeps."""
    return leaf(lambda dtype: np.tril_indices(row, offset, col), int64, **options)


@functions.not_a_method
def triu_indices(row: int, col: int, offset: int = 0, **options: Any) -> Tensor:
    """The rows and the columns of the elements that `triu` keeps."""
    return leaf(lambda dtype: np.triu_indices(row, offset, col), int64, **options)


@functions.not_a_method
def hamming_window(
    window_length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, **options: Any
) -> Tensor:
    """`alpha - beta * cos(t)` over one turn, which if `periodic` ends a step after the last element."""
    turn = np.linspace(0, 2 * np.pi, window_length, endpoint=not periodic)
    return leaf(lambda dtype: alpha - beta * np.cos(turn) if window_length > 1 else turn + 1, **options)


@functions.not_a_method
def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """The `hamming_window` that starts from 0."""
    return hamming_window(window_length, periodic, 0.5, 0.5, **options)
