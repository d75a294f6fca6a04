"""torch_npu's fused optimizers, for tensors of any dialect: one pass over flat buffers updates a group."""

from ._base import NpuFusedOptimizerBase
from ._family import (
    NpuFusedAdadelta, NpuFusedAdam, NpuFusedAdamP, NpuFusedAdamW, NpuFusedBertAdam, NpuFusedLamb,
    NpuFusedRMSprop, NpuFusedRMSpropTF, NpuFusedSGD,
)  # fmt: skip
from .buffers import get_part_combined_tensor, is_combined_tensor_valid, npu_combine_tensors

__all__ = [
    "NpuFusedAdadelta", "NpuFusedAdam", "NpuFusedAdamP", "NpuFusedAdamW", "NpuFusedBertAdam", "NpuFusedLamb",
    "NpuFusedOptimizerBase", "NpuFusedRMSprop", "NpuFusedRMSpropTF", "NpuFusedSGD",
    "get_part_combined_tensor", "is_combined_tensor_valid", "npu_combine_tensors",
]  # fmt: skip
