"""torch's loss scaler: its protocol, names and messages, around the engine's loss-scale machine.

Trainers read, write and override the private names that torch has. So the state lives in those attributes,
and each step goes through those methods.
"""

import inspect
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np

from minitensor import _world
from minitensor._errors import UpstreamWarning, warn
from minitensor.amp.loss_scale import LossScale, as_float32, goes_by_flag, inverse_of
from minitensor.core.formats import float16, float32
from minitensor.core.observers import notify, prescribed
from minitensor.core.tensor import describe
from minitensor.device import Device

from .. import _device
from .._casting import uncast
from .._tensor import Tensor
from ._unscaling import check_and_unscale
from .autocast_mode import kind_of

__all__ = ["GradScaler", "OptState"]

_SETTINGS = "growth_factor", "backoff_factor", "growth_interval"
Verdicts = dict[_device.device, Tensor]  # for each device, a number that is not 0 after an overflow


class OptState(Enum):
    """How far an optimizer has come in this iteration."""

    READY = 0
    UNSCALED = 1
    STEPPED = 2


def _refresh_per_optimizer_state() -> dict[str, Any]:
    return {"stage": OptState.READY, "found_inf_per_device": {}}


def _number(value: float, device: Device, dtype: type = np.float32) -> Tensor:
    return Tensor._wrap(np.array(value, dtype), device)


def _any_overflow(verdicts: Verdicts) -> bool:
    return any(each._array.any() for each in verdicts.values())


class _TorchScale(LossScale):
    def _times(self, factor: float) -> float:
        return as_float32(self.value * factor)  # torch keeps the factor in float64


def _write(tensor: Tensor, value: float) -> None:
    tensor._array[...] = value
    tensor._memory.version += 1


def _amp_foreach_non_finite_check_and_unscale_(
    self: Sequence[Tensor], found_inf: Tensor, inv_scale: Tensor
) -> None:
    """The op with which a trainer's own scaler multiplies gradients, and sets `found_inf` on an overflow."""
    if any(check_and_unscale(self, inv_scale.item(), checks=True).values()):
        _write(found_inf, 1)


def _amp_update_scale_(
    self: Tensor,
    growth_tracker: Tensor,
    found_inf: Tensor,
    scale_growth_factor: float,
    scale_backoff_factor: float,
    growth_interval: int,
) -> Tensor:
    """The op with which a trainer's own scaler moves its scale and its count of good steps."""
    rule = scale_growth_factor, scale_backoff_factor, growth_interval
    moved = _TorchScale(self.item(), *rule, good_steps=int(growth_tracker)).after(bool(found_inf))
    _write(self, moved.value)
    _write(growth_tracker, moved.good_steps)
    return self


class GradScaler:
    """Scales the loss so that float16 gradients do not vanish, and skips the steps on which they overflow.

    `growth_interval` good iterations in a row multiply the scale by `growth_factor`, and each overflow by
    `backoff_factor`. Only the optimizer whose gradients overflowed skips its step. On a device that
    saturates, that is the first one to be unscaled after any overflow at all, even in the forward pass.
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
        self._device, self._enabled = device, bool(enabled)
        if not _device.is_available(kind_of(str(device))) and enabled:
            warn(f"GradScaler is enabled, but {str(device).upper()} is not available.  Disabling.")
            self._enabled = False
        if self._enabled and not growth_factor > 1:
            raise self._BadValue(f"The growth factor must be > 1.0, got {growth_factor}.")
        if self._enabled and not backoff_factor < 1:
            raise self._BadValue(f"The backoff factor must be < 1.0, got {backoff_factor}.")
        if self._enabled and not 0 < as_float32(init_scale) < math.inf:
            raise ValueError(f"GradScaler: init_scale must be a positive float32 number, got {init_scale}")
        init_scale = prescribed("scale", type(self), "init_scale", init_scale)
        self._init_scale, self._init_growth_tracker = init_scale, 0
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval = growth_interval
        self._scale: Any = None  # these two become tensors, where the first loss is
        self._growth_tracker: Any = None
        self._begin()

    def _begin(self) -> None:
        self._per_optimizer_states: dict[int, dict[str, Any]] = defaultdict(_refresh_per_optimizer_state)

    def _lazy_init_scale_growth_tracker(self, dev: _device.DeviceLike) -> None:
        if self._growth_tracker is not None:
            raise AssertionError("_growth_tracker initialized before _scale")
        self._scale = _number(as_float32(self._init_scale), _device.resolve(dev))
        self._growth_tracker = _number(self._init_growth_tracker, _device.resolve(dev), np.int32)

    def _check_scale_growth_tracker(self, funcname: str) -> tuple[Tensor, Tensor]:
        for name in "_scale", "_growth_tracker":
            if (value := getattr(self, name)) is None:
                raise AssertionError(
                    f"Attempted {funcname} but {name} is None.  Call scaler.scale(loss) first."
                )
            if not (isinstance(value, Tensor) and value.numel() == 1):
                raise TypeError(f"GradScaler: {name} must be a tensor of one element, got {describe(value)}")
        if self._scale._format is not float32:
            raise RuntimeError(f"GradScaler: _scale must be a float32 tensor, got {describe(self._scale)}")
        return self._scale, self._growth_tracker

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
        if self._scale is None:
            self._lazy_init_scale_growth_tracker(loss._device)
        notify("on_scale", loss, self.get_scale(), self._dynamic)
        with uncast:
            return loss * _number(self.get_scale(), loss._device)

    def unscale_(self, optimizer: Any) -> None:
        """Divide the optimizer's gradients by the scale now, so that they can be clipped or read."""
        if not self._enabled:
            return
        self._check_scale_growth_tracker("unscale_")
        state = self._per_optimizer_states[id(optimizer)]
        if state["stage"] is OptState.UNSCALED:
            raise RuntimeError(
                "unscale_() has already been called on this optimizer since the last update()."
            )
        if state["stage"] is OptState.STEPPED:
            raise RuntimeError("unscale_() is being called after step().")
        self._unscale_optimizer(optimizer, allow_fp16=False)

    def _unscale_optimizer(self, optimizer: Any, allow_fp16: bool) -> None:
        notify("on_unscale", self._gradients(optimizer), self.get_scale())
        self._record_verdicts(optimizer, inverse_of(self.get_scale()), allow_fp16)
        self._per_optimizer_states[id(optimizer)]["stage"] = OptState.UNSCALED

    def _check_inf_per_device(self, optimizer: Any) -> Verdicts:
        """Look for an overflow, but leave the gradients scaled."""
        self._check_scale_growth_tracker("_check_inf_per_device")
        self._record_verdicts(optimizer, 1.0, allow_fp16=True)
        return self._found_inf_per_device(optimizer)

    def _record_verdicts(self, optimizer: Any, inverse: float, allow_fp16: bool) -> None:
        home = self._scale._device
        verdicts = self._unscale_grads_(optimizer, _number(inverse, home), _number(0, home), allow_fp16)
        self._per_optimizer_states[id(optimizer)]["found_inf_per_device"] = verdicts

    def _found_inf_per_device(self, optimizer: Any) -> Verdicts:
        return self._per_optimizer_states[id(optimizer)]["found_inf_per_device"]

    def _gradients(self, optimizer: Any) -> list[Any]:
        if not hasattr(optimizer, "param_groups"):
            raise TypeError(f"GradScaler: expected one optimizer, got {type(optimizer).__name__}")
        parameters = dict.fromkeys(p for group in optimizer.param_groups for p in group["params"])
        return [p._grad for p in parameters if p._grad is not None]

    def _unscale_grads_(
        self, optimizer: Any, inv_scale: Tensor, found_inf: Tensor, allow_fp16: bool
    ) -> Verdicts:
        grads = self._gradients(optimizer)
        if not allow_fp16 and any(grad._format is float16 for grad in grads):
            raise self._BadType(
                "Attempting to unscale FP16 gradients. Keep the parameters float32 under autocast."
            )
        found = check_and_unscale(grads, inv_scale._array.item(), self._dynamic)
        # An averaged gradient shows an inf to every rank, but a saturated one does not.
        elsewhere = self._dynamic and goes_by_flag(found_inf._device) and _world.anywhere(any(found.values()))
        if elsewhere and not any(found.values()):
            self._follow_other_ranks()
        return {
            _device.public(device): _number(overflow or elsewhere or found_inf._array.item(), device)
            for device, overflow in found.items()
        }

    def _follow_other_ranks(self) -> None:
        warn(
            "another rank's chip has overflowed, so this rank skips the step too. The real "
            "torch.amp.GradScaler would let the ranks part; use torch_npu.npu.amp.GradScaler.",
            UpstreamWarning,
        )

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Unscale if that is still to do. Return `optimizer.step(...)`, or None after an overflow."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("Closure use is not currently supported if GradScaler is enabled.")
        self._check_scale_growth_tracker("step")
        state = self._per_optimizer_states[id(optimizer)]
        if state["stage"] is OptState.STEPPED:
            raise RuntimeError("step() has already been called since the last update().")
        if not getattr(optimizer, "_step_supports_amp_scaling", False):
            if state["stage"] is OptState.READY:
                self.unscale_(optimizer)
            if not state["found_inf_per_device"]:
                raise AssertionError("No inf checks were recorded for this optimizer. It has no gradients.")
            result = self._maybe_opt_step(optimizer, state, *args, **kwargs)
        elif "grad_scaler" in inspect.signature(optimizer.step).parameters:
            warn(
                "torch is to stop passing grad_scaler= to step(); read grad_scale and found_inf",
                FutureWarning,
            )
            result = optimizer.step(*args, **kwargs, grad_scaler=self)
        else:
            result = self._step_fused(optimizer, state, *args, **kwargs)
        state["stage"] = OptState.STEPPED
        return result

    def _maybe_opt_step(
        self, optimizer: Any, optimizer_state: dict[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        return (
            None
            if _any_overflow(optimizer_state["found_inf_per_device"])
            else optimizer.step(*args, **kwargs)
        )

    def _step_fused(self, optimizer: Any, state: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Such an optimizer always steps. It divides by its `grad_scale`, and does nothing if `found_inf`."""
        home, scale = self._scale._device, getattr(optimizer, "grad_scale", None)
        if state["stage"] is OptState.READY:
            notify("on_unscale", self._gradients(optimizer), self.get_scale())
            self._check_inf_per_device(optimizer)
            scale = _number(as_float32(self.get_scale() * (1 if scale is None else float(scale))), home)
        optimizer.grad_scale = scale
        optimizer.found_inf = _number(_any_overflow(state["found_inf_per_device"]), home)
        try:
            return optimizer.step(*args, **kwargs)
        finally:
            del optimizer.grad_scale, optimizer.found_inf

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """End the iteration: lower the scale after an overflow, count a good step, or take `new_scale`."""
        if not self._enabled:
            return
        self._check_scale_growth_tracker("update")
        overflow = self._overflowed()
        if new_scale is None:
            notify("on_scale_update", self, self._per_optimizer_states)
            self._advance(overflow)
        else:
            self._store(self._as_number(new_scale), self._get_growth_tracker())
        notify("on_scaler_end", overflow)
        self._begin()

    def _overflowed(self) -> bool:
        return any(
            _any_overflow(each["found_inf_per_device"]) for each in self._per_optimizer_states.values()
        )

    def _advance(self, overflow: bool) -> None:
        if not any(each["found_inf_per_device"] for each in self._per_optimizer_states.values()):
            raise AssertionError("No inf checks were recorded prior to update. Call scaler.step() first.")
        self._move_scale(overflow)

    def _move_scale(self, overflow: bool) -> None:
        rule = self._growth_factor, self._backoff_factor, self._growth_interval
        moved = self._Scale(self.get_scale(), *rule, good_steps=self._get_growth_tracker()).after(overflow)
        self._store(moved.value, moved.good_steps)

    def _store(self, scale: float, good_steps: int) -> None:
        for tensor, value in (self._scale, as_float32(scale)), (self._growth_tracker, good_steps):
            if tensor is not None:
                _write(tensor, value)

    def _as_number(self, new_scale: Any) -> float:
        reason = "new_scale should be a float, or a 1-element tensor on the device with requires_grad=False"
        if isinstance(new_scale, Tensor):
            if (
                new_scale._device.profile.kind != kind_of(str(self._device))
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
        if not self._enabled:
            return 1.0
        if self._scale is not None and not isinstance(self._scale, Tensor):
            raise TypeError(
                f"GradScaler: _scale must be a tensor, got {self._scale!r}; use update(new_scale)"
            )
        return self._init_scale if self._scale is None else self._scale._array.item()

    def _get_scale_async(self) -> Tensor | None:
        return self._scale

    def get_growth_factor(self) -> float:
        """The factor by which the scale rises."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """Set the factor by which the scale rises."""
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        """The factor by which the scale falls."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Set the factor by which the scale falls."""
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        """How many good iterations in a row raise the scale."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Set how many good iterations in a row raise the scale."""
        self._growth_interval = new_interval

    def _get_growth_tracker(self) -> int:
        tracker = self._growth_tracker
        return self._init_growth_tracker if tracker is None else int(tracker)

    def state_dict(self) -> dict[str, Any]:
        """The scale, the settings and the count of good iterations; nothing if the scaler is disabled."""
        settings = {key: getattr(self, f"_{key}") for key in _SETTINGS}
        state = {"scale": self.get_scale(), **settings, "_growth_tracker": self._get_growth_tracker()}
        return state if self._enabled else {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take what `state_dict` returned, unless the scaler is disabled."""
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError(
                "The source state dict is empty, possibly because a disabled GradScaler saved it."
            )
        settings = {f"_{key}": state_dict[key] for key in _SETTINGS}
        start = float(state_dict["scale"]), int(state_dict["_growth_tracker"])
        vars(self).update(settings)
        self._init_scale, self._init_growth_tracker = start
        self._store(*start)

    def __getstate__(self) -> dict[str, Any]:
        if self._per_optimizer_states:
            raise AssertionError(
                "A GradScaler may only be pickled between iterations, after scaler.update()."
            )
        start = {"_init_scale": self.get_scale(), "_init_growth_tracker": self._get_growth_tracker()}
        return vars(self) | start | {"_scale": None, "_growth_tracker": None}
