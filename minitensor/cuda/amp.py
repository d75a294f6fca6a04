"""`paddle.cuda.amp`, which is `paddle.device.amp` too."""

import sys

from minitensor import amp, device
from minitensor._tensor.dtypes import DType, float16

__all__ = ["autocast"]


def autocast(enabled: bool = True, dtype: str | DType = float16, cache_enabled: bool = True) -> amp.auto_cast:
    """`auto_cast` at O1. `cache_enabled` has no effect."""
    return amp.auto_cast(enabled, dtype=dtype)


vars(device)["amp"] = sys.modules[__name__]  # from here, since `device` is a lower layer than `amp`
