"""From users' data to an array."""

from collections.abc import Collection
from typing import Any

import numpy as np

from minitensor.core.formats import FORMAT_OF, Format, as_format, bfloat16, format_or_default, int64
from minitensor.core.observers import round_constant
from minitensor.core.rounding import Array
from minitensor.ops.typing import Tensor


def to_array(data: Any, dtype: Format | None = None, clamped: Collection[Format] = ()) -> Array:
    """A C-contiguous copy of a tensor, an array, a number or nested lists of those."""
    if isinstance(data, Tensor):
        array = data._read()
    elif isinstance(data, np.ndarray | np.generic):
        array = np.asarray(data)
        if array.dtype == np.uint16:  # Paddle's stand-in for bfloat16
            array = array.view(bfloat16.storage)
    else:
        try:
            array = np.asarray(data)
        except ValueError:
            raise ValueError("the nested lists must all have the same length at each depth") from None
        dtype = dtype or _dtype_of_list(data, array)
    if array.dtype.kind not in "biuf" and array.dtype not in FORMAT_OF:
        raise TypeError(f"expected real numbers, or lists, arrays or Tensors of them, got {data!r:.80}")
    array = np.array(array, array.dtype.newbyteorder("=") if not array.dtype.isnative else None, order="C")
    return round_constant(array, dtype or as_format(array.dtype), clamped)


def as_bits(array: Array) -> Array:
    """An array as Paddle hands it to NumPy: bfloat16 as uint16 bits, and float8 as int8 bits."""
    if (format := FORMAT_OF.get(array.dtype)) and format.is_float8:
        return array.view(np.int8)
    return array.view(np.uint16) if format is bfloat16 else array


def from_bits(data: Any, dtype: Format | None) -> Any:
    """The way back for float8, which takes knowing that it is wanted. Anything else stays as it is."""
    is_bits = dtype and dtype.is_float8 and isinstance(data, np.ndarray) and data.dtype == np.int8
    return data.view(dtype.storage) if dtype and is_bits else data


def _dtype_of_list(data: Any, array: Array) -> Format | None:
    """Tensors of one dtype keep it. Otherwise floats get the default dtype, and int32 becomes int64."""
    if shared := _shared_dtype(data):
        return shared
    return format_or_default(None) if array.dtype.kind == "f" else int64 if array.dtype == np.int32 else None


def _shared_dtype(data: Any) -> Format | None:
    """The dtype of the tensors in nested lists, if there is nothing else in them."""
    if not isinstance(data, list | tuple) or not data:
        return data._format if isinstance(data, Tensor) else None
    first = _shared_dtype(data[0])
    return first if first and all(_shared_dtype(item) is first for item in data[1:]) else None
