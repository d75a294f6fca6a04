"""Functions of single elements, with torch's type promotion."""

import builtins
from collections.abc import Callable
from typing import Any

import numpy as np

from minitensor import ops
from minitensor.core.basics import as_type, clone
from minitensor.core.formats import bool_, float32, float64, format_or_default, refuse_float8, uint8
from minitensor.core.tensor import Number
from minitensor.ops import bounds
from minitensor.ops.arguments import constant, number
from minitensor.ops.nn import activations
from minitensor.ops.operators import Operators
from minitensor.ops.selection import select

from ._calls import Namespace
from ._creation import from_numpy, scalar, tensor
from ._device import HOST
from ._dtypes import common_format
from ._missing import torch_refuses
from ._tensor import Tensor

functions = Namespace()


def operand(value: Any) -> Any:
    """A tensor or a Python number, from one of those or from NumPy's; otherwise None."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Tensor | int | float):
        return value
    return from_numpy(value.copy()) if isinstance(value, np.ndarray) else None


def promoted(*values: Any, to_float: bool = False) -> list[Any]:
    """Operands, with the tensors among them in the dtype of the result."""
    operands = list(map(operand, values))
    for value, each in zip(values, operands, strict=True):
        if each is None:
            raise TypeError(f"expected a Tensor or a number, got {type(value).__name__}")
    dtype = common_format(*operands)
    dtype = format_or_default() if to_float and not dtype.is_float else dtype
    return [as_type(each, dtype) if isinstance(each, Tensor) else each for each in operands]


def rounded_once(formula: Callable[..., Any], *operands: Any) -> Tensor:
    """A formula that torch has one kernel for: halves are widened, and only the result is rounded."""
    dtype = common_format(*operands)
    if not dtype.is_narrow or dtype.is_float8:  # whose ops refuse it
        return formula(*promoted(*operands))
    return as_type(formula(*(as_type(x, float32) if isinstance(x, Tensor) else x for x in operands)), dtype)


# ---- One operand


def _unary(op: Callable[..., Any], to_float: bool) -> Callable[..., Any]:
    def body(input: Tensor) -> Tensor:
        return op(as_type(input, format_or_default()) if to_float and not input._format.is_float else input)

    body.__doc__ = op.__doc__
    return body


_OF_FLOATS = """acos acosh asin asinh atan atanh cos cosh deg2rad erf erfinv exp expm1 log log10 log1p log2
    rad2deg reciprocal rsqrt sigmoid sin sinh sqrt tan tanh"""
_OF_ANY = "abs bitwise_not ceil floor isfinite isinf isnan isneginf isposinf logical_not trunc"

for _name in (_OF_FLOATS + " " + _OF_ANY).split():
    functions.add(_unary(getattr(ops, _name), _name in _OF_FLOATS.split()), _name, in_place=True)
functions.alias(absolute="abs", fix="trunc", arccos="acos", arcsin="asin", arctan="atan")
functions.alias(arccosh="acosh", arcsinh="asinh", arctanh="atanh")


@functions.with_in_place
def neg(input: Tensor) -> Tensor:
    """`-input`."""
    if input._format is bool_:
        raise RuntimeError("Negation, the `-` operator, on a bool tensor is not supported; use ~")
    return Operators.__neg__(input)


functions.alias(negative="neg")


@functions.with_in_place
def frac(input: Tensor) -> Tensor:
    """`input - trunc(input)`."""
    if not input._format.is_float:
        torch_refuses(f"frac is not implemented for {input.dtype}")
    return ops.frac(input)


@functions.with_in_place
def relu(input: Tensor) -> Tensor:
    """`max(input, 0)`."""
    return activations.relu(input) if input._format.is_float else bounds.clip_op(input, low=0, high=None)


@functions.with_in_place
def sign(input: Tensor) -> Tensor:
    """-1, 0 or 1 for each element, and 0 for NaN."""
    return ops.clone(input) if input._format is bool_ else ops.sign(select(ops.isnan(input), 0, input))


def _square(input: Tensor) -> Tensor:
    """`pow(input, 2)`, under autocast too."""
    return pow(input, 2)


functions.add(_square, "square", in_place=True, casts=False)


@functions.with_in_place
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Each element rounded to `decimals` places, ties to even."""
    return ops.round(input, decimals)


@functions.with_in_place
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the input is first kept that far away from 0 and 1."""
    return ops.logit(input, eps)


@functions.with_in_place
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Numbers in place of NaN and the infinities, by default 0 and the dtype's limits."""
    refuse_float8("nan_to_num", input._format)
    return ops.nan_to_num(input, nan or 0.0, posinf, neginf)


# ---- Two operands


def _alike(x: Tensor, y: Any) -> bool:
    return isinstance(y, Tensor) and y._array.dtype is x._array.dtype


def _writable(result: Any) -> Tensor:
    """The engine keeps this result for backward. torch does not, so scripts may change it in place."""
    return clone(result) if result.requires_grad else result


def _binary(method: Any, reflected: Any = None, to_float: bool = False) -> Callable[[Any, Any], Tensor]:
    """One of the engine's operators, after promotion. Only with `reflected` may the first be a number."""

    def body(x: Any, y: Any) -> Tensor:
        if isinstance(x, Tensor) and x._format.is_float and (type(y) in (float, int) or _alike(x, y)):
            return method(x, y)  # the usual cases, which need no promotion
        x, y = promoted(x, y, to_float=to_float)
        if not isinstance(x, Tensor) and not reflected:
            raise TypeError(f"the first argument must be a Tensor, not {type(x).__name__}")
        if not isinstance(x, Tensor) and not isinstance(y, Tensor):
            return body(tensor(x, device=HOST), y)
        x, y, apply = (x, y, method) if isinstance(x, Tensor) else (y, x, reflected)
        if reflected and type(y) is int and x._format is uint8:
            y %= 256  # it wraps round, as the result does
        return apply(x, y)

    return body


def _scaling(op: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Tensor]:
    """A 0-d tensor on the host counts as a number, so it is not rounded to a half first."""

    def body(x: Any, y: Any) -> Tensor:
        mixed = isinstance(x, Tensor) and isinstance(y, Tensor) and not _alike(x, y)
        if mixed and any(not each.ndim and each._device is HOST for each in (x, y)):
            return rounded_once(op, x, y)
        return op(x, y)

    return body


_add, _sub = _binary(Operators.__add__, Operators.__radd__), _binary(Operators.__sub__, Operators.__rsub__)
_mul = _scaling(_binary(Operators.__mul__, Operators.__rmul__))
_div = _scaling(_binary(Operators.__truediv__, Operators.__rtruediv__, to_float=True))
_pow = _binary(Operators.__pow__, Operators.__rpow__)
_floor_divide = _binary(Operators.__floordiv__, Operators.__rfloordiv__)
_trunc_divide = _binary(
    ops.arithmetic.trunc_divide_op, lambda y, x: ops.arithmetic.trunc_divide_op(constant(x, y), y)
)


def _plus_multiple(op: Any, x: Any, y: Any, old_style: Any, alpha: Any) -> Tensor:
    """`op(x, alpha * y)`. torch still takes the old order, `add(x, alpha, y)`."""
    alpha, y = (alpha, y) if old_style is None else (y, old_style)
    if type(alpha) is int and alpha == 1:
        return op(x, y)
    if isinstance(alpha := number(alpha), float) and not common_format(x, y).is_float:
        raise RuntimeError("For integral input tensors, argument alpha must not be a floating point number.")
    return rounded_once(lambda x, y: op(x, y * alpha), x, y)


@functions.with_in_place
def add(input: Any, other: Any, _other: Any = None, *, alpha: Number = 1) -> Tensor:
    """`input + alpha * other`."""
    return _plus_multiple(_add, input, other, _other, alpha)


@functions.with_in_place
def sub(input: Any, other: Any, _other: Any = None, *, alpha: Number = 1) -> Tensor:
    """`input - alpha * other`."""
    if any(isinstance(each, Tensor) and each._format is bool_ for each in (input, other)):
        raise RuntimeError("Subtraction, the `-` operator, with a bool tensor is not supported; use ~ or ^")
    return _plus_multiple(_sub, input, other, _other, alpha)


@functions.with_in_place
def mul(input: Any, other: Any) -> Tensor:
    """`input * other`."""
    return _mul(input, other)


@functions.with_in_place
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """`input / other`, a float even for integers, unless `rounding_mode` is "floor" or "trunc"."""
    if (op := {None: _div, "floor": _floor_divide, "trunc": _trunc_divide}.get(rounding_mode)) is None:
        raise RuntimeError(f"div: rounding_mode must be None, 'trunc' or 'floor', got {rounding_mode!r}")
    return op(input, other)


@functions.with_in_place
def pow(input: Any, exponent: Any) -> Tensor:
    """`input ** exponent`."""
    if not isinstance(input, Tensor) and not isinstance(exponent, Tensor):
        raise TypeError("pow: the input or the exponent must be a Tensor")
    return _pow(input, exponent)


@functions.with_in_place
def fmod(input: Tensor, other: Any) -> Tensor:
    """The remainder of a division, with the sign of `input`."""
    size = ops.remainder(*(builtins.abs(each) for each in promoted(input, other)))
    return select(input < 0, -size, size)


def _of_two(op: Callable[[Any, Any], Tensor], doc: str | None) -> Callable[..., Tensor]:
    def body(input: Any, other: Any) -> Tensor:
        return op(input, other)

    body.__doc__ = doc
    return body


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    refuse_float8("hypot", x._format)
    return as_type(ops.hypot(as_type(x, float64), as_type(constant(y, x), float64)), x._format)


_OF_TWO = {
    "maximum": (_binary(lambda x, y: _writable(ops.maximum(x, y))), ops.maximum.__doc__),
    "minimum": (_binary(lambda x, y: _writable(ops.minimum(x, y))), ops.minimum.__doc__),
    "hypot": (
        _binary(_hypot, to_float=True),
        "`sqrt(input**2 + other**2)`, without overflow of the squares.",
    ),
    "logaddexp": (
        _binary(lambda x, y: rounded_once(ops.logaddexp, x, y), to_float=True),
        ops.logaddexp.__doc__,
    ),
    "floor_divide": (_floor_divide, "`input // other`."),
    "remainder": (_binary(Operators.__mod__, Operators.__rmod__), "`input % other`."),
    "bitwise_left_shift": (_binary(Operators.__lshift__, Operators.__rlshift__), "`input << other`."),
    "bitwise_right_shift": (_binary(Operators.__rshift__, Operators.__rrshift__), "`input >> other`."),
}
_SAME_IN_PADDLE = """eq ne lt le gt ge logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor
    fmax fmin atan2"""
for _name in _SAME_IN_PADDLE.split():
    _op = getattr(ops, _name)
    _OF_TWO[_name] = _binary(_op, to_float=_name == "atan2"), _op.__doc__
for _name, (_op, _doc) in _OF_TWO.items():
    functions.add(_of_two(_op, _doc), _name, in_place=True)
functions.alias(subtract="sub", multiply="mul", divide="div", true_divide="div", arctan2="atan2")
functions.alias(not_equal="ne", less="lt", less_equal="le", greater="gt", greater_equal="ge")


@functions
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> Tensor:
    """Whether `abs(input - other) <= atol + rtol * abs(other)`, for each element."""
    x, y = ops.broadcast_tensors([input, other])
    return ops.isclose(x, y, rtol, atol, equal_nan)


@functions
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds for every element."""
    return bool(ops.all(isclose(input, other, rtol, atol, equal_nan)))


@functions
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and values."""
    return input.shape == other.shape and bool(ops.equal_all(*promoted(input, other)))


# ---- Three operands


def _add_product(formula: Any, x: Tensor, factors: tuple[Any, ...], value: Any, *named: Any) -> Tensor:
    """`addcmul` or `addcdiv`. torch still takes the old order, with the value first."""
    *old_style, a, b = (*factors, *(each for each in named if each is not None))
    value = number(old_style[0] if old_style else value)
    return rounded_once(lambda x, a, b: x + formula(a * value, b), x, a, b)


@functions.with_in_place
def addcmul(input: Tensor, *factors: Any, tensor1: Any = None, tensor2: Any = None, value: Any = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return _add_product(_mul, input, factors, value, tensor1, tensor2)


@functions.with_in_place
def addcdiv(input: Tensor, *factors: Any, tensor1: Any = None, tensor2: Any = None, value: Any = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return _add_product(_div, input, factors, value, tensor1, tensor2)


@functions.with_in_place
def lerp(input: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
    """`input + weight * (end - input)`."""
    if isinstance(weight, Tensor) and weight.ndim and weight._format is not input._format:
        torch_refuses(f"lerp: expected dtype {input.dtype} for `weight`, got {weight.dtype}")
    return ops.lerp(input, end, constant(weight, input) if isinstance(weight, Tensor) else weight)


@functions.with_in_place
def clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """Each element, limited to the range from `min` to `max`, which may be tensors."""
    if min is None and max is None:
        raise RuntimeError("torch.clamp: At least one of 'min' or 'max' must not be None")
    x, *limits = promoted(input, *(each for each in (min, max) if each is not None))
    low, high = (None if min is None else limits[0]), (None if max is None else limits[-1])
    if not any(isinstance(each, Tensor) for each in limits):
        for each in limits if x._format.is_float else ():
            scalar(each, x._format)
        return _writable(bounds.clip_op(x, low=low, high=high))
    x = x if low is None else select((x < low) | (low != low), low, x)
    return x if high is None else select((x > high) | (high != high), high, x)


@functions.with_in_place
def clamp_min(input: Tensor, min: Any) -> Tensor:
    """`clamp` from below."""
    return clamp(input, min)


@functions.with_in_place
def clamp_max(input: Tensor, max: Any) -> Tensor:
    """`clamp` from above."""
    return clamp(input, None, max)


functions.alias(clip="clamp")


@functions.not_a_method
def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """`input` where `condition` holds, and `other` elsewhere. With neither, the indices at which it holds."""
    if input is None and other is None:
        return ops.nonzero(condition, as_tuple=True)
    if condition._format is not bool_:
        raise RuntimeError(f"where expected condition to be a boolean tensor, but got {condition.dtype}")
    choices = promoted(input, other)
    dtype = common_format(*choices)
    for each in choices if not condition.is_cpu else ():  # only on the host may a number overflow to inf
        if not isinstance(each, Tensor):
            scalar(each, dtype)
    return select(condition, *(constant(each, condition, dtype) for each in choices))
