"""From users' data to an array, and from the arguments of `.to()` to a dtype and a device."""

from typing import Any

import numpy as np

from minitensor.core.dtypes import DType, as_dtype, bfloat16, dtype_or_default, int64
from minitensor.core.observers import round_constant
from minitensor.core.rounding import Array
from minitensor.core.tensor import Tensor
from minitensor.device._registry import Device, resolve


def to_array(data: Any, dtype: DType | None = None) -> Array:
    """A C-contiguous copy of a tensor, an array, a number or nested lists of those."""
    if isinstance(data, Tensor):
        array = data._read()
    elif isinstance(data, np.ndarray | np.generic):
        array = np.asarray(data)
        if array.dtype == np.uint16:  # Paddle's stand-in for bfloat16
            array = array.view(bfloat16._numpy)
    else:
        try:
            array = np.asarray(data)
        except ValueError:
            raise ValueError("the nested lists must all have the same length at each depth") from None
        dtype = dtype or _dtype_of_list(data, array)
    if array.dtype.kind not in "biuf" and array.dtype != bfloat16._numpy:
        raise TypeError(f"expected real numbers, or lists, arrays or Tensors of them, got {data!r:.80}")
    array = np.array(array, array.dtype.newbyteorder("=") if not array.dtype.isnative else None, order="C")
    return round_constant(array, dtype or as_dtype(array.dtype))


def _dtype_of_list(data: Any, array: Array) -> DType | None:
    """Tensors of one dtype keep it. Otherwise floats get the default dtype, and int32 becomes int64."""
    if shared := _shared_dtype(data):
        return shared
    return dtype_or_default(None) if array.dtype.kind == "f" else int64 if array.dtype == np.int32 else None


def _shared_dtype(data: Any) -> DType | None:
    """The dtype of the tensors in nested lists, if there is nothing else in them."""
    if not isinstance(data, list | tuple) or not data:
        return data.dtype if isinstance(data, Tensor) else None
    first = _shared_dtype(data[0])
    return first if first and all(_shared_dtype(item) is first for item in data[1:]) else None


def parse_destination(*values: Any) -> tuple[DType | None, Device | None]:
    """Sort dtypes, devices and tensors, which stand for both. Flags such as `blocking` have no effect."""
    dtype = device = None
    for value in values:
        if isinstance(value, Tensor):
            dtype, device = value.dtype, value._device
        elif isinstance(value, DType | np.dtype | type) or (isinstance(value, str) and _names_dtype(value)):
            dtype = as_dtype(value)
        elif value is not None and not isinstance(value, bool):
            device = resolve(value)
    return dtype, device


def _names_dtype(text: str) -> bool:
    return text.startswith(("float", "bfloat", "int", "uint", "bool", "complex"))
