"""Reducing and ranking along axes."""

import collections
from collections.abc import Callable
from typing import Any

from minitensor import ops
from minitensor.core.basics import as_type
from minitensor.core.formats import int64, uint8
from minitensor.ops import statistics
from minitensor.ops.arguments import axes_of, axis_of
from minitensor.ops.nn import activations

from . import _pointwise
from ._calls import Namespace
from ._casting import variants
from ._dtypes import DType, checked, common_format, promote
from ._missing import torch_refuses
from ._tensor import Tensor

functions = Namespace()


def _ranked(name: str) -> Any:
    def show(self: Any) -> str:
        return f"torch.return_types.{name}(\nvalues={self.values!r},\nindices={self.indices!r})"

    return type(name, (collections.namedtuple(name, "values indices"),), {"__repr__": show, "__slots__": ()})


_RANKED = {
    name: _ranked(name) for name in ("cummax", "cummin", "kthvalue", "max", "median", "min", "sort", "topk")
}


def _counted(x: Tensor, dtype: DType | None) -> Any:
    """`x` in the dtype asked for. Otherwise bools and integers count in int64."""
    return as_type(x, checked(dtype, x._format if x._format.is_float else int64))


def _floats(name: str, x: Tensor, dtype: DType | None = None) -> Any:
    if not (dtype := checked(dtype, x._format)).is_float:
        raise RuntimeError(
            f"{name}(): the dtype must be a floating point one, got torch.{dtype}; use float()"
        )
    return as_type(x, dtype)


@functions
def sum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The sum along some axes, by default all."""
    x = _counted(input, dtype)
    return ops.reduction.sum_op(x, axes=axes_of(dim, x.ndim), keepdim=keepdim, dtype=x._format)


@functions
def nansum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """`sum`, leaving out every NaN."""
    return ops.nansum(_counted(input, dtype), dim, keepdim=keepdim)


@functions
def mean(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The mean along some axes, by default all."""
    return ops.mean(_floats("mean", input, dtype), dim, keepdim)


@functions
def nanmean(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """`mean`, leaving out every NaN."""
    return ops.nanmean(_floats("nanmean", input, dtype), dim, keepdim)


@functions
def prod(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The product along an axis, or of everything."""
    return ops.prod(_counted(input, dtype), dim, keepdim)


@functions.with_in_place
def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The running sum along an axis."""
    x = _counted(input, dtype)
    return ops.cumsum(x, dim, x._format)


@functions.with_in_place
def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The running product along an axis."""
    return ops.cumprod(_counted(input, dtype), dim)


def _along(op: Callable[..., Any]) -> Callable[..., Any]:
    def body(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
        result = op(input, dim, keepdim)
        return as_type(result, uint8) if input._format is uint8 and op in (ops.all, ops.any) else result

    body.__doc__ = op.__doc__
    return body


for _name in "all", "any", "amax", "amin", "argmax", "argmin", "count_nonzero", "logsumexp":
    functions.add(_along(getattr(ops, _name)), _name)


def _spread(name: str, op: Callable[..., Any], doc: str, with_mean: bool = False) -> None:
    def body(
        input: Tensor,
        dim: Any = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Any:
        if isinstance(dim, bool):  # the form var(input, unbiased)
            dim, unbiased = None, dim
        correction = int(unbiased is None or unbiased) if correction is None else correction
        result = op(
            _floats(name, input), axes=axes_of(dim, input.ndim), keepdim=keepdim, correction=correction
        )
        return (result, ops.mean(input, dim, keepdim)) if with_mean else result

    body.__name__, body.__doc__ = name, doc
    (functions.not_a_method if with_mean else functions.add)(body)


_spread("var", statistics.var_op, "The variance: the squared deviations over `count - correction`.")
_spread("std", statistics.std_op, "The square root of `var`.")
_spread("var_mean", statistics.var_op, "`var` and `mean`.", with_mean=True)
_spread("std_mean", statistics.std_op, "`std` and `mean`.", with_mean=True)


def widened(x: Tensor, dtype: DType | None) -> Tensor:
    """The input of a norm, in the dtype asked for."""
    if dtype is not None and promote(x._format, checked(dtype)) is not checked(dtype):
        torch_refuses(f"norm: {x.dtype} cannot be converted to {dtype} without narrowing")
    return x if dtype is None else as_type(x, checked(dtype))


@functions
@variants(lambda p, **_: "norm_of_singular_values" if p == "nuc" else None)
def norm(
    input: Tensor, p: Any = "fro", dim: Any = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The p-norm along some axes, by default all. "fro" is 2, and "nuc" is the matrix norm of that name."""
    x = _floats("norm", widened(input, dtype))
    return (
        ops.norm(x, p, dim, keepdim)
        if p == "nuc"
        else statistics.vector_norm(x, 2 if p in (None, "fro") else p, dim, keepdim)
    )


@functions
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of `input - other`."""
    return ops.dist(input, other, p)


@functions.not_a_method
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str | None = None) -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`. `compute_mode` has no effect."""
    return ops.cdist(x1, x2, p)


@functions
def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """`exp(input) / sum(exp(input))` along an axis."""
    return activations.softmax(input, dim, checked(dtype))


@functions
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """`log(softmax(input))` as one op."""
    return activations.log_softmax(input, dim, checked(dtype))


# ---- Ranks


def picked(name: str, x: Tensor, index: Any, dim: int, keepdim: bool = True) -> Any:
    pair = ops.take_along_axis(x, index, dim, broadcast=False) if x.ndim else ops.clone(x), index
    return _RANKED[name](*(each if keepdim else ops.squeeze(each, dim) for each in pair))


def _extreme(name: str, of_two: str, doc: str) -> None:
    of_all, find = getattr(ops, name), getattr(ops, f"arg{name}")

    def body(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
        if other is not None or isinstance(dim, Tensor):
            return _pointwise.functions.functions[of_two](input, dim if other is None else other)
        return of_all(input) if dim is None else picked(name, input, find(input, dim, True), dim, keepdim)

    body.__doc__ = f"The {doc} element; along an axis, those and their indices; or `{of_two}` of two tensors."
    functions.add(body, name)


_extreme("max", "maximum", "largest")
_extreme("min", "minimum", "smallest")


@functions
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The indices that sort along an axis. The sort is always stable."""
    return ops.argsort(input, dim, descending)


@functions
def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    """The elements sorted along an axis, and their indices. The sort is always stable."""
    return picked("sort", input, ops.argsort(input, dim, descending), dim)


@functions
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """The `k` largest or smallest elements along an axis, and their indices. They are always sorted."""
    return _RANKED["topk"](*ops.topk(input, k, dim, largest))


@functions
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    """The `k`-th smallest element along an axis, counting from 1, and its index."""
    return _RANKED["kthvalue"](*ops.kthvalue(input, k, dim, keepdim))


@functions
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element, or the lower of two; along an axis, those and their indices."""
    result = ops.median(input, dim, keepdim, "min")
    return result if dim is None else _RANKED["median"](*result)


# ---- Counting


@functions
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements or slices, always sorted; on request, which each element is and how many."""
    axis = None if dim is None else axis_of(dim, input.ndim)
    values, inverse, counts = ops.unique(input, False, True, True, axis)
    facts = [ops.reshape(inverse, input.shape) if dim is None else inverse] * return_inverse
    facts += [counts] * return_counts
    return (values, *facts) if facts else values


@functions
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a vector, or the sum of the `weights` at those places."""
    return ops.bincount(input, weights, minlength)


@functions.not_a_method
def bucketize(input: Tensor, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """The bucket of each element, given a vector of the boundaries between buckets."""
    return ops.bucketize(input, boundaries, out_int32, right)


@functions.not_a_method
def searchsorted(sorted_sequence: Tensor, input: Any, **options: Any) -> Tensor:
    """Where each value would go in a sorted row. It takes `out_int32`, `right`, `side` and `sorter`."""
    return ops.searchsorted(sorted_sequence, _as_tensor(input, sorted_sequence), **options)


@functions.not_a_method
def isin(elements: Any, test_elements: Any, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Whether each of `elements` is among `test_elements`. `assume_unique` has no effect."""
    x, y = _pointwise.promoted(_as_tensor(elements, test_elements), _as_tensor(test_elements, elements))
    return ops.isin(x, y, invert=invert)


def _as_tensor(value: Any, beside: Tensor) -> Tensor:
    return (
        value if isinstance(value, Tensor) else beside.new_tensor(value, dtype=common_format(beside, value))
    )
