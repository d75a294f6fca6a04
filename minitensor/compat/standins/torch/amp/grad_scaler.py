"""torch's loss scaler: its protocol, names and messages, around the engine's loss-scale machine."""

import inspect
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from minitensor._errors import UpstreamWarning, warn
from minitensor.amp.loss_scale import Iteration, LossScale, OptimizerState, as_float32
from minitensor.core.formats import float16
from minitensor.device import Device

from .. import _device
from .._casting import uncast
from .._tensor import Tensor
from .autocast_mode import kind_of

_FIELDS = {  # the keys of a state dict, and the fields of a LossScale
    "scale": "value",
    "growth_factor": "growth",
    "backoff_factor": "backoff",
    "growth_interval": "growth_interval",
    "_growth_tracker": "good_steps",
}


class _TorchScale(LossScale):
    def _times(self, factor: float) -> float:
        return as_float32(self.value * factor)  # torch keeps the factor in float64


class GradScaler:
    """Scales the loss so that float16 gradients do not vanish, and skips the steps on which they overflow.

    `growth_interval` good iterations in a row multiply the scale by `growth_factor`, and each overflow by
    `backoff_factor`. Only the optimizer whose gradients overflowed skips its step.
    """

    # torch_npu's scaler differs in these, and in the private methods that it overrides.
    _Scale: type[LossScale] = _TorchScale
    _BadValue: type[Exception] = AssertionError
    _BadType: type[Exception] = ValueError
    _dynamic = True

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if not isinstance(device, str | _device.device):
            raise TypeError(f"GradScaler: the first argument is a device, such as 'cuda', got {device!r}")
        self._kind, self._enabled = kind_of(str(device)), bool(enabled)
        if enabled and not _device.is_available(self._kind):
            warn(f"GradScaler is enabled, but {str(device).upper()} is not available.  Disabling.")
            self._enabled = False
        if self._enabled and not growth_factor > 1:
            raise self._BadValue(f"The growth factor must be > 1.0, got {growth_factor}.")
        if self._enabled and not backoff_factor < 1:
            raise self._BadValue(f"The backoff factor must be < 1.0, got {backoff_factor}.")
        if self._enabled and not 0 < as_float32(init_scale) < math.inf:
            raise ValueError(f"GradScaler: init_scale must be a positive float32 number, got {init_scale}")
        self._state = self._Scale(init_scale, growth_factor, backoff_factor, growth_interval)
        self._home: Device | None = None  # where the first loss was
        self._begin()

    def _begin(self) -> None:
        self._iteration = Iteration(checks=self._dynamic)

    def _set(self, **fields: Any) -> None:
        self._state = replace(self._state, **fields)

    @property
    def _scale(self) -> Tensor | None:
        """The scale, once a loss has been scaled. It is private in torch too, but training loops read it."""
        return Tensor._wrap(np.array(self._state.value, np.float32), self._home) if self._home else None

    def _check_started(self, method: str) -> None:
        if self._home is None:
            raise AssertionError(f"Attempted {method} but _scale is None.  Call scaler.scale(loss) first.")

    # ---- One iteration

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each in an iterable, times the scale. Call `backward` on the result."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            return self._scale_one(outputs)
        if not isinstance(outputs, Iterable) or isinstance(outputs, str):
            raise self._BadType(f"outputs must be a Tensor or an iterable of Tensors, got {outputs!r}")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, list | tuple) else scaled

    def _scale_one(self, loss: Tensor) -> Tensor:
        if self._home is None:
            self._home = loss._device
            self._set(value=as_float32(self._state.value))
        self._iteration.begin(loss, self._state.value, self._dynamic)
        with uncast:
            return loss * loss._like(np.array(self._state.value, np.float32))

    def unscale_(self, optimizer: Any) -> None:
        """Divide the optimizer's gradients by the scale now, so that they can be clipped or read."""
        if not self._enabled:
            return
        self._check_started("unscale_")
        self._iteration.check_order(optimizer, "unscale_")
        self._unscale_optimizer(optimizer, allow_float16=False)

    def _unscale_optimizer(self, optimizer: Any, allow_float16: bool) -> OptimizerState:
        grads = self._gradients(optimizer, allow_float16)
        state = self._iteration.optimizers[id(optimizer)] = OptimizerState(self._unscale(grads), bool(grads))
        return state

    def _gradients(self, optimizer: Any, allow_float16: bool) -> list[Any]:
        if not hasattr(optimizer, "param_groups"):
            raise TypeError(f"GradScaler: expected one optimizer, got {type(optimizer).__name__}")
        parameters = dict.fromkeys(p for group in optimizer.param_groups for p in group["params"])
        grads = [p._grad for p in parameters if p._grad is not None]
        if not allow_float16 and any(grad._format is float16 for grad in grads):
            raise self._BadType(
                "Attempting to unscale FP16 gradients. Keep the parameters float32 under autocast."
            )
        return grads

    def _unscale(self, grads: list[Any]) -> bool:
        return self._iteration.unscale(grads, self._state.value)

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Unscale if that is still to do. Return `optimizer.step(...)`, or None after an overflow."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("Closure use is not currently supported if GradScaler is enabled.")
        self._check_started("step")
        state = self._iteration.optimizers.get(id(optimizer))
        self._iteration.check_order(optimizer, "step")
        knows_scaling = getattr(optimizer, "_step_supports_amp_scaling", False)
        if knows_scaling and "grad_scaler" in inspect.signature(optimizer.step).parameters:
            result = optimizer.step(*args, **kwargs, grad_scaler=self)
            state = self._iteration.optimizers.setdefault(id(optimizer), OptimizerState(False, False))
        else:
            state = state or self._unscale_optimizer(optimizer, allow_float16=knows_scaling)
            result = None if self._skips(state) else optimizer.step(*args, **kwargs)
        state.stepped = True
        return result

    def _skips(self, state: OptimizerState) -> bool:
        if not state.had_gradients:
            raise AssertionError("No inf checks were recorded for this optimizer: it has no gradients.")
        return state.overflow

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """End the iteration: lower the scale after an overflow, count a good step, or take `new_scale`."""
        if not self._enabled:
            return
        self._check_started("update")
        if new_scale is None:
            self._advance()
        else:
            self._set(value=as_float32(self._as_number(new_scale)))
        self._iteration.end()
        self._begin()

    def _advance(self) -> None:
        if not any(state.had_gradients for state in self._iteration.optimizers.values()):
            raise AssertionError("No inf checks were recorded prior to update: call scaler.step() first.")
        self._state = self._state.after(self._iteration.overflow)

    def _as_number(self, new_scale: Any) -> float:
        reason = "new_scale should be a float, or a 1-element tensor on the device with requires_grad=False"
        if isinstance(new_scale, Tensor):
            if (
                new_scale._device.profile.kind != self._kind
                or new_scale.numel() != 1
                or new_scale.requires_grad
            ):
                raise self._BadValue(f"{reason}.")
            return float(new_scale.item())
        if not isinstance(new_scale, int | float):
            raise TypeError(f"{reason}, got {new_scale!r}.")
        if isinstance(new_scale, int):
            warn(f"update: the real GradScaler refuses an int; write {float(new_scale)}", UpstreamWarning)
        return new_scale

    # ---- Settings and state

    def is_enabled(self) -> bool:
        """Whether it scales at all."""
        return self._enabled

    def get_scale(self) -> float:
        """The current scale, or 1.0 if the scaler is disabled."""
        return self._state.value if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """The factor by which the scale rises."""
        return self._state.growth

    def set_growth_factor(self, new_factor: float) -> None:
        """Set the factor by which the scale rises."""
        self._set(growth=new_factor)

    def get_backoff_factor(self) -> float:
        """The factor by which the scale falls."""
        return self._state.backoff

    def set_backoff_factor(self, new_factor: float) -> None:
        """Set the factor by which the scale falls."""
        self._set(backoff=new_factor)

    def get_growth_interval(self) -> int:
        """How many good iterations in a row raise the scale."""
        return self._state.growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Set how many good iterations in a row raise the scale."""
        self._set(growth_interval=new_interval)

    def _get_growth_tracker(self) -> int:
        return self._state.good_steps

    def state_dict(self) -> dict[str, Any]:
        """The scale, the settings and the count of good iterations; nothing if the scaler is disabled."""
        return {key: getattr(self._state, field) for key, field in _FIELDS.items()} if self._enabled else {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take what `state_dict` returned, unless the scaler is disabled."""
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError(
                "The source state dict is empty, possibly because a disabled GradScaler saved it."
            )
        fields = {field: state_dict[key] for key, field in _FIELDS.items()}
        self._set(**fields | {"value": as_float32(float(state_dict["scale"]))})

    def __getstate__(self) -> dict[str, Any]:
        if self._iteration.optimizers:
            raise AssertionError(
                "A GradScaler may only be pickled between iterations, after scaler.update()."
            )
        return vars(self) | {"_home": None, "_iteration": Iteration(checks=self._dynamic)}
