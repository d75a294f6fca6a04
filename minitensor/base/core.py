"""`paddle.base.core`."""

from minitensor._files import frombuffer
from minitensor.amp.debugging.numerics import set_nan_inf_debug_path
from minitensor.amp.debugging.statistics import get_low_precision_op_list
from minitensor.device import is_compiled_with_cuda

__all__ = ["frombuffer", "get_low_precision_op_list", "is_compiled_with_cuda", "set_nan_inf_debug_path"]
