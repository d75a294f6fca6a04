"""The extension that APEX's `--npu_float_status` build option made: the current NPU's flag, in any mode."""

from torch_npu.npu.amp import GradScaler

__all__ = ["RunClearFloatStatusOp", "RunGetFloatStatusOp"]


def RunGetFloatStatusOp() -> bool:
    """Whether anything has saturated since the flag was cleared."""
    return GradScaler.get_npu_overflow_flag()


def RunClearFloatStatusOp() -> int:
    """Lower the flag, and return 0 for success."""
    GradScaler.clear_npu_overflow_flag()
    return 0
