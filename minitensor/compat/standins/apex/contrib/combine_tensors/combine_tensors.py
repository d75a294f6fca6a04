"""Flat buffers as Ascend's APEX lays them out, with a gap after each tensor."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, float16, float32
from torch_npu.utils import get_part_combined_tensor, is_combined_tensor_valid, npu_combine_tensors

__all__ = ["combine_npu", "get_aligned_storage_size", "get_part_combined_tensor", "is_combined_tensor_valid"]


def get_aligned_storage_size(tensor: Tensor, align: int = 16, pad: int = 32) -> int:
    """The number of elements that a tensor takes up in a buffer."""
    if tensor.dtype not in (float32, float16):
        raise RuntimeError(f"Only float32 and float16 tensors can be combined, got {tensor.dtype}")
    return -(-tensor.numel() // align) * align + pad


def combine_npu(list_of_tensor: Sequence[Tensor], require_copy_value: bool = True) -> Any:
    """`torch_npu.utils.npu_combine_tensors`, with zeros in the gaps."""
    pairs = [(x, x.new_zeros(get_aligned_storage_size(x) - x.numel())) for x in list_of_tensor]
    return npu_combine_tensors([each for pair in pairs for each in pair], require_copy_value)
