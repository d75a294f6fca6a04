"""Elementwise arithmetic on two operands. The second may be a Python number, which is not rounded first."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor._errors import one_of
from minitensor.core import basics
from minitensor.core.basics import pass_through
from minitensor.core.mutation import in_place
from minitensor.core.op import define_op
from minitensor.core.promotion import same
from minitensor.core.rounding import Array, in_float64
from minitensor.core.tensor import Number
from minitensor.ops.typing import Tensor

from . import elementary
from .arguments import api, constant, number, tensor_list
from .bounds import clip as clip
from .bounds import maximum as maximum
from .in_place import in_place_form
from .promotion import promoted, to_float
from .selection import select

__all__ = [
    "add", "add_n", "div", "div_", "divide", "divide_", "floor_divide", "floor_divide_", "floor_mod",
    "floor_mod_", "hypot", "hypot_", "increment", "lerp", "logaddexp", "mod", "mod_", "mul", "multiply",
    "multiply_", "neg", "neg_", "negative", "pow", "pow_", "remainder", "remainder_", "scale", "sub", "sub_",
    "subtract", "subtract_", "true_divide",
]  # fmt: skip


_add = basics.add.named("elementwise_add", promote=promoted)


@api(out=True)
def add(x: Tensor, y: Tensor, name: str | None = None, *, alpha: Number = 1) -> Tensor:
    """`x + alpha * y`."""
    return _add(x, y if alpha == 1 else y * alpha)


@define_op("elementwise_sub:subtract", promote=promoted)
def _subtract(x: Array, y: Array) -> Array:
    return x - y


_subtract.derivative("x", one_step=True)(pass_through)


@_subtract.derivative("y", one_step=True)
def _subtract_dy(grad: Tensor) -> Tensor:
    return -grad


@api(out=True)
def subtract(x: Tensor, y: Tensor, name: str | None = None, *, alpha: Number = 1) -> Tensor:
    """`x - alpha * y`."""
    return _subtract(x, y if alpha == 1 else y * alpha)


@define_op("elementwise_mul:multiply", promote=promoted)
def _multiply(x: Array, y: Array) -> Array:
    return x * y


@_multiply.derivative("x", one_step=True)
def _multiply_dx(grad: Tensor, y: Tensor) -> Tensor:
    return grad * y


@_multiply.derivative("y", one_step=True)
def _multiply_dy(grad: Tensor, x: Tensor) -> Tensor:
    return grad * x


@api(out=True)
def multiply(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """`x * y`."""
    return _multiply(x, y)


@define_op("elementwise_div:divide", promote=to_float)
def _divide(x: Array, y: Array) -> Array:
    return x / y


@_divide.derivative("x", one_step=True)
def _divide_dx(grad: Tensor, y: Tensor) -> Tensor:
    return grad / y


@_divide.derivative("y")
def _divide_dy(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return -grad * (x / y / y)


@api(out=True)
def divide(x: Tensor, y: Tensor, name: str | None = None, *, rounding_mode: str | None = None) -> Tensor:
    """`x / y`, a float even for integers, unless `rounding_mode` is "floor" or "trunc"."""
    if one_of("divide", "rounding_mode", rounding_mode, (None, "floor", "trunc")) is None:
        return _divide(x, y)
    return _floor_divide(x, y) if rounding_mode == "floor" else trunc_divide_op(x, y)


@api(out=True)
def true_divide(input: Tensor, other: Tensor) -> Tensor:
    """`input / other`."""
    return _divide(input, other)


def _nonzero(x: Array, y: Array) -> Array:
    """`y`, checked: integers have no inf to give for a division by zero."""
    if np.result_type(x, y).kind != "f" and not np.all(y):
        raise ZeroDivisionError("integer division by zero")
    return y


@define_op("elementwise_floordiv:floor_divide", promote=promoted)
def _floor_divide(x: Array, y: Array) -> Array:
    return x // _nonzero(x, y)


@define_op("trunc_divide", promote=promoted)
def trunc_divide_op(x: Array, y: Array) -> Array:
    return (x - np.fmod(x, _nonzero(x, y))) // y if x.dtype.kind != "f" else np.trunc(x / y)


@api(out=True)
def floor_divide(x: Tensor, y: Tensor | Number, name: str | None = None) -> Tensor:
    """`x // y`."""
    return _floor_divide(x, y if isinstance(y, Tensor) else number(y))


@define_op("elementwise_mod:remainder", promote=promoted)
def _remainder(x: Array, y: Array) -> Array:
    return x % _nonzero(x, y)


_remainder.derivative("x", one_step=True)(pass_through)


@_remainder.derivative("y")
def _remainder_dy(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return -grad * (x // y)


@api(out=True)
def remainder(x: Tensor, y: Tensor | Number, name: str | None = None) -> Tensor:
    """`x % y`, with the sign of `y`."""
    return _remainder(x, y if isinstance(y, Tensor) else number(y))


@define_op("elementwise_pow:pow", promote=promoted)
def _pow(x: Array, y: Array) -> Array:
    dtype = np.result_type(x, y)
    if isinstance(y, int | float) and y == 2:
        return x * x
    if isinstance(y, int | float) and y == 3 and dtype == np.float32:
        return in_float64(lambda x: x * x * x, x)  # as in GELU, and far quicker than `power`
    return in_float64(np.power, np.asarray(x, dtype), y) if dtype.kind == "f" else x**y


@_pow.derivative("x")
def _pow_dx(grad: Tensor, x: Tensor, y: Any) -> Tensor:
    lower = select(y == 0, 1.0, y - 1) if isinstance(y, Tensor) else y - 1 if y else 1  # never 0 * 0**-1
    return grad * (y * x**lower)


@_pow.derivative("y")
def _pow_dy(grad: Tensor, x: Any, y: Tensor) -> Tensor:
    x = constant(x, y)
    return grad * x**y * elementary.log(select(x == 0, 1.0, x))


_pow_number = _pow.named("pow")


@api(out=True, exponent="y")
def pow(x: Tensor, y: Tensor | Number, name: str | None = None) -> Tensor:
    """`x ** y`."""
    return _pow(x, y) if isinstance(y, Tensor) else _pow_number(x, number(y))


@define_op("scale")
def _scale(x: Array, *, factor: Number, bias: Number, bias_first: bool) -> Array:
    if x.dtype.kind != "f":  # Paddle takes both numbers in the tensor's type
        factor, bias = int(factor), int(bias)
    return (x + bias) * factor if bias_first else x * factor + bias if bias else x * factor


@_scale.derivative("x", one_step=True)
def _scale_dx(grad: Tensor, factor: Number) -> Tensor:
    return grad * factor


@api()
def scale(
    x: Tensor,
    scale: Number | Tensor = 1.0,
    bias: Number = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`x * scale + bias`, or `(x + bias) * scale`, then the activation `act` if there is one."""
    result = _scale(x, factor=number(scale), bias=number(bias), bias_first=not bias_after_scale)
    match one_of("scale", "act", act, (None, "relu", "sigmoid", "tanh")):
        case None:
            return result
        case "relu":
            return select(result <= 0, 0, result)
    return getattr(elementary, str(act))(result)


@api()
def neg(x: Tensor, name: str | None = None) -> Tensor:
    """`-x`."""
    return -x


@api()
def increment(x: Tensor, value: Number = 1.0, name: str | None = None) -> Tensor:
    """Add `value` to a tensor of one element, in place."""
    if x._array.size != 1:
        raise ValueError(f"x must have one element, but its shape is {list(x.shape)}")
    return in_place(scale, x, bias=value)


@define_op("sum:add_n")
def _add_n(*xs: Array) -> Array:
    if len({x.shape for x in xs}) > 1:
        raise ValueError("the inputs must have the same shape")
    return sum(xs[1:], xs[0].copy())


_add_n.derivative("xs", one_step=True)(pass_through)


@api()
def add_n(inputs: Tensor | Sequence[Tensor], name: str | None = None) -> Tensor:
    """The elementwise sum of tensors of one shape, rounded once."""
    return _add_n(*tensor_list("inputs", [inputs] if isinstance(inputs, Tensor) else inputs))


@define_op("lerp", promote=same)
def _lerp(x: Array, y: Array, weight: Array) -> Array:
    return x + weight * (y - x)


@_lerp.derivative("x", "y")
def _lerp_d(grad: Tensor, weight: Tensor, position: int) -> Tensor:
    return grad * (weight if position else 1 - weight)


@_lerp.derivative("weight")
def _lerp_dweight(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return grad * (y - x)


@api()
def lerp(x: Tensor, y: Tensor, weight: Tensor | float, name: str | None = None) -> Tensor:
    """`x + weight * (y - x)`."""
    return _lerp(x, y, weight if isinstance(weight, Tensor) else number(weight))


@api()
def hypot(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """`sqrt(x**2 + y**2)`, step by step as in Paddle, so the squares can overflow."""
    return elementary.sqrt(x**2 + y**2)


@api()
def logaddexp(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """`log(exp(x) + exp(y))`, without overflow."""
    return elementary.log1p(elementary.exp(-abs(x - y))) + maximum(x, y)


div, floor_mod, mod, mul, negative, sub = divide, remainder, remainder, multiply, neg, subtract


div_ = in_place_form(div)
divide_ = in_place_form(divide)
floor_divide_ = in_place_form(floor_divide)
floor_mod_ = in_place_form(floor_mod)
hypot_ = in_place_form(hypot)
mod_ = in_place_form(mod)
multiply_ = in_place_form(multiply)
neg_ = in_place_form(neg)
pow_ = in_place_form(pow)
remainder_ = in_place_form(remainder)
sub_ = in_place_form(sub)
subtract_ = in_place_form(subtract)


class ArithmeticMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    add, add_ = add, in_place_form(add)
    add_n = add_n
    div, div_ = div, div_
    divide, divide_ = divide, divide_
    floor_divide, floor_divide_ = floor_divide, floor_divide_
    floor_mod, floor_mod_ = floor_mod, floor_mod_
    hypot, hypot_ = hypot, hypot_
    increment = increment
    lerp, lerp_ = lerp, in_place_form(lerp)
    logaddexp = logaddexp
    mod, mod_ = mod, mod_
    mul, mul_ = mul, in_place_form(mul)
    multiply, multiply_ = multiply, multiply_
    neg, neg_ = neg, neg_
    negative = negative
    pow, pow_ = pow, pow_
    remainder, remainder_ = remainder, remainder_
    scale, scale_ = scale, in_place_form(scale)
    sub, sub_ = sub, sub_
    subtract, subtract_ = subtract, subtract_
    true_divide = true_divide
