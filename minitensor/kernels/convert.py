"""Conversion between float types, and unscaling. Each pass also says whether it met inf or NaN."""

from typing import Any

import numpy as np

from . import threads
from .compiler import kernel
from .halves import flat, load, store


@kernel
def _copy(source: Any, target: Any) -> bool:
    overflow = False
    for i in range(len(source)):
        overflow |= store(target, i, load(source, i))
    return overflow


@kernel
def _multiply(values: Any, factor: Any) -> bool:
    overflow = False
    for i in range(len(values)):
        overflow |= store(values, i, load(values, i) * factor)
    return overflow


@kernel
def _scan(values: Any) -> bool:
    overflow = False
    for i in range(len(values)):
        value = load(values, i)
        overflow |= value - value != 0
    return overflow


@kernel
def _shorten(source: Any, target: Any, dropped: Any, rounds: Any) -> bool:
    for i in range(len(source)):
        bits = source[i]
        size = np.uint32(bits & 0x7FFFFFFF)
        nearest = np.uint32(bits + (1 << dropped - 1) - 1 + (bits >> dropped & 1))
        nearest = np.uint32(
            bits | 0x400000 if size > 0x7F800000 else bits ^ size if size < 0x800000 else nearest
        )
        target[i] = (nearest if rounds else bits) & np.uint32(-1 << dropped)
    return False


def shorten(bits: np.ndarray, dropped: int, rounds: bool) -> np.ndarray:
    """The fast form of `core.tensor_cores.shorten`, on the bits of float32."""
    result = np.empty(bits.shape, bits.dtype)
    threads.run_sliced(_shorten, flat(bits, result), dropped, rounds)
    return result


@kernel
def largest_bits(bits: Any) -> int:
    """Of 16-bit floats, without their signs. Their bits order as their sizes do, with inf and NaN last."""
    top = np.uint16(0)
    for i in range(len(bits)):
        top = max(top, np.uint16(bits[i] & 0x7FFF))
    return int(top)


def any_non_finite(array: np.ndarray) -> bool:
    """Whether a C-contiguous array holds an inf or a NaN."""
    if array.nbytes <= 1 << 21:  # it only reads, and so is over before a second thread has started
        return bool(_scan(*flat(array)))
    return threads.run_sliced(_scan, flat(array))


def convert(array: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, bool]:
    """Widen halves to float32, or round float32 to a half type."""
    result = np.empty(array.shape, dtype)
    return result, threads.run_sliced(_copy, flat(array, result))


def scale_in_place(array: np.ndarray, factor: np.floating) -> bool:
    """Multiply a C-contiguous array by `factor`, rounding back to its dtype."""
    return threads.run_sliced(_multiply, flat(array), factor)
