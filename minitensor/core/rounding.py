"""The one rounding rule: to nearest, ties to even, subnormals kept, overflow to inf.

Halves are storage formats. Arithmetic widens them to float32, and its result is rounded back here.
Then `settle` lets the device respond to an overflow.
"""

from collections.abc import Callable

import ml_dtypes
import numpy as np

from minitensor import kernels
from minitensor.device._registry import Device

from .dtypes import BY_NUMPY, DType, bfloat16, float16, float32

Array = np.ndarray

_HALVES = frozenset({float16._numpy, bfloat16._numpy})
_KERNEL_SIZE = 1024  # below this, NumPy has finished before a kernel has started

quietly = np.errstate(all="ignore")  # a decorator: inf and NaN are results here, not accidents


def _wants_kernel(array: Array) -> bool:
    return kernels.is_worthwhile("convert", 5 * array.size)


def widen(array: Array) -> Array:
    """Halves as float32, which is exact. Any other array is returned as it is."""
    if array.dtype not in _HALVES:
        return array
    if array.size >= _KERNEL_SIZE and _wants_kernel(array):
        return kernels.convert.convert(array, float32._numpy)[0]
    return array.astype(np.float32, order="C")


def nearest(array: Array, dtype: DType) -> Array:
    """`array` in `dtype`, rounded once. It is not copied if it has that dtype already."""
    if array.dtype == dtype._numpy:
        return array
    if not dtype._is_half:
        return widen(array).astype(dtype._numpy, copy=False)
    if array.dtype is not float32._numpy:
        array = (
            widen(array) if array.dtype in _HALVES else _round_to_odd(array.astype(np.float64, copy=False))
        )
    if array.size >= _KERNEL_SIZE and _wants_kernel(array):
        return kernels.convert.convert(array, dtype._numpy)[0]
    return array.astype(dtype._numpy, order="C")


round_to = quietly(nearest)  # for callers that have not silenced NumPy's warnings already


def _round_to_odd(exact: Array) -> Array:
    """float64 as float32, with the last bit set if anything was lost.

    Rounding to nearest twice could move a value onto a tie between two halves. The odd bit keeps it off.
    """
    near = exact.astype(np.float32)
    truncated = near.view(np.uint32) - (np.abs(near) > np.abs(exact))
    return np.asarray(truncated | (near != exact)).view(np.float32)


def all_finite(array: Array) -> bool:
    """Whether there is no inf and no NaN."""
    if array.flags.carray and BY_NUMPY[array.dtype]._is_float and kernels.is_worthwhile("scan", array.size):
        return not kernels.convert.any_non_finite(array)
    return bool(np.isfinite(widen(array)).all())


def settle(array: Array, device: Device) -> Array:
    """What a device makes of the IEEE result of its arithmetic.

    Any inf or NaN raises its flag. If it saturates, they become the largest finite number and zero.
    """
    if not device.watches or all_finite(array):
        return array
    device.overflowed = True
    device.overflows += 1
    if not device.profile.saturates:
        return array
    limit = float(ml_dtypes.finfo(array.dtype).max)
    return round_to(
        np.asarray(np.nan_to_num(widen(array), posinf=limit, neginf=-limit)), BY_NUMPY[array.dtype]
    )


@quietly
def scale_in_place(array: Array, factor: float) -> bool:
    """Multiply by `factor` and round back. Return whether any element is now inf or NaN."""
    wide_factor = np.float64(factor) if array.dtype == np.float64 else np.float32(factor)
    if array.flags.carray and kernels.is_worthwhile("unscale", 10 * array.size):
        return kernels.convert.scale_in_place(array, wide_factor)
    array[...] = round_to(np.asarray(widen(array) * wide_factor), BY_NUMPY[array.dtype])
    return not all_finite(array)


def in_float64(function: Callable[..., Array], x: Array, *rest: object) -> Array:
    """Evaluate a function such as exp in float64, and round to the dtype of `x`.

    NumPy's float32 versions differ from CPU to CPU in the last bit. This way they almost never do.
    """
    return np.asarray(function(x.astype(np.float64, copy=False), *rest)).astype(x.dtype, copy=False)
