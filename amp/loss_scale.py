"""The one loss-scale machine, beneath every dialect's scaler.

Gradients are often too small for float16, which flushes anything under 3e-8 to zero. Multiplying the loss
multiplies them all, and dividing them afterwards, in float32, undoes it. The best scale is the largest that
does not overflow. So it rises while all goes well, and an overflow lowers it and costs one step.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from minitensor import _world
from minitensor.core.observers import notify, observers
from minitensor.core.rounding import ignore_float_errors, saturate_and_flag, scale_in_place
from minitensor.core.tensor import Tensor
from minitensor.device import Device


@ignore_float_errors
def as_float32(value: float) -> float:
    return float(np.float32(value))


@dataclass(frozen=True)
class LossScale:
    """A scale, with the rule and the counts that decide the next one."""

    value: float
    growth: float = 2.0
    backoff: float = 0.5
    growth_interval: int = 2000  # good steps in a row that raise it
    backoff_interval: int = 1  # overflows in a row that lower it
    good_steps: int = 0
    bad_steps: int = 0
    floor: float = 0.0
    ceiling: float = np.inf

    def after(self, overflow: bool) -> "LossScale":
        """The state after one more step."""
        if overflow:
            if self.bad_steps + 1 < self.backoff_interval:
                return replace(self, good_steps=0, bad_steps=self.bad_steps + 1)
            return replace(self, value=max(self._times(self.backoff), self.floor), good_steps=0, bad_steps=0)
        if self.good_steps + 1 != self.growth_interval:  # as upstream: a count that is past it only rises
            return replace(self, good_steps=self.good_steps + 1, bad_steps=0)
        grown = min(self._times(self.growth), self.ceiling)
        return replace(self, value=grown if grown < np.inf else self.value, good_steps=0, bad_steps=0)

    def _times(self, factor: float) -> float:
        return as_float32(self.value * as_float32(factor))


def goes_by_flag(device: Device) -> bool:
    """A saturating device never shows an inf, so only its float status can tell of an overflow."""
    return device.profile.saturates and device.profile.float_status


@ignore_float_errors
def inverse_of(scale: float) -> float:
    """What unscaling multiplies by. It is inf for a scale of 2**-128 or less."""
    return float(np.float32(1) / np.float32(scale))


@ignore_float_errors
def unscale(grads: Iterable[Tensor], inverse: float) -> bool:
    """Multiply gradients by the inverse of a scale, in place. Return whether any value is inf or NaN."""
    overflow = False
    for grad in grads:
        grad._memory.version += 1
        if scale_in_place(grad._array, inverse):
            grad._array[...] = saturate_and_flag(grad._array, grad._device)
            overflow |= not grad._device.profile.saturates
    return overflow


@dataclass
class OptimizerState:
    """How far one optimizer has come in this iteration. It has a state once it is unscaled."""

    overflow: bool
    had_gradients: bool = True
    stepped: bool = False


class Iteration:
    """What a scaler knows of overflow, from the first scaled loss to the update of the scale.

    A scaler calls `begin` for each loss, `unscale` for each optimizer, and `end` once. Without `checks`
    it only divides: the flag is left alone, and no overflow is found.
    """

    def __init__(self, checks: bool = True) -> None:
        self._checks = checks
        self._cleared: set[Device] = set()
        self.flagged = False  # the flag cannot say whose gradient raised it, so it counts for everyone
        self.overflow = False
        self.optimizers: dict[int, OptimizerState] = {}  # by id

    def check_order(self, optimizer: object, call: str) -> None:
        """Raise if it is too late in the iteration for this call, "unscale_" or "step"."""
        state = self.optimizers.get(id(optimizer))
        if state and state.stepped:
            again = "step() has already been called since the last update()."
            raise RuntimeError(again if call == "step" else "unscale_() is being called after step().")
        if state and call != "step":
            raise RuntimeError(
                "unscale_() has already been called on this optimizer since the last update()."
            )

    def begin(self, loss: Tensor, scale: float, dynamic: bool) -> None:
        """Clear the flag before the first backward pass only, so that it covers every micro-batch."""
        if self._checks and goes_by_flag(loss._device) and loss._device not in self._cleared:
            self._cleared.add(loss._device)
            loss._device.overflowed = False
        if observers:
            notify("on_scale", loss, scale, dynamic)

    def unscale(self, grads: list[Tensor], scale: float, divide: bool = True) -> bool:
        """Unscale one optimizer's gradients, and return whether it must skip its step."""
        if observers:
            notify("on_unscale", grads, scale)
        in_values = divide and unscale(grads, inverse_of(scale))
        if not self._checks:
            return False
        self.flagged |= any(d.overflowed and goes_by_flag(d) for d in {grad._device for grad in grads})
        if self._cleared:  # an averaged gradient shows an inf to every rank, but a saturated one does not
            self.flagged = _world.anywhere(self.flagged)
        self.overflow |= in_values or self.flagged
        return in_values or self.flagged

    def end(self) -> None:
        """Say that the iteration is over, whether the scale is dynamic or not."""
        if observers:
            notify("on_scaler_end", self.overflow)
