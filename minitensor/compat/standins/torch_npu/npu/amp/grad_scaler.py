"""torch_npu's loss scaler: torch's, with one verdict for all optimizers, a static mode and messages."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor
from torch._device import of_type
from torch.amp import grad_scaler

from minitensor._errors import UpstreamWarning, warn
from minitensor.amp.loss_scale import LossScale, goes_by_flag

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

    def _begin(self) -> None:
        super()._begin()
        self._has_overflow = self._clear_overflow_flag = False  # the second: whether it has been cleared

    def _scale_one(self, loss: Tensor) -> Tensor:
        if not loss.is_npu:
            raise ValueError(f"GradScaler: the loss must be on an NPU, but it is on {loss.device}")
        if self._dynamic and not self._clear_overflow_flag and goes_by_flag(loss._device):
            loss._device.overflowed, self._clear_overflow_flag = False, True
        return super()._scale_one(loss)

    def _gradients(self, optimizer: Any) -> list[Any]:
        if not getattr(optimizer, "is_fused_optimizer", False):
            return super()._gradients(optimizer)
        optimizer._maybe_init_combined_params_and_grads()
        return [flat for flat in optimizer.grads_all_group_combined if flat is not None]

    def _unscale_grads_(
        self, optimizer: Any, inv_scale: Tensor, found_inf: Tensor, allow_fp16: bool
    ) -> grad_scaler.Verdicts:
        allow_fp16 = allow_fp16 or getattr(optimizer, "is_fused_optimizer", False)
        verdicts = super()._unscale_grads_(optimizer, inv_scale, found_inf, allow_fp16)
        self._has_overflow |= grad_scaler._any_overflow(verdicts)
        # Upstream always has an entry for the scale's device, so an optimizer may have no gradients.
        verdicts[found_inf.device] = found_inf._like(np.array(self._has_overflow, np.float32))
        return verdicts

    def _follow_other_ranks(self) -> None:
        """This scaler does that upstream too."""

    def _maybe_opt_step(
        self, optimizer: Any, optimizer_state: dict[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        found = self._has_overflow or grad_scaler._any_overflow(optimizer_state["found_inf_per_device"])
        if not (found and self._dynamic):
            return optimizer.step(*args, **kwargs)
        print("Gradient overflow. Skipping step")
        return None

    def _step_fused(self, optimizer: Any, state: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        warn(
            f"torch_npu's real GradScaler passes grad_scaler= to this {type(optimizer).__name__}'s step(), "
            "which is a TypeError. Leave out fused=True, or use torch_npu.optim or torch.amp.GradScaler.",
            UpstreamWarning,
        )
        if state["stage"] is grad_scaler.OptState.READY:
            self._unscale_optimizer(optimizer, allow_fp16=True)
        return self._maybe_opt_step(optimizer, state, *args, **kwargs)

    def _overflowed(self) -> bool:
        return bool(self._has_overflow)

    def _advance(self, overflow: bool) -> None:
        if self._dynamic:
            self._move_scale(overflow)
            if not self._get_growth_tracker():
                print(
                    f"Loss scaler {'reducing' if overflow else 'increasing'} loss scale to {self.get_scale()}"
                )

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
        elif self._enabled:
            self._dynamic = bool(state_dict["dynamic"])

    @staticmethod
    def get_npu_overflow_flag() -> bool:
        """Whether the current NPU's flag is raised. It never is in a mode with inf and NaN."""
        return is_raised(of_type("npu"))

    @staticmethod
    def clear_npu_overflow_flag() -> None:
        """Lower the current NPU's flag."""
        of_type("npu").overflowed = False
