"""torch_npu's loss scaler: torch's, with one verdict for all optimizers, a static mode and messages."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor
from torch._device import of_type
from torch.amp import grad_scaler

from minitensor._errors import UpstreamWarning, warn
from minitensor.amp.loss_scale import LossScale

from ..._status import is_raised


class GradScaler(grad_scaler.GradScaler):
    """Scales the loss so that float16 gradients do not vanish, and skips the steps on which they overflow.

    Once one optimizer has met an overflow, all that step after it are skipped too, until `update`. A device
    that saturates goes by its flag, which the first `scale` of an iteration clears: an overflow before that
    is forgotten, and any after it counts. Without `dynamic` the scale stays, and no step is ever skipped.
    """

    _Scale, _BadValue, _BadType = LossScale, ValueError, TypeError

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        dynamic: bool = True,
        enabled: bool = True,
    ) -> None:
        self._dynamic = bool(dynamic)
        super().__init__("npu", init_scale, growth_factor, backoff_factor, growth_interval, enabled)

    def _scale_one(self, loss: Tensor) -> Tensor:
        if not loss.is_npu:
            raise ValueError(f"GradScaler: the loss must be on an NPU, but it is on {loss.device}")
        return super()._scale_one(loss)

    def _gradients(self, optimizer: Any, allow_float16: bool) -> list[Any]:
        if not getattr(optimizer, "is_fused_optimizer", False):
            return super()._gradients(optimizer, allow_float16)
        optimizer._maybe_init_combined_params_and_grads()
        return [flat for flat in optimizer.grads_all_group_combined if flat is not None]

    def _unscale(self, grads: list[Any]) -> bool:
        devices = {grad._device for grad in grads} if self._dynamic else ()
        self._iteration.unscale(grads, self._state.value, divide=not any(map(is_raised, devices)))
        for device in filter(is_raised, devices):
            device.overflowed = False
        return self._iteration.overflow

    def _skips(self, state: Any) -> bool:
        if self._iteration.overflow:
            print("Gradient overflow. Skipping step")
        return self._iteration.overflow

    def _advance(self) -> None:
        if self._dynamic:
            self._state = self._state.after(self._iteration.overflow)
            if not self._state.good_steps:
                change = "reducing" if self._iteration.overflow else "increasing"
                print(f"Loss scaler {change} loss scale to {self._state.value}")

    def state_dict(self) -> dict[str, Any]:
        """The scale, the settings and the count of good iterations; nothing if the scaler is disabled."""
        return super().state_dict() | {"dynamic": self._dynamic} if self._enabled else {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take what `state_dict` returned, or what torch's own scaler did, unless the scaler is disabled."""
        super().load_state_dict(state_dict)
        if self._enabled and "dynamic" not in state_dict:
            warn(
                "load_state_dict: torch_npu needs the key 'dynamic', which CUDA's scaler lacks",
                UpstreamWarning,
            )
        elif self._enabled and self._dynamic != bool(state_dict["dynamic"]):
            self._dynamic = not self._dynamic
            self._begin()

    @staticmethod
    def get_npu_overflow_flag() -> bool:
        """Whether the current NPU's flag is raised. It never is in a mode with inf and NaN."""
        return is_raised(of_type("npu"))

    @staticmethod
    def clear_npu_overflow_flag() -> None:
        """Lower the current NPU's flag."""
        of_type("npu").overflowed = False
