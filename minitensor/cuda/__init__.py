"""torch's spellings for the GPU, as Paddle offers them (`paddle.cuda`)."""

from minitensor.amp import is_bfloat16_supported as _is_bfloat16_supported
from minitensor.device import (
    Event, Stream, current_stream, get_device_capability, get_device_properties, max_memory_allocated,
    max_memory_reserved, memory_allocated, memory_reserved, reset_max_memory_allocated,
    reset_peak_memory_stats,
)  # fmt: skip
from minitensor.device import is_compiled_with_cuda as is_available
from minitensor.device.cuda import device_count, empty_cache, get_device_name, synchronize
from minitensor._tensor.generator import manual_seed

from . import amp

__all__ = [
    "Event", "Stream", "amp", "current_stream", "device_count", "empty_cache", "get_device_capability",
    "get_device_name", "get_device_properties", "is_available", "is_bf16_supported", "manual_seed",
    "manual_seed_all", "max_memory_allocated", "max_memory_reserved", "memory_allocated", "memory_reserved",
    "reset_max_memory_allocated", "reset_peak_memory_stats", "synchronize",
]  # fmt: skip

manual_seed_all = manual_seed


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current device has bfloat16. `including_emulation` has no effect."""
    return _is_bfloat16_supported()
