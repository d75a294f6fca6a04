"""`torch_npu.utils`'s flat buffers, under APEX's names."""

from torch import Tensor
from torch_npu.utils import get_part_combined_tensor, is_combined_tensor_valid
from torch_npu.utils import npu_combine_tensors as combine_npu

__all__ = ["combine_npu", "get_aligned_storage_size", "get_part_combined_tensor", "is_combined_tensor_valid"]


def get_aligned_storage_size(tensor: Tensor, align: int = 16, pad: int = 32) -> int:
    """A tensor's length in a buffer. There are no gaps, so `align` and `pad` have no effect."""
    return tensor.numel()
