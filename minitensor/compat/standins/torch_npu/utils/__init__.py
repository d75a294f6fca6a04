"""Putting tensors into one flat buffer (`torch_npu.utils`)."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor
from torch._missing import getattr_of

from minitensor.optimizer import fused
from minitensor.optimizer.fused import get_part_combined_tensor, is_combined_tensor_valid

__all__ = ["get_part_combined_tensor", "is_combined_tensor_valid", "npu_combine_tensors"]
__getattr__ = getattr_of(__name__)


def _check_on_npu(tensor: Any) -> None:
    if isinstance(tensor, Tensor) and tensor.device.type != "npu":
        raise RuntimeError(f"Tensors to combine must be on NPU, but one is on {tensor.device}; call .npu()")


def npu_combine_tensors(list_of_tensor: Iterable[Tensor], require_copy_value: bool = True) -> Any:
    """Make NPU tensors views of one new 1-D tensor, and return that, or None if they have no elements.

    Without `require_copy_value` they lose their values.
    """
    tensors = list(list_of_tensor)
    for tensor in tensors:
        _check_on_npu(tensor)
    return fused.npu_combine_tensors(tensors, require_copy_value)
