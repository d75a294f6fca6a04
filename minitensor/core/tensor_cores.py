"""The arithmetic of real matrix units: what they make of their operands, and how NVIDIA's add.

Khattak and Mikaitis, "Accurate Models of NVIDIA Tensor Cores" (doi:10.1145/3830409), recorded it on chips.
"""

import functools
import math

import numpy as np

from minitensor import kernels
from minitensor.device import Adder, MatrixUnit, ShortFloat, shortens

from .formats import FORMAT_OF, as_format
from .rounding import Array, ignore_float_errors, round_nearest, widen


@ignore_float_errors
def block_product(a: Array, b: Array, adder: Adder, sums: Array | None = None) -> Array:
    """The definition of a tensor core's `sums + a @ b`, in float32. Each operand is in its own format.

    Every step is exact in float64, so only `_cut` loses anything. inf and NaN behave as in any sum.
    """
    sums = np.zeros((*a.shape[:-1], b.shape[-1]), np.float32) if sums is None else sums
    a_exponents, b_exponents = _exponents(a), _exponents(b)
    a, b, terms = widen(a).astype(np.float64), widen(b).astype(np.float64), a.shape[-1]
    for first in range(0, terms, adder.block):
        block = range(first, min(first + adder.block, terms))
        # A product is not normalized: its exponent is the sum of its factors'.
        exponents = (a_exponents[..., :, k, None] + b_exponents[..., None, k, :] for k in block)
        largest = functools.reduce(np.maximum, exponents, np.maximum(_exponents(sums), adder.floor))
        step = np.ldexp(1.0, largest - adder.fraction_bits)
        total = sum((_cut(a[..., :, k, None] * b[..., None, k, :], step) for k in block), _cut(sums, step))
        last_bit = np.maximum(_exponents(total), -126) - min(adder.fraction_bits, 23)
        sums = (_cut(total, np.ldexp(1.0, last_bit)) + 0.0).astype(np.float32)  # adding 0 turns -0 into 0
    return sums


def _cut(x: Array, step: Array) -> Array:
    """Toward zero, to a multiple of `step`."""
    return np.trunc(x / step) * step


def _exponents(x: Array) -> Array:
    """A subnormal has its format's least exponent, and a zero has one too low to count."""
    wide = widen(x)
    return np.where(wide == 0, -9999, np.maximum(np.frexp(wide)[1] - 1, least_exponent(x.dtype)))


def least_exponent(dtype: np.dtype) -> int:
    """That of the format's smallest normal number."""
    return int(math.log2(FORMAT_OF[dtype].smallest_normal))


def shorten(x: Array, short: ShortFloat) -> Array:
    """float32 with only the fraction bits that TF32 or HF32 has."""
    bits, dropped = x.view(np.uint32), 23 - short.fraction_bits
    if x.size and kernels.worth_compiling("shorten", 5 * x.size):
        return kernels.convert.shorten(bits, dropped, short.rounds).view(np.float32)
    if short.rounds:
        size = bits & 0x7FFFFFFF
        nearest = bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1)  # a tie goes to even
        bits = np.select([size > 0x7F800000, size < 0x800000], [bits | 0x400000, bits - size], nearest)
    return np.asarray(bits >> dropped << dropped, order="C").view(np.float32)


def take_in(unit: MatrixUnit, a: Array, b: Array) -> tuple[MatrixUnit, Array, Array]:
    """Two operands as a matrix unit takes them, after a unit that has only to multiply them."""
    if unit.short:
        if not shortens(unit):
            return MatrixUnit(), a, b
        return unit._replace(short=None), shorten(widen(a), unit.short), shorten(widen(b), unit.short)
    if unit.adder:
        format = as_format(unit.operands)
        a, b = (x if FORMAT_OF[x.dtype].is_narrow else round_nearest(x, format) for x in (a, b))
    return unit, a, b
