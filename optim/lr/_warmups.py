"""Schedules that begin with a ramp. In the formulas, t is the epoch and lr is `learning_rate`."""

from collections.abc import Mapping
from typing import Any

from ._plateau import ReduceOnPlateau
from ._scheduler import LRScheduler, count, rate
from .formulas import next_on_line, require

__all__ = ["LinearLR", "LinearWarmup", "NoamDecay"]

_INNER = "LinearWarmup_LR"  # the key of the inner schedule's state


class LinearWarmup(LRScheduler):
    """Raises the rate on a line for the first `warmup_steps` epochs, and then hands over to another.

    Args:
        learning_rate: The rate after the warmup: a number, or a schedule other than `ReduceOnPlateau`, which
            then starts from its own epoch 0. Step only the outer one.
        start_lr: The rate at epoch 0.
        end_lr: What the line would reach at `warmup_steps`. To avoid a jump, make it the rate that follows.

    >>> after = paddle.optimizer.lr.ExponentialDecay(1.0, gamma=0.5)
    >>> schedule = paddle.optimizer.lr.LinearWarmup(after, warmup_steps=4, start_lr=0.0, end_lr=1.0)
    >>> rates = []
    >>> for _ in range(7):
    ...     rates.append(schedule())
    ...     schedule.step()
    >>> rates
    [0.0, 0.25, 0.5, 0.75, 1.0, 0.5, 0.25]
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

    def _highest_rate(self) -> float:
        return self.end_lr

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
    """Moves the rate on a line over `total_steps` epochs, up or down, and then keeps it level.

    As in Paddle, each rate comes from the one before, so resume with `set_state_dict`, not `last_epoch`.

    Args:
        start_factor: The first rate, as a share of `learning_rate`. Above 0 and at most 1.
        end_factor: The last rate, likewise. From 0 to 1.

    >>> schedule = paddle.optimizer.lr.LinearLR(1.0, total_steps=3, start_factor=0.25)
    >>> rates = []
    >>> for _ in range(5):
    ...     rates.append(round(schedule(), 4))
    ...     schedule.step()
    >>> rates
    [0.25, 0.5, 0.75, 1.0, 1.0]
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
    """The Transformer's schedule: up on a line from 0 for `warmup_steps` epochs, then down as 1 / sqrt(t).

        lr * d_model ** -0.5 * min(t ** -0.5, t * warmup_steps ** -1.5)

    Vaswani et al., 2017: "Attention Is All You Need", arXiv:1706.03762.

    Args:
        d_model: The width of the model's hidden vectors. A wider model gets a lower rate.
        learning_rate: A factor, not the peak. That is `lr / sqrt(d_model * warmup_steps)`.

    >>> schedule = paddle.optimizer.lr.NoamDecay(d_model=4, warmup_steps=4)
    >>> for epoch in 2, 4, 16:
    ...     schedule.step(epoch)
    ...     print(schedule())
    0.125
    0.25
    0.125
    """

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

    def _highest_rate(self) -> float:
        return self.base_lr * (self.d_model * self.warmup_steps) ** -0.5
