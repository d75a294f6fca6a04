"""Comparisons, and logic on their results. None has a gradient or raises the float status."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from minitensor.core.dispatch import Primitive, primitive
from minitensor.core.promotion import Promotion, promoted, same
from minitensor.core.rounding import Array
from minitensor.core.tensor import Number, Tensor

from .arguments import api, constant, number, unary

__all__ = [
    "allclose",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "equal",
    "equal_all",
    "greater_equal",
    "greater_than",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "less_equal",
    "less_than",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "not_equal",
]


def _binary(op_name: str, ufunc: Callable[..., Array], doc: str, promote: Promotion = promoted) -> Any:
    def rule(x: Array, y: Array) -> Array:
        return ufunc(x, y)

    def function(x: Tensor, y: Tensor | Number, name: str | None = None) -> Tensor:
        if not isinstance(y, Tensor):
            # As in Paddle, the number takes the tensor's dtype: a float16 0.1 equals 0.1.
            y = constant(number(y), x) if x.dtype._is_half else number(y)
        return op(x, y)

    rule.__name__ = function.__name__ = function.__qualname__ = op_name
    function.__doc__ = doc
    op = Primitive(op_name, rule, promote=promote)
    return api(out=True)(function)


equal = _binary("equal", operator.eq, "`x == y`, for each element.")
not_equal = _binary("not_equal", operator.ne, "`x != y`, for each element.")
less_than = _binary("less_than", operator.lt, "`x < y`, for each element.")
less_equal = _binary("less_equal", operator.le, "`x <= y`, for each element.")
greater_than = _binary("greater_than", operator.gt, "`x > y`, for each element.")
greater_equal = _binary("greater_equal", operator.ge, "`x >= y`, for each element.")
logical_and = _binary("logical_and", np.logical_and, "Whether both elements are non-zero.")
logical_or = _binary("logical_or", np.logical_or, "Whether either element is non-zero.")
logical_xor = _binary("logical_xor", np.logical_xor, "Whether exactly one of two elements is non-zero.")
bitwise_and = _binary("bitwise_and", np.bitwise_and, "`x & y`, for bools and integers.")
bitwise_or = _binary("bitwise_or", np.bitwise_or, "`x | y`, for bools and integers.")
bitwise_xor = _binary("bitwise_xor", np.bitwise_xor, "`x ^ y`, for bools and integers.")


@unary("logical_not", out=True, promote=same)
def logical_not(x: Array) -> Array:
    """Whether each element is zero."""
    return np.logical_not(x)


@unary("bitwise_not", out=True, promote=same)
def bitwise_not(x: Array) -> Array:
    """`~x`, for bools and integers."""
    return ~x


@unary("isfinite_v2", promote=same)
def isfinite(x: Array) -> Array:
    """Whether each element is neither inf nor NaN."""
    return np.isfinite(x)


@unary("isinf_v2", promote=same)
def isinf(x: Array) -> Array:
    """Whether each element is inf or -inf."""
    return np.isinf(x)


@unary("isnan_v2", promote=same)
def isnan(x: Array) -> Array:
    """Whether each element is NaN."""
    return np.isnan(x)


@primitive("isclose", promote=same)
def _isclose(x: Array, y: Array, *, rtol: float, atol: float, equal_nan: bool, every: bool) -> Array:
    close = np.isclose(x, y, rtol, atol, equal_nan)
    return np.asarray(close.all() if every else close)


_allclose = _isclose.named("allclose", label="allclose")


@api()
def isclose(
    x: Tensor,
    y: Tensor,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
    name: str | None = None,
) -> Tensor:
    """Whether `abs(x - y) <= atol + rtol * abs(y)`, for each element."""
    return _isclose(x, y, rtol=rtol, atol=atol, equal_nan=equal_nan, every=False)


@api()
def allclose(
    x: Tensor,
    y: Tensor,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
    name: str | None = None,
) -> Tensor:
    """Whether `isclose` holds for every element."""
    return _allclose(x, y, rtol=rtol, atol=atol, equal_nan=equal_nan, every=True)


@primitive("equal_all", promote=same)
def _equal_all(x: Array, y: Array) -> Array:
    return np.asarray(np.array_equal(x, y))


@api()
def equal_all(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Whether two tensors have the same shape and elements."""
    return _equal_all(x, y)
