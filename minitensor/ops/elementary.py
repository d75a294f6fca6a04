"""Functions of one element. Each derivative sits under its rule."""

import math
import operator
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from minitensor.core.op import define_op
from minitensor.core.promotion import same
from minitensor.core.rounding import Array, in_float64
from minitensor.ops.typing import Tensor

from .arguments import api, number, unary
from .in_place import in_place_form
from .promotion import to_float
from .selection import select

__all__ = [
    "abs", "abs_", "ceil", "erf", "erf_", "erfinv", "exp", "expm1", "expm1_", "floor", "frac", "frac_", "log",
    "log1p", "log1p_", "log2", "log2_", "log10", "log10_", "log_", "logit", "logit_", "reciprocal", "round",
    "rsqrt", "sigmoid", "sign", "sqrt", "square", "square_", "tanh", "tanh_", "trunc", "trunc_",
]  # fmt: skip


@unary("exp", out=True)
def exp(x: Array) -> Array:
    """e to the power of each element."""
    return in_float64(np.exp, np.asarray(x, order="C"))


@exp.derivative("x", one_step=True)
def _exp_dx(grad: Tensor, out: Tensor) -> Tensor:
    return grad * out


@unary("expm1", out=True)
def expm1(x: Array) -> Array:
    """`exp(x) - 1`, accurate near zero."""
    return in_float64(np.expm1, x)


@expm1.derivative("x")
def _expm1_dx(grad: Tensor, out: Tensor) -> Tensor:
    return grad * (out + 1)


@unary("log", out=True)
def log(x: Array) -> Array:
    """The natural logarithm of each element."""
    return in_float64(np.log, x)


@log.derivative("x", one_step=True)
def _log_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad / x


@unary("log2", out=True)
def log2(x: Array) -> Array:
    """The logarithm to base 2 of each element."""
    return in_float64(np.log2, x)


@log2.derivative("x")
def _log2_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad / (x * math.log(2))


@unary("log10", out=True)
def log10(x: Array) -> Array:
    """The logarithm to base 10 of each element."""
    return in_float64(np.log10, x)


@log10.derivative("x")
def _log10_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad / (x * math.log(10))


@unary("log1p", out=True)
def log1p(x: Array) -> Array:
    """`log(1 + x)`, accurate near zero."""
    return in_float64(np.log1p, x)


@log1p.derivative("x")
def _log1p_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad / (x + 1)


@unary("sqrt", out=True)
def sqrt(x: Array) -> Array:
    """The square root of each element."""
    return np.sqrt(x)


@sqrt.derivative("x")
def _sqrt_dx(grad: Tensor, out: Tensor) -> Tensor:
    return grad * 0.5 / out


@unary("rsqrt", out=True)
def rsqrt(x: Array) -> Array:
    """`1 / sqrt(x)`."""
    return 1 / np.sqrt(x)


@rsqrt.derivative("x")
def _rsqrt_dx(grad: Tensor, out: Tensor) -> Tensor:
    return grad * -0.5 * out * out * out


@unary("square", promote=same)
def square(x: Array) -> Array:
    """`x * x`."""
    return x * x


@square.derivative("x")
def _square_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad * 2 * x


@unary("reciprocal")
def reciprocal(x: Array) -> Array:
    """`1 / x`."""
    return 1 / x


@reciprocal.derivative("x")
def _reciprocal_dx(grad: Tensor, out: Tensor) -> Tensor:
    return -grad * out * out


@unary("abs", out=True, promote=same)
def abs(x: Array) -> Array:
    """The magnitude of each element."""
    return np.abs(x)


@abs.derivative("x", one_step=True)
def _abs_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad * sign(x)


@unary("tanh", out=True)
def tanh(x: Array) -> Array:
    """The hyperbolic tangent of each element."""
    return in_float64(np.tanh, np.asarray(x, order="C"))


@tanh.derivative("x")
def _tanh_dx(grad: Tensor, out: Tensor) -> Tensor:
    return grad * (1 - out * out)


def logistic(x: Array) -> Array:
    """`1 / (1 + exp(-x))`, for the rules that build on it."""
    return in_float64(lambda x: 1 / (1 + np.exp(-x)), x)


@unary("sigmoid", out=True)
def sigmoid(x: Array) -> Array:
    """`1 / (1 + exp(-x))`."""
    # Near 0, `1 + exp(-x)` would make ties that hang on the last bit of exp, and so on the CPU.
    return in_float64(lambda x: 1 / (2 + np.expm1(-x)), np.asarray(x, order="C"))


@sigmoid.derivative("x")
def _sigmoid_dx(grad: Tensor, out: Tensor) -> Tensor:
    return grad * out * (1 - out)


@define_op("logit", promote=to_float)
def _logit(x: Array, *, eps: float | None) -> Array:
    return in_float64(lambda p: np.log(p / (1 - p)), np.asarray(np.clip(x, eps, 1 - eps)) if eps else x)


@_logit.derivative("x")
def _logit_dx(grad: Tensor, x: Tensor, eps: float | None) -> Tensor:
    slope = grad / (x * (1 - x))
    return select((x < eps) | (x > 1 - eps), 0.0, slope) if eps else slope


@api()
def logit(x: Tensor, eps: float | None = None, name: str | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, `x` is first kept that far away from 0 and 1."""
    return _logit(x, eps=eps and number(eps))


def error_function(x: Array, form: Callable[[float], float] = math.erf) -> Array:
    """The array rule of `erf`, or of its complement, which NumPy lacks."""
    values = np.fromiter(map(form, x.ravel().tolist()), x.dtype, x.size)
    return values.reshape(x.shape)


@unary("erf")
def erf(x: Array) -> Array:
    """The Gauss error function of each element."""
    return error_function(x)


@erf.derivative("x")
def _erf_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad * exp(-x * x) * (2 / math.sqrt(math.pi))


def _inverse_error(y: float) -> float:
    if not -1 < y < 1:
        return y * math.inf if y in (-1, 1) else math.nan
    x = math.copysign(NormalDist().inv_cdf((1 - math.fabs(y)) / 2), y) / math.sqrt(2)
    # Near zero, 1 - y has lost the last digits of y. One step of Newton's method brings them back.
    return x - (math.erf(x) - y) * math.exp(x * x) * math.sqrt(math.pi) / 2 if -0.5 < y < 0.5 else x


@unary("erfinv")
def erfinv(x: Array) -> Array:
    """The inverse of `erf`."""
    return np.fromiter(map(_inverse_error, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


@erfinv.derivative("x")
def _erfinv_dx(grad: Tensor, out: Tensor) -> Tensor:
    return grad * exp(out * out) * (math.sqrt(math.pi) / 2)


@unary("sign", out=True, promote=same)
def sign(x: Array) -> Array:
    """-1, 0 or 1 for each element."""
    return np.sign(x)


@unary("floor", out=True, promote=same)
def floor(x: Array) -> Array:
    """Each element rounded down to a whole number."""
    return np.floor(x)


@unary("ceil", out=True, promote=same)
def ceil(x: Array) -> Array:
    """Each element rounded up to a whole number."""
    return np.ceil(x)


@define_op("trunc")
def _trunc(x: Array) -> Array:
    return np.trunc(x)


@api()
def trunc(input: Tensor, name: str | None = None) -> Tensor:
    """Each element rounded towards zero."""
    return _trunc(input)


@api(out=True)
def frac(x: Tensor, name: str | None = None) -> Tensor:
    """`x - trunc(x)`."""
    return x - _trunc(x)


@define_op("round")
def _round(x: Array, *, decimals: int) -> Array:
    return np.round(x, decimals).copy()


@api(out=True)
def round(x: Tensor, decimals: int = 0, name: str | None = None) -> Tensor:
    """Each element rounded to `decimals` places, ties to even."""
    return _round(x, decimals=operator.index(decimals))


@sign.derivative("x", one_step=True)
@floor.derivative("x", one_step=True)
@ceil.derivative("x", one_step=True)
@_trunc.derivative("x", one_step=True)
@_round.derivative("x", one_step=True)
def _flat_dx(grad: Tensor) -> Tensor:
    """A staircase has no slope."""
    return grad._like(np.zeros_like(grad._array))


abs_ = in_place_form(abs)
erf_ = in_place_form(erf)
expm1_ = in_place_form(expm1)
frac_ = in_place_form(frac)
log_ = in_place_form(log)
log10_ = in_place_form(log10)
log1p_ = in_place_form(log1p)
log2_ = in_place_form(log2)
logit_ = in_place_form(logit)
square_ = in_place_form(square)
tanh_ = in_place_form(tanh)
trunc_ = in_place_form(trunc)


class ElementaryMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    abs, abs_ = abs, abs_
    ceil, ceil_ = ceil, in_place_form(ceil)
    erf = erf
    erfinv, erfinv_ = erfinv, in_place_form(erfinv)
    exp, exp_ = exp, in_place_form(exp)
    expm1 = expm1
    floor, floor_ = floor, in_place_form(floor)
    frac, frac_ = frac, frac_
    log, log_ = log, log_
    log10, log10_ = log10, log10_
    log1p, log1p_ = log1p, log1p_
    log2, log2_ = log2, log2_
    logit, logit_ = logit, logit_
    reciprocal, reciprocal_ = reciprocal, in_place_form(reciprocal)
    round, round_ = round, in_place_form(round)
    rsqrt, rsqrt_ = rsqrt, in_place_form(rsqrt)
    sigmoid, sigmoid_ = sigmoid, in_place_form(sigmoid)
    sign = sign
    sqrt, sqrt_ = sqrt, in_place_form(sqrt)
    square, square_ = square, square_
    tanh, tanh_ = tanh, tanh_
    trunc, trunc_ = trunc, trunc_
