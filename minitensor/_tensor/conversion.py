"""From the arguments of `.to()` to a dtype and a device."""

from typing import Any

import numpy as np

from minitensor.core.formats import DType, Format, as_format
from minitensor.core.tensor import Tensor
from minitensor.device import Device, resolve


def parse_destination(*values: Any) -> tuple[Format | None, Device | None]:
    """Sort dtypes, devices and tensors, which stand for both. Flags such as `blocking` have no effect."""
    dtype = device = None
    for value in values:
        if isinstance(value, Tensor):
            dtype, device = value._format, value._device
        elif isinstance(value, DType | Format | np.dtype | type) or (
            isinstance(value, str) and _names_dtype(value)
        ):
            dtype = as_format(value)
        elif value is not None and not isinstance(value, bool):
            device = resolve(value)
    return dtype, device


def _names_dtype(text: str) -> bool:
    return text.startswith(("float", "bfloat", "int", "uint", "bool", "complex"))
