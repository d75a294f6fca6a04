"""Schedules that begin with a ramp. In the formulas, t is the epoch and lr is `learning_rate`."""

from collections.abc import Mapping
from typing import Any

from ._plateau import ReduceOnPlateau
from ._scheduler import LRScheduler, count, rate
from .formulas import next_on_line, require

__all__ = ["LinearLR", "LinearWarmup", "NoamDecay"]

_INNER = "LinearWarmup_LR"  # the key of the inner schedule's state


class LinearWarmup(LRScheduler):
    """A line from `start_lr` towards `end_lr` for `warmup_steps`, and then `learning_rate`.

    That is a number, or another schedule, which starts from its own epoch 0. Step only the outer one.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if isinstance(learning_rate, ReduceOnPlateau):
            raise TypeError("LinearWarmup cannot wrap ReduceOnPlateau, whose step needs a metric")
        if not isinstance(learning_rate, LRScheduler):
            rate(self, "learning_rate", learning_rate)
        require(
            self, "end_lr", end_lr, end_lr > rate(self, "start_lr", start_lr), f"above start_lr ({start_lr})"
        )
        self.learning_rate, self.warmup_steps = learning_rate, count(self, "warmup_steps", warmup_steps)
        self.start_lr, self.end_lr = start_lr, end_lr
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            return (self.end_lr - self.start_lr) * self.last_epoch / self.warmup_steps + self.start_lr
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if isinstance(self.learning_rate, LRScheduler):
            state[_INNER] = self.learning_rate.state_dict()
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        own = dict(state_dict)
        if isinstance(self.learning_rate, LRScheduler):
            self._require_keys(own, _INNER)
            self.learning_rate.set_state_dict(own.pop(_INNER))
        super().set_state_dict(own)


class LinearLR(LRScheduler):
    """A line from lr * start_factor to lr * end_factor over `total_steps`, and then level.

    As in Paddle, each rate comes from the one before, so resume with `set_state_dict`, not `last_epoch`.
    """

    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        require(self, "total_steps", total_steps, total_steps > 0, "positive")
        require(self, "start_factor", start_factor, 0 < start_factor <= 1, "above 0 and at most 1")
        require(self, "end_factor", end_factor, 0 <= end_factor <= 1, "from 0 to 1")
        self.total_steps, self.start_factor, self.end_factor = total_steps, start_factor, end_factor
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch == 0:
            return self.base_lr * self.start_factor
        if self.last_epoch > self.total_steps:
            return self.last_lr
        factors = self.start_factor, self.end_factor
        return next_on_line(self.last_lr, *factors, self.last_epoch, self.total_steps)


class NoamDecay(LRScheduler):
    """lr * d_model ** -0.5 * min(t ** -0.5, t * warmup_steps ** -1.5), the Transformer's schedule."""

    def __init__(
        self,
        d_model: int,
        warmup_steps: int,
        learning_rate: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        require(self, "d_model", d_model, d_model > 0, "positive")
        require(self, "warmup_steps", warmup_steps, warmup_steps > 0, "positive")
        self.d_model, self.warmup_steps = d_model, warmup_steps
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        falling, rising = (self.last_epoch or 1) ** -0.5, self.last_epoch * self.warmup_steps**-1.5
        return self.base_lr * self.d_model**-0.5 * min(falling, rising)
