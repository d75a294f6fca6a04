"""Simulated devices (`paddle.device`). Every one of them runs on the host's CPU.

What is imported here and is not in `__all__` is for the rest of minitensor, and not for users.
"""

from . import cuda
from ._blocks import Setting, block
from ._determinism import deterministic, is_deterministic, order_stream, set_deterministic
from ._matrix_unit import (
    SHORT_FLOATS, SWITCH_DEFAULTS, Adder, MatrixUnit, ShortFloat, chosen_switches, get_switch, set_switch,
    shortens,
)  # fmt: skip
from ._place import CPUPlace, CUDAPinnedPlace, CUDAPlace, CustomPlace, Place
from ._profile import NAMED_GPUS, Profile
from ._queries import (
    device_count, get_all_custom_device_type, get_all_device_type, get_available_custom_device,
    get_available_device, get_cudnn_version, is_compiled_with_cinn, is_compiled_with_cuda,
    is_compiled_with_custom_device, is_compiled_with_distribute, is_compiled_with_ipu, is_compiled_with_rocm,
    is_compiled_with_xpu, synchronize,
)  # fmt: skip
from ._registry import (
    Device, DeviceLike, by_name, devices, get_device, kinds, machine, of_kind, profiles, register, resolve,
    set_device,
)  # fmt: skip
from ._resources import (
    MEMORY, Event, Stream, current_stream, empty_cache, get_device_capability, get_device_name,
    get_device_properties, max_memory_allocated, max_memory_reserved, memory_allocated, memory_reserved,
    reset_max_memory_allocated, reset_max_memory_reserved, reset_peak_memory_stats, stream_guard,
)  # fmt: skip
from ._simulate import simulate
from ._status import clear_float_status, get_float_status

__all__ = [
    "CPUPlace", "CUDAPlace", "CustomPlace", "Event", "Place", "Profile", "Stream", "clear_float_status",
    "cuda", "current_stream", "deterministic", "device_count", "empty_cache", "get_all_custom_device_type",
    "get_all_device_type", "get_available_custom_device", "get_available_device", "get_cudnn_version",
    "get_device", "get_device_capability", "get_device_name", "get_device_properties", "get_float_status",
    "is_compiled_with_cinn", "is_compiled_with_cuda", "is_compiled_with_custom_device",
    "is_compiled_with_distribute", "is_compiled_with_ipu", "is_compiled_with_rocm", "is_compiled_with_xpu",
    "is_deterministic", "max_memory_allocated", "max_memory_reserved", "memory_allocated", "memory_reserved",
    "profiles", "register", "reset_max_memory_allocated", "reset_max_memory_reserved",
    "reset_peak_memory_stats", "set_device", "simulate", "stream_guard", "synchronize",
]  # fmt: skip
