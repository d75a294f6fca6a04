"""Paddle's loss scalers: its protocol, names and messages, around `loss_scale.py`."""

import math
from typing import Any

import numpy as np

from minitensor._errors import UpstreamWarning, warn
from minitensor._tensor import Tensor
from minitensor.core.formats import float16
from minitensor.core.observers import notify, observers, prescribed
from minitensor.ops.arguments import check_tensor
from minitensor.optimizer import Optimizer

from ._auto_cast import why_unavailable
from ._settings import Settings, of_one
from .loss_scale import Iteration, LossScale, OptimizerState
from .policy import last_dtype


def _interval(name: str, interval: float, count: int) -> Any:
    """Paddle waits for the count to equal the interval, so one that has passed it waits in vain."""
    if count + 1 > interval:
        warn(f"as in Paddle, {name}={interval} has no effect until its count, which is past it, starts again")
    return interval if count + 1 == interval else math.inf


def _gradients(optimizer: Any) -> list[Any]:
    """Those of an optimizer, or of anything that lists its parameters as Paddle's do."""
    groups = getattr(optimizer, "_param_groups", None)
    if groups and isinstance(groups[0], dict):
        parameters = [parameter for group in groups for parameter in group["params"]]
    elif hasattr(optimizer, "_parameter_list"):
        parameters = optimizer._parameter_list
    elif getattr(optimizer, "is_fused_optimizer", False):
        parameters = optimizer._all_params()
    else:
        raise TypeError(f"GradScaler: expected one optimizer, got {type(optimizer).__name__}")
    return [p._grad for p in dict.fromkeys(parameters) if p._grad is not None]


class AmpScaler(Settings):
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
        init_loss_scaling = prescribed("scale", type(self), "init_loss_scaling", init_loss_scaling)
        settings = {"incr_ratio": incr_ratio, "decr_ratio": decr_ratio}
        settings |= {
            "incr_every_n_steps": incr_every_n_steps,
            "decr_every_n_nan_or_inf": decr_every_n_nan_or_inf,
        }
        super().__init__(bool(enable), init_loss_scaling, bool(use_dynamic_loss_scaling), settings)
        self._overflow = False  # what the latest unscale found
        self._shown: Any = None  # the same as a tensor, once a script has asked for it or given one
        self._cache_found_inf: Any = False  # whether the latest step was skipped
        self._skipped = False  # the same, to tell if a script has changed it
        self._begin()

    def _begin(self) -> None:
        self._iteration, self._ended = Iteration(), False

    @property
    def _found_inf(self) -> Any:
        """Whether the latest unscale found an overflow. Set it, or write into it, to decide the step."""
        if self._shown is None:
            self._shown = of_one(self._overflow, np.bool_)
        return self._shown

    @_found_inf.setter
    def _found_inf(self, found: Any) -> None:
        self._shown = found

    @property
    def _cache_founf_inf(self) -> Any:
        """Paddle's earlier spelling."""
        return self._cache_found_inf

    def scale(self, var: Tensor) -> Tensor:
        """`var` times the scale, which is float32 of shape [1]. Call `backward` on the result."""
        check_tensor("scale: var", var)
        if self._enable and self._use_dynamic_loss_scaling and last_dtype.get() == "bfloat16":
            warn("It is not recommended to use dynamic loss scaling for bfloat16, so GradScaler is disabled.")
            self._enable, self._use_dynamic_loss_scaling, self._init_loss_scaling = False, False, 1.0
        if not self._enable:
            return var
        if self._ended:
            self._begin()
        self._iteration.begin(var, value := self._value(), self._use_dynamic_loss_scaling)
        return var * var._like(np.array([value], np.float32))

    def _unscale(self, optimizer: Optimizer) -> None:
        """Divide the optimizer's gradients, and leave the verdict in `_found_inf`. Subclasses override it."""
        if self._enable:
            self._iteration.check_order(optimizer, "unscale_")
            if self._shown is not None:
                self._heed_found_inf()
            self._overflow, self._shown = self._iteration.unscale(_gradients(optimizer), self._value()), None
            self._iteration.optimizers[id(optimizer)] = OptimizerState(self._overflow)

    def _heed_found_inf(self) -> None:
        """A verdict that a script has written holds for each optimizer that is waiting for its step."""
        if (found := bool(self._shown)) != self._overflow:
            self._overflow, states = found, self._iteration.optimizers.values()
            for state in states:
                if not state.stepped:
                    state.overflow = found
                    self._iteration.flagged &= found
            self._iteration.overflow = any(state.overflow for state in states)

    def _step(self, optimizer: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
        """Unscale if that is still to do, and call the method, which an overflow keeps from updating."""
        iteration, key = self._iteration, id(optimizer)
        if key not in iteration.optimizers:
            self._unscale(optimizer)
            if key not in iteration.optimizers:  # an override did the work itself
                iteration.optimizers[key] = OptimizerState(bool(self._found_inf))
        if self._shown is not None:
            self._heed_found_inf()
        state, step, result = iteration.optimizers[key], getattr(optimizer, method), None
        state.overflow |= iteration.flagged
        if not hasattr(optimizer, "_set_auxiliary_var"):
            result = None if state.overflow else step(*args, **kwargs)
        elif state.overflow and not getattr(optimizer, "_heeds_found_inf", lambda: True)():
            warn(
                f"{type(optimizer).__name__}.step is skipped after an overflow, but Paddle would call it, "
                "and leave it to check self._get_auxiliary_var('found_inf')",
                UpstreamWarning,
            )
        else:  # as in Paddle, its step runs either way, and passes over the updates
            optimizer._set_auxiliary_var("found_inf", state.overflow)
            try:
                result = step(*args, **kwargs)
            finally:
                optimizer._set_auxiliary_var("spent", True)
            state.overflow = bool(optimizer._get_auxiliary_var("found_inf"))
        state.stepped = True
        self._cache_found_inf = self._skipped = state.overflow
        iteration.overflow |= state.overflow
        return result

    def _finish(self) -> None:
        if not self._ended:
            self._iteration.end()
        states = self._iteration.optimizers.values()
        if not self._use_dynamic_loss_scaling:
            self._ended = True  # but what is unscaled stays so, until the next loss
            return self._begin() if all(state.stepped for state in states) else None
        if states and bool(self._cache_found_inf) == self._skipped:  # or else a script has decided
            if self._iteration.overflow and not any(state.stepped for state in states):
                warn("an overflow lowers the scale here, but in Paddle only after step()", UpstreamWarning)
            self._cache_found_inf = self._skipped = self._iteration.overflow  # every optimizer's counts
        if observers:
            notify("on_scale_update", self, self._iteration.optimizers)
        self._update()
        self._begin()

    def _update(self) -> None:
        """Move the scale and the counts on, by `_cache_found_inf`."""
        overflow, good, bad = bool(self._cache_found_inf), self._incr_count, self._decr_count
        if overflow:
            interval = _interval("decr_every_n_nan_or_inf", self._decr_every_n_nan_or_inf, bad)
        else:
            interval = _interval("incr_every_n_steps", self._incr_every_n_steps, good)
        old = LossScale(self._value(), self._incr_ratio, self._decr_ratio, interval, interval, good, bad)
        new = old.after(overflow)
        self._incr_count, self._decr_count = new.good_steps, new.bad_steps
        if new.value != old.value:  # a new tensor, since loops compare it with the one before
            self._scale_tensor = of_one(new.value, np.float32)
        if overflow and not new.bad_steps:
            print(f"Found inf or nan, current scale is: {old.value}, decrease to: {old.value}*{old.backoff}")
        if new.value < 1 <= old.value:
            warn(
                "the loss scale has fallen below 1, so scaling is not what overflows. Look for an inf or "
                "NaN in the forward pass, or for a gradient that was never cleared."
            )

    def minimize(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscale, step unless there was an overflow, and update. The rest goes to `optimizer.minimize`."""
        if not self._enable:
            return optimizer.minimize(*args, **kwargs)
        result = self._step(optimizer, "minimize", *args, **kwargs)
        self._finish()
        return result or (([], optimizer._skip()) if hasattr(optimizer, "_skip") else (None, None))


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
        super()._unscale(optimizer)  # as in Paddle, not an override of it

    def step(self, optimizer: Optimizer) -> None:
        """Unscale if that is still to do, and step the optimizer unless its gradients overflowed."""
        if not self._enable:
            return optimizer.step()
        self._iteration.check_order(optimizer, "step")
        self._step(optimizer, "step")
        if (
            not self._use_dynamic_loss_scaling
        ):  # a fixed scale needs no update(), so the next scale() begins an iteration
            del self._iteration.optimizers[id(optimizer)]
            self._ended = not self._iteration.optimizers
            if self._ended:
                self._iteration.end()
            else:
                warn(
                    "with a fixed scale, Paddle would unscale the other optimizers' gradients a second time. "
                    "Step each optimizer before unscaling the next.",
                    UpstreamWarning,
                )

    def update(self) -> None:
        """End the iteration: lower the scale if any optimizer met an overflow, or count a good step."""
        if self._enable:
            self._finish()
