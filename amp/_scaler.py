"""Paddle's loss scalers: its protocol, names and messages, around `loss_scale.py`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from minitensor._errors import warn
from minitensor._tensor import Tensor
from minitensor.core.formats import float16
from minitensor.device import resolve
from minitensor.ops.arguments import check_tensor, number
from minitensor.optimizer import NpuFusedOptimizerBase, Optimizer

from ._auto_cast import why_unavailable
from .loss_scale import Iteration, LossScale, OptimizerState, as_float32
from .policy import last_dtype

_FIELDS = {  # Paddle's names for those of a LossScale
    "incr_ratio": "growth",
    "decr_ratio": "backoff",
    "incr_every_n_steps": "growth_interval",
    "decr_every_n_nan_or_inf": "backoff_interval",
    "incr_count": "good_steps",
    "decr_count": "bad_steps",
}


def _setting(key: str, value: Any) -> Any:
    try:
        value = number(value)
    except TypeError as error:
        raise TypeError(f"GradScaler: {key}: {error}") from None
    if math.isnan(value):
        raise ValueError(f"GradScaler: {key} must not be NaN")
    return value


def _changed(state: LossScale, **settings: Any) -> LossScale:
    """`state` with settings under Paddle's names, checked."""
    value = as_float32(_setting("scale", settings.pop("scale", state.value)))
    fields: dict[str, Any] = {_FIELDS[key]: _setting(key, each) for key, each in settings.items()}
    state = replace(state, value=value, **fields)
    if not state.growth > 1:
        raise AssertionError(f"The incr_ratio must be > 1.0, got {state.growth}.")
    if not 0 < state.backoff < 1:
        raise AssertionError(f"The decr_ratio must be < 1.0 and above 0, got {state.backoff}.")
    if min(state.growth_interval, state.backoff_interval) < 1:
        raise ValueError("GradScaler: incr_every_n_steps and decr_every_n_nan_or_inf must be at least 1")
    return state


def _usable(scale: Any) -> Any:
    if not 0 < as_float32(_setting("the loss scale", scale)) < math.inf:
        raise ValueError(f"GradScaler: the loss scale must be a positive float32 number, got {scale}")
    return scale


class AmpScaler:
    """Paddle's older loss scaler, whose `minimize` unscales, steps and updates the scale in one call.

    The arguments are those of `GradScaler`, but by default the scale starts lower and rises sooner.
    Use `GradScaler` to clip or read the gradients before the step.

    >>> weight = nn.Parameter(paddle.ones([1]))
    >>> optimizer = paddle.optimizer.SGD(0.25, [weight])
    >>> scaler = paddle.amp.AmpScaler(init_loss_scaling=8, incr_every_n_steps=1)
    >>> scaled = scaler.scale(weight.sum())
    >>> scaled.backward()
    >>> _ = scaler.minimize(optimizer, scaled)
    >>> weight.item(), scaler.state_dict()["scale"].item()  # 1 - 0.25 * 1, and 8 * 2
    (0.75, 16.0)
    """

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**15,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 1000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        if enable and (reason := why_unavailable(float16)):
            warn(f"{type(self).__name__} is disabled: {reason}")
            enable = False
        self._enable, self._dynamic = bool(enable), bool(enable and use_dynamic_loss_scaling)
        self._initial, self._state = 1.0, LossScale(1.0)
        if enable:
            self._initial = number(_usable(init_loss_scaling))
            self._set(scale=self._initial, incr_ratio=incr_ratio, decr_ratio=decr_ratio)
            self._set(incr_every_n_steps=incr_every_n_steps, decr_every_n_nan_or_inf=decr_every_n_nan_or_inf)
        self._overflow = False  # the latest verdict
        self._begin()

    def _set(self, **settings: Any) -> None:
        self._state = _changed(self._state, **settings)

    def _begin(self) -> None:
        self._iteration, self._ended = Iteration(), False

    @property
    def _scale(self) -> Tensor:
        """The live scale. It is private in Paddle too, but training loops read it."""
        return Tensor._wrap(np.array([self._state.value], np.float32), resolve(None))

    @_scale.setter
    def _scale(self, scale: Tensor | float) -> None:
        self._set(scale=_usable(scale))

    @property
    def _found_inf(self) -> Tensor:
        """Whether the latest unscale found an overflow."""
        return Tensor._wrap(np.array([self._overflow]), resolve(None))

    _cache_found_inf = _cache_founf_inf = _found_inf  # Paddle has had both spellings

    def scale(self, var: Tensor) -> Tensor:
        """`var` times the scale, which is float32 of shape [1]. Call `backward` on the result."""
        check_tensor("scale: var", var)
        if self._dynamic and last_dtype.get() == "bfloat16":
            warn("It is not recommended to use dynamic loss scaling for bfloat16, so GradScaler is disabled.")
            self._enable, self._dynamic, self._initial = False, False, 1.0
        if not self._enable:
            return var
        if self._ended:
            self._begin()
        self._iteration.begin(var, self._state.value, self._dynamic)
        return var * var._like(np.array([self._state.value], np.float32))

    def _unscale_once(self, optimizer: Optimizer) -> OptimizerState:
        """The optimizer's state, unscaling its gradients if that has not been done."""
        if not isinstance(optimizer, Optimizer | NpuFusedOptimizerBase):
            raise TypeError(f"{type(self).__name__}: expected one optimizer, got {type(optimizer).__name__}")
        states = self._iteration.optimizers
        if id(optimizer) not in states:
            grads = [p._grad for p in dict.fromkeys(optimizer._parameters()) if p._grad is not None]
            states[id(optimizer)] = OptimizerState(self._iteration.unscale(grads, self._state.value))
        state = states[id(optimizer)]
        state.overflow = self._overflow = state.overflow or self._iteration.flagged
        return state

    def _update(self) -> None:
        if not self._ended:
            self._iteration.end()
        if self._dynamic:
            overflow = self._iteration.overflow if self._iteration.optimizers else self._overflow
            old, self._state = self._state, self._state.after(overflow)
            if overflow and not self._state.bad_steps:
                print(
                    f"Found inf or nan, current scale is: {old.value}, decrease to: {old.value}*{old.backoff}"
                )
            if self._state.value < 1 <= old.value:
                warn(
                    "the loss scale has fallen below 1, so scaling is not what overflows. Look for an inf or "
                    "NaN in the forward pass, or for a gradient that was never cleared."
                )
        self._begin()

    def minimize(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscale, step unless there was an overflow, and update. The rest goes to `optimizer.minimize`."""
        if not self._enable:
            return optimizer.minimize(*args, **kwargs)
        if self._unscale_once(optimizer).overflow:
            result: Any = [], optimizer._skip()
        else:
            result = optimizer.minimize(*args, **kwargs)
        self._update()
        return result

    def state_dict(self) -> dict[str, Any]:
        """The scale, the settings and the counts; nothing if the scaler is disabled."""
        if not self._enable:
            return {}
        fields = {key: getattr(self._state, field) for key, field in _FIELDS.items()}
        return {"scale": self._scale.numpy(), **fields, "use_dynamic_loss_scaling": self._dynamic}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take what `state_dict` returned, unless the scaler is disabled."""
        if not self._enable:
            return
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: expected a dict, got {type(state_dict).__name__}")
        if not state_dict:
            raise RuntimeError(
                "The input state dict is empty, possibly because a disabled GradScaler saved it."
            )
        if missing := [
            key for key in ("scale", *_FIELDS, "use_dynamic_loss_scaling") if key not in state_dict
        ]:
            raise KeyError(f"load_state_dict: there is no {missing[0]!r}; pass a scaler's state_dict()")
        self._set(**{key: state_dict[key] for key in ("scale", *_FIELDS)})
        self._initial, self._dynamic = self._state.value, bool(state_dict["use_dynamic_loss_scaling"])

    def is_enable(self) -> bool:
        """Whether it scales at all."""
        return self._enable

    def is_use_dynamic_loss_scaling(self) -> bool:
        """Whether the scale moves."""
        return self._dynamic

    def get_init_loss_scaling(self) -> float:
        """The scale that it began with. The live one is in `state_dict()["scale"]`."""
        return self._initial

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Set the initial scale, and the live one too."""
        self._set(scale=_usable(new_init_loss_scaling))
        self._initial = new_init_loss_scaling

    def get_incr_ratio(self) -> float:
        """The factor by which the scale rises."""
        return self._state.growth

    def set_incr_ratio(self, new_incr_ratio: float) -> None:
        """Set the factor by which the scale rises."""
        self._set(incr_ratio=new_incr_ratio)

    def get_decr_ratio(self) -> float:
        """The factor by which the scale falls."""
        return self._state.backoff

    def set_decr_ratio(self, new_decr_ratio: float) -> None:
        """Set the factor by which the scale falls."""
        self._set(decr_ratio=new_decr_ratio)

    def get_incr_every_n_steps(self) -> int:
        """How many good steps in a row raise the scale."""
        return self._state.growth_interval

    def set_incr_every_n_steps(self, new_incr_every_n_steps: int) -> None:
        """Set how many good steps in a row raise the scale."""
        self._set(incr_every_n_steps=new_incr_every_n_steps)

    def get_decr_every_n_nan_or_inf(self) -> int:
        """How many overflows in a row lower the scale."""
        return self._state.backoff_interval

    def set_decr_every_n_nan_or_inf(self, new_decr_every_n_nan_or_inf: int) -> None:
        """Set how many overflows in a row lower the scale."""
        self._set(decr_every_n_nan_or_inf=new_decr_every_n_nan_or_inf)


class GradScaler(AmpScaler):
    """Scales the loss so that float16 gradients do not vanish, and skips the steps on which they overflow.

    Args:
        enable: If False, the loss is not scaled and no step is skipped.
        init_loss_scaling: The first scale. One that is too high only costs a few skipped steps.
        incr_ratio: Multiplies the scale after `incr_every_n_steps` good steps in a row. Above 1.
        decr_ratio: Multiplies it after `decr_every_n_nan_or_inf` overflows in a row. Between 0 and 1.
        use_dynamic_loss_scaling: If False, the scale never changes, but overflows are still skipped.
            If True, the scaler turns itself off after an `auto_cast` in bfloat16, which needs no scaling.

    Here the gradient is 1. Scaled by 65536 it is beyond float16's largest number, 65504, so the first step
    is skipped. At half that scale it fits:

    >>> weight = nn.Parameter(paddle.ones([1, 1]))
    >>> optimizer = paddle.optimizer.SGD(0.25, [weight])
    >>> scaler = paddle.amp.GradScaler(init_loss_scaling=65536)
    >>> for _ in range(2):
    ...     with paddle.amp.auto_cast():
    ...         loss = (paddle.ones([1, 1]) @ weight).sum()
    ...     scaler.scale(loss).backward()
    ...     scaler.step(optimizer)
    ...     scaler.update()
    ...     optimizer.clear_grad()
    ...     print(weight.item())
    Found inf or nan, current scale is: 65536.0, decrease to: 65536.0*0.5
    1.0
    0.75
    """

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**16,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        intervals = incr_every_n_steps, decr_every_n_nan_or_inf
        super().__init__(
            enable, init_loss_scaling, incr_ratio, decr_ratio, *intervals, use_dynamic_loss_scaling
        )

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the optimizer's gradients by the scale now, so that they can be clipped or read."""
        if self._enable:
            self._iteration.check_order(optimizer, "unscale_")
            self._unscale_once(optimizer)

    def step(self, optimizer: Optimizer) -> None:
        """Unscale if that is still to do, and step the optimizer unless its gradients overflowed."""
        if not self._enable:
            return optimizer.step()
        self._iteration.check_order(optimizer, "step")
        state = self._unscale_once(optimizer)
        if state.overflow:
            optimizer._skip()
        else:
            optimizer.step()
        state.stepped = True
        if not self._dynamic:  # a fixed scale needs no update(), so the next scale() begins an iteration
            del self._iteration.optimizers[id(optimizer)]
            self._ended = not self._iteration.optimizers
            if self._ended:
                self._iteration.end()

    def update(self) -> None:
        """End the iteration: lower the scale if any optimizer met an overflow, or count a good step."""
        if self._enable:
            self._update()
