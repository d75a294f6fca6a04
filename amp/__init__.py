"""Automatic mixed precision (`paddle.amp`)."""

from . import debugging
from ._auto_cast import (
    auto_cast,
    autocast,
    get_autocast_dtype,
    is_autocast_enabled,
    is_bfloat16_supported,
    is_float16_supported,
)
from ._decorate import decorate
from ._lists import black_list, white_list
from ._scaler import AmpScaler, GradScaler

amp_guard, amp_decorate = auto_cast, decorate
get_autocast_cpu_dtype = get_autocast_gpu_dtype = get_autocast_dtype

__all__ = [name for name in dir() if not name.startswith("_")]
