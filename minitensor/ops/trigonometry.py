"""The circular and hyperbolic functions, and their inverses. `tanh` is in `elementary.py`."""

import math

import numpy as np

from minitensor.core.op import define_op
from minitensor.core.rounding import Array, in_float64
from minitensor.ops.typing import Tensor

from .arguments import api, unary
from .elementary import rsqrt, square
from .in_place import in_place_form
from .promotion import to_float

__all__ = [
    "acos", "acos_", "acosh", "acosh_", "asin", "asin_", "asinh", "asinh_", "atan", "atan2", "atan_", "atanh",
    "atanh_", "cos", "cos_", "cosh", "cosh_", "deg2rad", "rad2deg", "sin", "sin_", "sinh", "sinh_", "tan",
    "tan_",
]  # fmt: skip


@unary("sin", out=True)
def sin(x: Array) -> Array:
    """The sine of each element."""
    return in_float64(np.sin, x)


@sin.derivative("x")
def _sin_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad * cos(x)


@unary("cos", out=True)
def cos(x: Array) -> Array:
    """The cosine of each element."""
    return in_float64(np.cos, x)


@cos.derivative("x")
def _cos_dx(grad: Tensor, x: Tensor) -> Tensor:
    return -grad * sin(x)


@unary("tan")
def tan(x: Array) -> Array:
    """The tangent of each element."""
    return in_float64(np.tan, x)


@tan.derivative("x")
def _tan_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad / square(cos(x))


@unary("asin")
def asin(x: Array) -> Array:
    """The inverse sine of each element."""
    return in_float64(np.arcsin, x)


@asin.derivative("x")
def _asin_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad * rsqrt(1 - x * x)


@unary("acos", out=True)
def acos(x: Array) -> Array:
    """The inverse cosine of each element."""
    return in_float64(np.arccos, x)


@acos.derivative("x")
def _acos_dx(grad: Tensor, x: Tensor) -> Tensor:
    return -grad * rsqrt(1 - x * x)


@unary("atan")
def atan(x: Array) -> Array:
    """The inverse tangent of each element."""
    return in_float64(np.arctan, x)


@atan.derivative("x")
def _atan_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad / (1 + x * x)


@unary("sinh", out=True)
def sinh(x: Array) -> Array:
    """The hyperbolic sine of each element."""
    return in_float64(np.sinh, x)


@sinh.derivative("x")
def _sinh_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad * cosh(x)


@unary("cosh", out=True)
def cosh(x: Array) -> Array:
    """The hyperbolic cosine of each element."""
    return in_float64(np.cosh, x)


@cosh.derivative("x")
def _cosh_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad * sinh(x)


@unary("atanh", out=True)
def atanh(x: Array) -> Array:
    """The inverse hyperbolic tangent of each element."""
    return in_float64(np.arctanh, x)


@atanh.derivative("x")
def _atanh_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad / (1 - x * x)


@unary("asinh")
def asinh(x: Array) -> Array:
    """The inverse hyperbolic sine of each element."""
    return in_float64(np.arcsinh, x)


@asinh.derivative("x")
def _asinh_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad * rsqrt(x * x + 1)


@unary("acosh", out=True)
def acosh(x: Array) -> Array:
    """The inverse hyperbolic cosine of each element."""
    return in_float64(np.arccosh, x)


@acosh.derivative("x")
def _acosh_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad * rsqrt(x * x - 1)


@define_op("atan2", promote=to_float)
def _atan2(x: Array, y: Array) -> Array:
    return in_float64(np.arctan2, x, y)


@_atan2.derivative("x", "y")
def _atan2_d(grad: Tensor, x: Tensor, y: Tensor, position: int) -> Tensor:
    return grad * (-x if position else y) / (x * x + y * y)


@api()
def atan2(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The angle of each point (y, x), in radians."""
    return _atan2(x, y)


@api()
def deg2rad(x: Tensor, name: str | None = None) -> Tensor:
    """Degrees as radians."""
    return x * (math.pi / 180)


@api()
def rad2deg(x: Tensor, name: str | None = None) -> Tensor:
    """Radians as degrees."""
    return x * (180 / math.pi)


acos_ = in_place_form(acos)
acosh_ = in_place_form(acosh)
asin_ = in_place_form(asin)
asinh_ = in_place_form(asinh)
atan_ = in_place_form(atan)
atanh_ = in_place_form(atanh)
cos_ = in_place_form(cos)
cosh_ = in_place_form(cosh)
sin_ = in_place_form(sin)
sinh_ = in_place_form(sinh)
tan_ = in_place_form(tan)


class TrigonometryMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    acos, acos_ = acos, acos_
    acosh, acosh_ = acosh, acosh_
    asin, asin_ = asin, asin_
    asinh, asinh_ = asinh, asinh_
    atan, atan_ = atan, atan_
    atan2 = atan2
    atanh, atanh_ = atanh, atanh_
    cos, cos_ = cos, cos_
    cosh, cosh_ = cosh, cosh_
    deg2rad = deg2rad
    rad2deg = rad2deg
    sin, sin_ = sin, sin_
    sinh, sinh_ = sinh, sinh_
    tan, tan_ = tan, tan_
