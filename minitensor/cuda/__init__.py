"""torch's spellings for the GPU, as Paddle offers them (`paddle.cuda`)."""

from minitensor.amp import is_bfloat16_supported as _is_bfloat16_supported
from minitensor.device import is_compiled_with_cuda as is_available
from minitensor.device.cuda import device_count, empty_cache, get_device_name, synchronize

from . import amp

__all__ = [
    "amp", "device_count", "empty_cache", "get_device_name", "is_available", "is_bf16_supported",
    "synchronize",
]  # fmt: skip


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current device has bfloat16. `including_emulation` has no effect."""
    return _is_bfloat16_supported()
