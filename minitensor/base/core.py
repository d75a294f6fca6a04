"""`paddle.base.core`."""

from minitensor.amp.debugging.statistics import get_low_precision_op_list
from minitensor.device import is_compiled_with_cuda

__all__ = ["get_low_precision_op_list", "is_compiled_with_cuda"]
