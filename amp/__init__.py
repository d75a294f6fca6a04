"""Automatic mixed precision (`paddle.amp`)."""

from typing import TYPE_CHECKING

from minitensor._tensor.missing import MISSING

from . import _advice, accuracy_compare, debugging
from ._auto_cast import (
    auto_cast, autocast, get_autocast_dtype, is_autocast_enabled, is_bfloat16_supported, is_float16_supported,
)  # fmt: skip
from ._decorate import decorate
from ._lists import black_list, white_list
from ._scaler import AmpScaler, GradScaler

amp_guard, amp_decorate = auto_cast, decorate
get_autocast_cpu_dtype = get_autocast_gpu_dtype = get_autocast_dtype

__all__ = [
    "AmpScaler", "GradScaler", "accuracy_compare", "amp_decorate", "amp_guard", "auto_cast", "autocast",
    "black_list", "debugging", "decorate", "diagnose", "get_autocast_cpu_dtype", "get_autocast_dtype",
    "get_autocast_gpu_dtype", "is_autocast_enabled", "is_bfloat16_supported", "is_float16_supported",
    "prescribe", "white_list",
]  # fmt: skip

if TYPE_CHECKING:
    from minitensor.doctor import diagnose, prescribe
else:  # the doctor stands on this package, so it is imported when it is first asked for
    __getattr__ = MISSING.getattr_of(__name__, diagnose="minitensor.doctor", prescribe="minitensor.doctor")
