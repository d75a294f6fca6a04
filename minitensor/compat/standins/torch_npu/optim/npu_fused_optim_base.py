"""The base of torch_npu's fused optimizers."""

from torch.optim import Optimizer

from minitensor.ops.typing import Tensor
from minitensor.optimizer import fused

from ..utils import _check_on_npu

__all__ = ["NpuFusedOptimizerBase"]


class NpuFusedOptimizerBase(fused.NpuFusedOptimizerBase, Optimizer):
    """A torch optimizer on flat NPU buffers. Define `_maybe_init_combined_states` and `_group_step`."""

    def _slot_of(self, parameter: Tensor) -> int:
        _check_on_npu(parameter)
        return super()._slot_of(parameter)
