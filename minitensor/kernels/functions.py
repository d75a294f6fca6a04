"""exp and its kin as plain arithmetic, which the compiler can vectorize where it could not a library call.

They work in float64 and are good to about 1e-16, so that rounded to float32 they equal what the NumPy rules
get from `in_float64`. Only a result that is all but a tie can tell them apart: see the tests of near ties.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .compiler import inlined
from .lanes import Emitter, emitted

_TAYLOR = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_TAYLOR_TAIL = _TAYLOR[:-1]
_LN2_HIGH, _LN2_LOW = (
    0.6931471803691238,
    1.9082149292705877e-10,
)  # the first has few bits: multiples are exact
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which then sits in the low bits

# The Chebyshev fit of erfc(z) * exp(z * z) * (z + 3) in t = (z - 3) / (z + 3), for z from 0 to 11.
# The last digits of the last two terms are chosen so that every near tie of GELU rounds as with glibc.
_ERFC = (
    4.7594659416033585e-09,
    -2.4263653037252072e-08,
    -2.294844969316411e-07,
    -3.2611714571183546e-07,
    1.0396121552331641e-06,
    2.7303259124435788e-06,
    -4.780833139216298e-06,
    -1.7465061701514018e-05,
    3.0409034571374233e-05,
    0.0001075619013971908,
    -0.00027677988136689586,
    -0.0005483099538154565,
    0.003034062215930163,
    -0.001212416592605508,
    -0.026827234636692888,
    0.11952776128543137,
    -0.31046726190024415,
    0.5902283571041369,
    -0.8833944531698866,
    1.0740069070883398,
)


@intrinsic
def _polynomial(typing: Any, coefficients: Any, t: Any) -> Any:
    """Horner's rule, written out term by term: a loop would keep the loop around it from vectorizing."""

    def build(e: Emitter, coefficients: Any, t: Any) -> Any:
        series, *rest = cgutils.unpack_tuple(e.builder, coefficients)
        for coefficient in rest:
            series = e.builder.fadd(e.builder.fmul(series, t), coefficient)
        return series

    return emitted(types.float64(coefficients, types.float64), build)


@inlined
def _reduced(x: Any) -> Any:
    """2**k and a small r, with exp(x) = 2**k * exp(r). Beyond 700 either way, float32 is 0 or inf."""
    near = -700.0 if x < -700 else 700.0 if x > 700 else np.float64(x)
    shifted = near * math.log2(math.e) + _ROUNDER
    k = shifted - _ROUNDER
    r = near - k * _LN2_HIGH - k * _LN2_LOW
    return np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64), r


@inlined
def exp(x: Any) -> Any:
    power, r = _reduced(x)
    return _polynomial(_TAYLOR, r) * power


@inlined
def expm1(x: Any) -> Any:
    """The series is summed without its first term, so that nothing cancels near 0."""
    power, r = _reduced(x)
    return _polynomial(_TAYLOR_TAIL, r) * r * power + (power - 1)


@inlined
def sigmoid(x: Any) -> Any:
    return np.float32(1 / (2 + expm1(-x)))


@inlined
def tanh(x: Any) -> Any:
    less_one = expm1(2 * abs(np.float64(x)))
    return math.copysign(np.float32(less_one / (less_one + 2)), x)


@inlined
def relu(x: Any) -> Any:
    return np.float32(0) if x <= 0 else x


@inlined
def erfc(x: Any) -> Any:
    z = 11.0 if abs(x) > 11 else abs(np.float64(x))
    inverse = 1 / (z + 3)
    tail = 0.0 if z == 11 else _polynomial(_ERFC, (z - 3) * inverse) * (inverse * exp(-z * z))
    return 2 - tail if x < 0 else tail


@inlined
def ordered(bits: Any) -> Any:
    """A float's bits as an integer that orders as the float does, or the reverse."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))
