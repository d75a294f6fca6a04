"""Comparisons, and logic on their results. None has a gradient or raises the float status."""

import operator
from collections.abc import Callable

import numpy as np

from minitensor.core.op import Op, define_op
from minitensor.core.promotion import same
from minitensor.core.rounding import Array
from minitensor.core.tensor import Number
from minitensor.ops.typing import Binary, Tensor

from .arguments import api, constant, number, unary
from .in_place import in_place_form
from .promotion import promoted

__all__ = [
    "allclose", "bitwise_and", "bitwise_and_", "bitwise_left_shift", "bitwise_not", "bitwise_not_",
    "bitwise_or", "bitwise_or_", "bitwise_right_shift", "bitwise_xor", "bitwise_xor_", "eq", "equal",
    "equal_all", "ge", "greater", "greater_equal", "greater_than", "gt", "isclose", "isfinite", "isinf",
    "isnan", "isneginf", "isposinf", "le", "less", "less_equal", "less_than", "logical_and", "logical_and_",
    "logical_not", "logical_not_", "logical_or", "logical_or_", "logical_xor", "logical_xor_", "lt", "ne",
    "not_equal",
]  # fmt: skip


def _binary(op_name: str, ufunc: Callable[..., Array], doc: str, out_at: int | None = None) -> Binary:
    def rule(x: Array, y: Array) -> Array:
        return ufunc(x, y)

    def function(x: Tensor, y: Tensor | Number, name: str | None = None) -> Tensor:
        if not isinstance(y, Tensor):
            # As in Paddle, the number takes the tensor's dtype: a float16 0.1 equals 0.1.
            y = constant(number(y), x) if x._format.is_narrow else number(y)
        return op(x, y)

    rule.__name__ = function.__name__ = function.__qualname__ = op_name
    function.__doc__ = doc
    op = Op(op_name, rule, promote=promoted)
    return api(out=True, out_at=out_at)(function)  # type: ignore[return-value]


equal = _binary("equal", operator.eq, "`x == y`, for each element.")
not_equal = _binary("not_equal", operator.ne, "`x != y`, for each element.")
less_than = _binary("less_than", operator.lt, "`x < y`, for each element.")
less_equal = _binary("less_equal", operator.le, "`x <= y`, for each element.")
greater_than = _binary("greater_than", operator.gt, "`x > y`, for each element.")
greater_equal = _binary("greater_equal", operator.ge, "`x >= y`, for each element.")
logical_and = _binary("logical_and", np.logical_and, "Whether both elements are non-zero.")
logical_or = _binary("logical_or", np.logical_or, "Whether either element is non-zero.")
logical_xor = _binary("logical_xor", np.logical_xor, "Whether exactly one of two elements is non-zero.")
bitwise_and = _binary("bitwise_and", np.bitwise_and, "`x & y`, for bools and integers.", out_at=2)
bitwise_or = _binary("bitwise_or", np.bitwise_or, "`x | y`, for bools and integers.", out_at=2)
bitwise_xor = _binary("bitwise_xor", np.bitwise_xor, "`x ^ y`, for bools and integers.", out_at=2)

eq, ne, le, ge = equal, not_equal, less_equal, greater_equal
lt = less = less_than
gt = greater = greater_than


@define_op("bitwise_left_shift:left_shift", promote=promoted)
def _left_shift(x: Array, y: Array) -> Array:
    return x << y


@define_op("bitwise_right_shift:right_shift", promote=promoted)
def _right_shift(x: Array, y: Array, *, keep_sign: bool = True) -> Array:
    unsigned = f"u{np.result_type(x, y).itemsize}"
    return x >> y if keep_sign else (x.view(unsigned) >> y.view(unsigned)).view(x.dtype)


@api(out_at=3)
def bitwise_left_shift(x: Tensor, y: Tensor, is_arithmetic: bool = True, name: str | None = None) -> Tensor:
    """`x << y`. `is_arithmetic` has no effect: to the left, both kinds of shift are the same."""
    return _left_shift(x, y)


@api(out_at=3)
def bitwise_right_shift(x: Tensor, y: Tensor, is_arithmetic: bool = True, name: str | None = None) -> Tensor:
    """`x >> y`, which shifts in copies of the sign bit or, without `is_arithmetic`, zeros."""
    return _right_shift(x, y, keep_sign=bool(is_arithmetic))


@unary("logical_not", out=True, promote=same)
def logical_not(x: Array) -> Array:
    """Whether each element is zero."""
    return np.logical_not(x)


@unary("bitwise_not", out_at=1, promote=same)
def bitwise_not(x: Array) -> Array:
    """`~x`, for bools and integers."""
    return ~x


@unary("isfinite_v2:isfinite", promote=same)
def isfinite(x: Array) -> Array:
    """Whether each element is neither inf nor NaN."""
    return np.isfinite(x)


@unary("isinf_v2:isinf", promote=same)
def isinf(x: Array) -> Array:
    """Whether each element is inf or -inf."""
    return np.isinf(x)


@unary("isnan_v2:isnan", promote=same)
def isnan(x: Array) -> Array:
    """Whether each element is NaN."""
    return np.isnan(x)


@api()
def isposinf(x: Tensor, name: str | None = None) -> Tensor:
    """Whether each element is inf."""
    return isinf(x) & (x > 0)


@api()
def isneginf(x: Tensor, name: str | None = None) -> Tensor:
    """Whether each element is -inf."""
    return isinf(x) & (x < 0)


@define_op("isclose", promote=same)
def _isclose(x: Array, y: Array, *, rtol: float, atol: float, equal_nan: bool, every: bool) -> Array:
    if x.shape != y.shape:
        raise ValueError("the inputs must have the same shape; expand() one of them")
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


@define_op("equal_all", promote=same)
def _equal_all(x: Array, y: Array) -> Array:
    return np.asarray(np.array_equal(x, y))


@api()
def equal_all(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Whether two tensors have the same shape and elements."""
    return _equal_all(x, y)


bitwise_and_ = in_place_form(bitwise_and)
bitwise_not_ = in_place_form(bitwise_not)
bitwise_or_ = in_place_form(bitwise_or)
bitwise_xor_ = in_place_form(bitwise_xor)
logical_and_ = in_place_form(logical_and)
logical_not_ = in_place_form(logical_not)
logical_or_ = in_place_form(logical_or)
logical_xor_ = in_place_form(logical_xor)


class ComparisonMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    allclose = allclose
    bitwise_and, bitwise_and_ = bitwise_and, bitwise_and_
    bitwise_left_shift = bitwise_left_shift
    bitwise_not, bitwise_not_ = bitwise_not, bitwise_not_
    bitwise_or, bitwise_or_ = bitwise_or, bitwise_or_
    bitwise_right_shift = bitwise_right_shift
    bitwise_xor, bitwise_xor_ = bitwise_xor, bitwise_xor_
    eq = eq
    equal = equal
    equal_all = equal_all
    ge = ge
    greater = greater
    greater_equal = greater_equal
    greater_than = greater_than
    gt = gt
    isclose = isclose
    isfinite = isfinite
    isinf = isinf
    isnan = isnan
    isneginf = isneginf
    isposinf = isposinf
    le = le
    less = less
    less_equal = less_equal
    less_than = less_than
    logical_and, logical_and_ = logical_and, logical_and_
    logical_not, logical_not_ = logical_not, logical_not_
    logical_or, logical_or_ = logical_or, logical_or_
    logical_xor, logical_xor_ = logical_xor, logical_xor_
    lt = lt
    ne = ne
    not_equal = not_equal
