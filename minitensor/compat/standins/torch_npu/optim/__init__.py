"""The fused optimizers (`torch_npu.optim`): minitensor's own, as subclasses of `torch.optim.Optimizer`."""

from torch._missing import getattr_of

from minitensor.optimizer import fused

from .npu_fused_optim_base import NpuFusedOptimizerBase

__all__ = [
    "NpuFusedAdadelta", "NpuFusedAdam", "NpuFusedAdamP", "NpuFusedAdamW", "NpuFusedBertAdam", "NpuFusedLamb",
    "NpuFusedOptimizerBase", "NpuFusedRMSprop", "NpuFusedRMSpropTF", "NpuFusedSGD",
]  # fmt: skip
__getattr__ = getattr_of(__name__)


class NpuFusedSGD(fused.NpuFusedSGD, NpuFusedOptimizerBase):
    """SGD with momentum, on flat buffers."""


class NpuFusedAdam(fused.NpuFusedAdam, NpuFusedOptimizerBase):
    """Adam, on flat buffers."""


class NpuFusedAdamW(fused.NpuFusedAdamW, NpuFusedOptimizerBase):
    """AdamW, on flat buffers."""


class NpuFusedAdamP(fused.NpuFusedAdamP, NpuFusedOptimizerBase):
    """AdamP, on flat buffers."""


class NpuFusedAdadelta(fused.NpuFusedAdadelta, NpuFusedOptimizerBase):
    """Adadelta, on flat buffers."""


class NpuFusedRMSprop(fused.NpuFusedRMSprop, NpuFusedOptimizerBase):
    """RMSprop, on flat buffers."""


class NpuFusedRMSpropTF(fused.NpuFusedRMSpropTF, NpuFusedOptimizerBase):
    """TensorFlow's RMSprop, on flat buffers."""


class NpuFusedLamb(fused.NpuFusedLamb, NpuFusedOptimizerBase):
    """Lamb, on flat buffers."""


class NpuFusedBertAdam(fused.NpuFusedBertAdam, NpuFusedOptimizerBase):
    """BERT's Adam, on flat buffers."""
