"""The one rounding rule: to nearest, ties to even, subnormals kept, overflow to inf if the format has it.

Narrow formats are for storage. Arithmetic widens them to float32, and its result is rounded back here.
Then `saturate_and_flag` lets the device respond to an overflow.
"""

import contextvars
import functools
from collections.abc import Callable

import numpy as np

from minitensor import kernels
from minitensor.device import Device

from .formats import FORMAT_OF, Format, float32

Array = np.ndarray

_KERNEL_SIZE = 1024  # below this, NumPy has finished before a kernel has started

ignore_float_errors = np.errstate(all="ignore")  # a decorator: inf and NaN are results here, not accidents

# NumPy keeps that setting in a context variable. To set it directly takes the dispatcher a fifth of the time.
ERROR_STATE, IGNORE_ERRORS = next(
    iter(contextvars.Context().run(ignore_float_errors(contextvars.copy_context)).items())
)


def _wants_kernel(array: Array, narrow: np.dtype) -> bool:
    return narrow in kernels.IN_FLOAT32 and kernels.worth_compiling("convert", 5 * array.size)


def widen(array: Array) -> Array:
    """A narrow format in the one that it computes in, which is exact. Any other array stays as it is."""
    if array.dtype not in FORMAT_OF or not (format := FORMAT_OF[array.dtype]).is_narrow:
        return array
    if array.size >= _KERNEL_SIZE and _wants_kernel(array, array.dtype):
        return kernels.convert.convert(array, format.compute)[0]
    return array.astype(format.compute, order="C")


def round_nearest(array: Array, format: Format) -> Array:
    """`array` in `format`, rounded once. It is not copied if it has that format already."""
    if array.dtype == format.storage:
        return array
    if not format.is_narrow:
        return widen(array).astype(format.storage, copy=False)
    if array.dtype is not float32.storage and (array := widen(array)).dtype is not float32.storage:
        array = _round_to_odd(array.astype(np.float64, copy=False))
    if not format.has_inf:
        array = clamp_to(array, format)
    if array.size >= _KERNEL_SIZE and _wants_kernel(array, format.storage):
        return kernels.convert.convert(array, format.storage)[0]
    return array.astype(format.storage, order="C")


round_to = ignore_float_errors(round_nearest)  # for callers that have not silenced NumPy's warnings already


def clamp_to(array: Array, format: Format) -> Array:
    """The format's largest number in place of any larger, inf included. NaN stays."""
    return np.asarray(np.clip(widen(array), format.min, format.max))


def _round_to_odd(exact: Array) -> Array:
    """float64 as float32, with the last bit set if anything was lost.

    Rounding to nearest twice could move a value onto a tie between two halves. The odd bit keeps it off.
    """
    near = exact.astype(np.float32)
    truncated = near.view(np.uint32) - (np.abs(near) > np.abs(exact))
    return np.asarray(truncated | (near != exact)).view(np.float32)


def all_finite(array: Array) -> bool:
    """Whether there is no inf and no NaN."""
    if array.flags.carray and array.dtype in kernels.FLOATS and kernels.worth_compiling("scan", array.size):
        return not kernels.convert.any_non_finite(array)
    return bool(np.isfinite(widen(array)).all())


@functools.cache
@ignore_float_errors
def _sizes(dtype: np.dtype) -> Array:
    return np.arange(0x8000, dtype=np.uint16).view(dtype).astype(np.float32)


def largest_size(array: Array) -> float:
    """The largest absolute value of floats: NaN if there is one, and 0 if there are none."""
    if array.itemsize == 2 and array.flags.carray and kernels.worth_compiling("largest", 10 * array.size):
        return _sizes(array.dtype).item(kernels.convert.largest_bits(array.ravel().view(np.uint16)))
    return float(np.abs(widen(array)).max(initial=0))


@ignore_float_errors
def comparable_bytes(array: Array) -> bytes:
    """The array's bytes, with every NaN alike. A NaN's sign and payload are the compiler's choice."""
    if array.dtype in FORMAT_OF and FORMAT_OF[array.dtype].is_float and not all_finite(array):
        array = array.copy()
        array[np.isnan(array)] = np.nan
    return array.tobytes()


def saturate_and_flag(array: Array, device: Device) -> Array:
    """What a device makes of the IEEE result of its arithmetic.

    Any inf or NaN raises its flag. If it saturates, they become the largest finite number and zero.
    """
    if not device.checks_results or all_finite(array):
        return array
    device.overflowed = True
    device.overflows += 1
    if not device.profile.saturates:
        return array
    format = FORMAT_OF[array.dtype]
    return round_to(np.asarray(np.nan_to_num(widen(array), posinf=format.max, neginf=format.min)), format)


def scale_in_place(array: Array, factor: float) -> bool:
    """Multiply by `factor` and round back. Return whether any element is now inf or NaN."""
    wide_factor = FORMAT_OF[array.dtype].compute.type(factor)
    if (
        array.flags.carray
        and array.dtype in kernels.FLOATS
        and kernels.worth_compiling("unscale", 10 * array.size)
    ):
        return kernels.convert.scale_in_place(array, wide_factor)
    with np.errstate(all="ignore"):
        array[...] = round_nearest(np.asarray(widen(array) * wide_factor), FORMAT_OF[array.dtype])
    return not all_finite(array)


def in_float64(function: Callable[..., Array], x: Array, *rest: object) -> Array:
    """Evaluate a function such as exp in float64, and round to the dtype of `x`.

    NumPy's float32 versions differ from CPU to CPU in the last bit. This way they almost never do.
    """
    return np.asarray(function(x.astype(np.float64, copy=False), *rest)).astype(x.dtype, copy=False)
