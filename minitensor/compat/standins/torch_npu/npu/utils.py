"""Asking the current NPU about overflow, in the way that its float mode allows."""

import math
from typing import Any

from torch import Tensor
from torch._device import of_type
from torch._missing import getattr_of

from minitensor._errors import warn
from minitensor.amp.loss_scale import goes_by_flag

__all__ = ["clear_npu_overflow_flag", "get_npu_overflow_flag", "is_support_inf_nan", "npu_check_overflow"]
__getattr__ = getattr_of(__name__)


def is_support_inf_nan() -> bool:
    """True if an overflow gives inf or NaN, and False if it saturates."""
    return not goes_by_flag(of_type("npu"))


def get_npu_overflow_flag() -> bool:
    """In saturation mode, whether anything has overflowed since the flag was cleared."""
    if is_support_inf_nan():
        raise RuntimeError("Unsupported api when soc_version >= Ascend910B1, please use npu_check_overflow")
    return of_type("npu").overflowed


def clear_npu_overflow_flag() -> None:
    """In saturation mode, lower the flag."""
    if is_support_inf_nan():
        warn("When soc_version >= Ascend910B1, clear_npu_overflow_flag is useless. Please remove it.")
    else:
        of_type("npu").overflowed = False


def npu_check_overflow(grad: Any) -> bool:
    """Whether a tensor's sum, or a float, is inf or NaN. In saturation mode: the flag, which it clears."""
    if not is_support_inf_nan():
        overflow = get_npu_overflow_flag()
        clear_npu_overflow_flag()
        return overflow
    if not isinstance(grad, Tensor | float):
        raise RuntimeError(f"Unsupported type. Expected a Tensor or a float, got {type(grad).__name__}")
    return not math.isfinite(grad.detach().float().sum().item() if isinstance(grad, Tensor) else grad)
