"""Automatic mixed precision (`paddle.amp`)."""

import importlib as _importlib

from minitensor._missing import refuse as _refuse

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

__all__ = [name for name in dir() if not name.startswith("_")] + ["diagnose", "prescribe"]


def __getattr__(name: str) -> object:
    """The doctor stands on this package, so it is imported when it is first asked for."""
    if name in ("diagnose", "prescribe"):
        return getattr(_importlib.import_module("minitensor.doctor"), name)
    _refuse(__name__, name)
