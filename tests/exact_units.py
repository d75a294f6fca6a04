"""A tensor core's sum in exact fractions, and operands that are hard for one."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

# From Khattak and Mikaitis: the block, the fraction bits and the least exponent.
CHIPS = {
    ("v100", "float16"): (4, 23, -132),
    **{(chip, half): (8, 24, -132) for chip in ("a100", "l40s") for half in ("float16", "bfloat16")},
    **{("h100", half): (16, 25, -133) for half in ("float16", "bfloat16")},
    ("a100", "float32"): (4, 24, -132),
    ("l40s", "float32"): (4, 24, -132),
    ("h100", "float32"): (8, 25, -133),
}
FLOAT8_CHIPS = {"l40s": (16, 13, -132), "h100": (32, 13, -133)}


def exponent(value, least):
    return max(math.frexp(value)[1] - 1, least)


def cut(value, power):
    return int(value / Fraction(2) ** power) * Fraction(2) ** power


def dot(row, column, least, block, bits, floor):
    total = Fraction(0)
    for first in range(0, len(row), block):
        pairs = [(x, y) for x, y in zip(row[first:][:block], column[first:][:block], strict=True) if x * y]
        exponents = [exponent(x, least) + exponent(y, least) for x, y in pairs]
        largest = max(floor, *exponents, exponent(total, -126) if total else floor)
        total = sum(cut(term, largest - bits) for term in [total, *(Fraction(x * y) for x, y in pairs)])
        total = cut(total, exponent(total, -126) - min(bits, 23))
    return float(total)


def product(chip, a, b):
    """The float32 sums of two finite matrices. float32 ones are taken as TF32."""
    numbers, least = CHIPS[chip, a.dtype.name], ml_dtypes.finfo(a.dtype).minexp
    if a.dtype == np.float32:
        a, b = ((x.view(np.uint32) & 0xFFFFE000).view(np.float32) for x in (a, b))
    rows, columns = a.astype(float).tolist(), b.T.astype(float).tolist()
    return np.float32([[dot(row, column, least, *numbers) for column in columns] for row in rows])


@np.errstate(all="ignore")
def hard_operands(dtype, m, k, n, seed=0):
    """Pairs of matrices, by name, from ordinary values to both ends of the format."""
    rng, limits = np.random.default_rng(seed), ml_dtypes.finfo(dtype)
    bottom, top = limits.minexp - limits.nmant, limits.maxexp - 2

    def draw(low, high, zeros=0.0, specials=0.0):
        for shape in (m, k), (k, n):
            values = (
                rng.uniform(1, 2, shape) * rng.choice([-1, 1], shape) * 2.0 ** rng.integers(low, high, shape)
            )
            values[rng.random(shape) < zeros] = 0
            rare = rng.random(shape) < specials
            values[rare] = rng.choice([np.inf, -np.inf, np.inf, np.nan], rare.sum())
            yield values.astype(dtype)

    small = max(bottom, -76)  # so that the sums of the wider formats are float32's subnormals
    return {
        "ordinary": [*draw(-3, 3)],
        "wide": [*draw(max(bottom, -40), min(top, 40), zeros=0.2)],
        "sparse": [*draw(bottom, 2, zeros=0.8)],
        "tiny": [*draw(small, small + 14, zeros=0.5)],
        "around 2**-100": [*draw(max(bottom, -56), max(bottom, -56) + 9, zeros=0.7)],
        "huge": [*draw(min(top, 63) - 5, min(top, 63) + 1)],
        "whole range": [*draw(bottom, top, zeros=0.5)],
        "inf and NaN": [*draw(-3, 3, zeros=0.1, specials=0.4 / k)],
        "all just under 2": [
            np.full(shape, 2 - float(limits.eps)).astype(dtype) for shape in ((m, k), (k, n))
        ],
    }


def same_bits(x, y):
    """NaNs count as alike."""
    x, y = (np.where(np.isnan(each), np.nan, each).view(np.uint32) for each in (np.float32(x), np.float32(y)))
    return np.array_equal(x, y)
