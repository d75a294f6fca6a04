"""Simulated devices (`paddle.device`). Every one of them runs on the host's CPU.

What is imported here and is not in `__all__` is for the rest of minitensor, and not for users.
"""

from . import cuda
from ._blocks import Setting, block
from ._determinism import deterministic, is_deterministic, order_stream, set_deterministic
from ._place import CPUPlace, CUDAPlace, CustomPlace, Place
from ._profile import MatrixUnit, Profile
from ._queries import (
    device_count, get_all_custom_device_type, get_all_device_type, get_available_custom_device,
    get_available_device, is_compiled_with_cuda, is_compiled_with_custom_device, is_compiled_with_rocm,
    is_compiled_with_xpu, synchronize,
)  # fmt: skip
from ._registry import (
    Device, DeviceLike, devices, get_device, kinds, machine, of_kind, profiles, register, resolve,
    set_device,
)  # fmt: skip
from ._simulate import simulate
from ._status import clear_float_status, get_float_status

__all__ = [
    "CPUPlace", "CUDAPlace", "CustomPlace", "Place", "Profile", "clear_float_status", "cuda", "deterministic",
    "device_count", "get_all_custom_device_type", "get_all_device_type", "get_available_custom_device",
    "get_available_device", "get_device", "get_float_status", "is_compiled_with_cuda",
    "is_compiled_with_custom_device", "is_compiled_with_rocm", "is_compiled_with_xpu", "is_deterministic",
    "profiles", "register", "set_device", "simulate", "synchronize",
]  # fmt: skip
