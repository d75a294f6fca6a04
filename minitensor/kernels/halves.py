"""Reading and writing one element of any float type, inside a kernel.

numba has no half types, so a kernel sees their bits: uint16 stands for float16, int16 for bfloat16.
`load` widens an element and `store` rounds it, so one loop serves every dtype.
"""

from typing import Any

import ml_dtypes
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload, register_jitable

from .compiler import FEATURES, TRIPLE
from .lanes import read, write

STAND_INS = {np.dtype(np.float16): np.dtype(np.uint16), np.dtype(ml_dtypes.bfloat16): np.dtype(np.int16)}


def flat(*arrays: Any) -> list[Any]:
    """Arrays, or None, as a kernel's flat arguments.

    One that is not C-contiguous, aligned and writable is copied, so only read. Each kind would be compiled.
    """
    flattened = [*arrays]
    for i, array in enumerate(arrays):
        if array is not None:
            if not array.flags.carray:
                array = array.copy()
            if array.dtype in STAND_INS:
                array = array.view(STAND_INS[array.dtype])
            flattened[i] = array if array.strides == (array.itemsize,) else array.ravel()
    return flattened


# bfloat16 is the upper half of a float32: 1 sign bit, 8 exponent bits, 7 fraction bits.


def _widen_bfloat16(bits: Any) -> Any:
    return np.uint32(np.uint16(bits) << 16).view(np.float32)


def _round_bfloat16(value: Any) -> Any:
    bits = np.float32(value).view(np.uint32)
    # Add just under half a step, and one more if the last kept bit is odd: a tie goes to even.
    rounded = np.uint32(bits + 0x7FFF + ((bits >> 16) & 1))
    return np.int16((rounded if value == value else np.uint32(bits | 0x400000)) >> 16)


# float16 has 5 exponent bits, biased by 15 where float32's are by 127, and 10 fraction bits.


def _widen_float16(bits: Any) -> Any:
    size = bits & 0x7FFF
    if size >= 0x7C00:  # inf or NaN
        wide = np.uint32(size << 13 | 0x7F800000)
    elif size >= 0x0400:
        wide = np.uint32((size << 13) + (112 << 23))
    else:  # a subnormal counts steps of 2**-24
        wide = np.float32(np.float32(size) * np.float32(2.0**-24)).view(np.uint32)
    return np.uint32(wide | (bits & 0x8000) << 16).view(np.float32)


def _round_float16(value: Any) -> Any:
    bits = np.int64(np.float32(value).view(np.uint32))
    size = bits & 0x7FFFFFFF
    if size >= 0x47800000:  # 65536 and up; the carry below takes 65520 to inf as well
        half: Any = 0x7E00 if size > 0x7F800000 else 0x7C00
    elif size >= 0x38800000:
        half = (size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13
    else:  # float32 steps are 2**-24 just above 0.5, so this addition does the rounding
        half = np.int64(np.float32(abs(value) + np.float32(0.5)).view(np.uint32)) - 0x3F000000
    return np.uint16(half | (bits >> 16) & 0x8000)


@intrinsic
def _cpu_widen(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(builder.bitcast(args[0], ir.HalfType()), ir.FloatType())

    return types.float32(types.uint16), emit


@intrinsic
def _cpu_round(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fptrunc(args[0], ir.HalfType()), ir.IntType(16))

    return types.uint16(types.float32), emit


# Without these instructions LLVM calls a library that numba does not link, and the process dies.
CPU_CONVERTS = "f16c" in FEATURES or TRIPLE.startswith(("aarch64", "arm64"))
_WIDEN = {
    types.uint16: _cpu_widen if CPU_CONVERTS else register_jitable(_widen_float16),
    types.int16: register_jitable(_widen_bfloat16),
}
_ROUND = {
    types.uint16: _cpu_round if CPU_CONVERTS else register_jitable(_round_float16),
    types.int16: register_jitable(_round_bfloat16),
}


def load(array: Any, i: int) -> Any:
    """`array[i]`, widened and unchecked. An array that is None reads as zeros."""
    raise TypeError("load can only be called from a kernel")


def store(array: Any, i: int, value: Any) -> bool:
    """Round `value` into `array[i]`, unless the array is None. Return whether it became inf or NaN."""
    raise TypeError("store can only be called from a kernel")


def round_like(array: Any, value: Any) -> Any:
    """`value` as `array` would hold it, widened again."""
    raise TypeError("round_like can only be called from a kernel")


# numba compares an overload's signature with its implementation's, and a lambda has no annotations.


@overload(load)
def _load(array, i):  # type: ignore[no-untyped-def]
    if array == types.none:
        return lambda array, i: np.float32(0)
    if widen := _WIDEN.get(array.dtype):
        return lambda array, i: widen(read(array, i))
    return lambda array, i: read(array, i)


@overload(store)
def _store(array, i, value):  # type: ignore[no-untyped-def]
    if array == types.none:
        return lambda array, i, value: False
    narrow, infinity = _ROUND.get(array.dtype), 0x7C00 if array.dtype == types.uint16 else 0x7F80

    def store_half(array, i, value):  # type: ignore[no-untyped-def]
        bits = narrow(value)
        write(array, i, bits)
        return bits & infinity == infinity

    def store_full(array, i, value):  # type: ignore[no-untyped-def]
        write(array, i, value)
        return value - value != 0

    return store_half if narrow else store_full


@overload(round_like)
def _round_like(array, value):  # type: ignore[no-untyped-def]
    widen, narrow = _WIDEN.get(array.dtype), _ROUND.get(array.dtype)
    return (lambda array, value: widen(narrow(value))) if narrow else (lambda array, value: value)
