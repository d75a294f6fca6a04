"""APEX's optimizers (`apex.optimizers`). The NPU's fused ones need `amp.initialize`, at O1 or O2."""

from typing import Any

from torch._missing import getattr_of
from torch.optim._unfused import UnfusedMethod
from torch_npu.optim import NpuFusedOptimizerBase

from minitensor.core.rounding import Array
from minitensor.ops.typing import Tensor
from minitensor.optimizer import fused, methods
from minitensor.optimizer.fused.runs import FusedMethod
from minitensor.optimizer.groups import Closure, Group, Params, required

from ._cuda import FusedAdam, FusedSGD

__all__ = [
    "FusedAdam", "FusedSGD", "Lamb", "NpuFusedAdadelta", "NpuFusedAdam", "NpuFusedAdamP", "NpuFusedAdamW",
    "NpuFusedBertAdam", "NpuFusedLamb", "NpuFusedRMSprop", "NpuFusedRMSpropTF", "NpuFusedSGD",
]  # fmt: skip
__getattr__ = getattr_of(__name__)


class _NeedsAmp(NpuFusedOptimizerBase):
    is_npu_fused_optimizer = True

    def step(self, closure: Closure = None) -> Any:
        """Update each group. A closure is called first, to find the gradients; return its result."""
        if not hasattr(self, "_amp_stash"):
            raise RuntimeError(
                f"apex.optimizers.{type(self).__name__} should be used with AMP. Pass it to amp.initialize, "
                "or use the one in torch_npu.optim."
            )
        return super().step(closure)


class NpuFusedSGD(fused.NpuFusedSGD, _NeedsAmp):
    """SGD with momentum, on flat buffers."""


class NpuFusedAdam(fused.NpuFusedAdam, _NeedsAmp):
    """Adam, on flat buffers."""


class NpuFusedAdamW(fused.NpuFusedAdamW, _NeedsAmp):
    """AdamW, on flat buffers."""


class NpuFusedAdamP(fused.NpuFusedAdamP, _NeedsAmp):
    """AdamP, on flat buffers."""


class NpuFusedAdadelta(fused.NpuFusedAdadelta, _NeedsAmp):
    """Adadelta, on flat buffers."""


class NpuFusedRMSprop(fused.NpuFusedRMSprop, _NeedsAmp):
    """RMSprop, on flat buffers."""


class NpuFusedRMSpropTF(fused.NpuFusedRMSpropTF, _NeedsAmp):
    """TensorFlow's RMSprop, on flat buffers."""


class NpuFusedLamb(fused.NpuFusedLamb, _NeedsAmp):
    """Lamb, on flat buffers."""


class NpuFusedBertAdam(fused.NpuFusedBertAdam, _NeedsAmp):
    """BERT's Adam, on flat buffers. Any positive `max_grad_norm` limits the gradients' joint norm to 1."""

    def __init__(
        self,
        params: Params,
        lr: float = required,
        warmup: float = -1,
        t_total: int = -1,
        schedule: str = "warmup_linear",
        b1: float = 0.9,
        b2: float = 0.99,
        e: float = 1e-6,
        weight_decay: float = 0.01,
        max_grad_norm: float = -1,
    ) -> None:
        super().__init__(params, lr, warmup, t_total, schedule, b1, b2, e, weight_decay, max_grad_norm)

    def _step_all_groups(self) -> None:
        self._divide_by_global_norm(self.defaults["max_grad_norm"] > 0)
        super()._step_all_groups()

    def _grad_to_use(self, group: Group, grad: Tensor) -> Array:
        return FusedMethod._grad_to_use(self, group, grad)  # without torch_npu's clipping of each group


class Lamb(methods.Lamb, UnfusedMethod):
    """`NpuFusedLamb`'s rule, one parameter at a time. It works without `amp.initialize`."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0,
        adam: bool = False,
    ) -> None:
        self.adam = adam
        self._start(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}, "weight_decay"
        )
