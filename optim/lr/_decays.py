"""Schedules that fall. In the formulas, t is the epoch and lr is `learning_rate`."""

import bisect
import itertools
import math
from collections.abc import Callable, Sequence

from ._scheduler import LRScheduler, count
from .formulas import require

__all__ = [
    "ExponentialDecay", "InverseTimeDecay", "LambdaDecay", "MultiStepDecay", "MultiplicativeDecay",
    "NaturalExpDecay", "PiecewiseDecay", "PolynomialDecay", "StepDecay",
]  # fmt: skip


class PiecewiseDecay(LRScheduler):
    """`values[i]` while t is below `boundaries[i]`, and the last value after them all."""

    def __init__(
        self, boundaries: Sequence[int], values: Sequence[float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        require(self, "boundaries", boundaries, len(boundaries) > 0, "one epoch or more")
        require(self, "values", values, len(values) > len(boundaries), "one longer than boundaries")
        self.boundaries, self.values = boundaries, values
        super().__init__(last_epoch=last_epoch, verbose=verbose)

    def get_lr(self) -> float:
        pieces = zip(self.boundaries, self.values, strict=False)
        return next((value for end, value in pieces if self.last_epoch < end), self.values[-1])


class StepDecay(LRScheduler):
    """lr * gamma ** (t // step_size)."""

    def __init__(
        self,
        learning_rate: float,
        step_size: int,
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        require(self, "gamma", gamma, gamma < 1, "below 1")
        self.step_size, self.gamma = count(self, "step_size", step_size), gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


class MultiStepDecay(LRScheduler):
    """lr, multiplied by `gamma` at each of the `milestones`."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not isinstance(milestones, list | tuple):
            raise TypeError(f"MultiStepDecay: milestones must be a list or a tuple, got {milestones!r}")
        rising = all(a < b for a, b in itertools.pairwise(milestones))
        require(self, "milestones", milestones, rising, "increasing")
        require(self, "gamma", gamma, gamma < 1, "below 1")
        self.milestones, self.gamma = milestones, gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** bisect.bisect_right(self.milestones, self.last_epoch)


class ExponentialDecay(LRScheduler):
    """lr * gamma ** t."""

    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        require(self, "gamma", gamma, 0 < gamma < 1, "above 0 and below 1")
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma**self.last_epoch


class NaturalExpDecay(LRScheduler):
    """lr * exp(-gamma * t)."""

    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        require(self, "gamma", gamma, gamma > 0, "positive")
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(LRScheduler):
    """lr / (1 + gamma * t)."""

    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


class PolynomialDecay(LRScheduler):
    """(lr - end_lr) * (1 - t / decay_steps) ** power + end_lr, and then `end_lr`.

    With `cycle`, the span grows by `decay_steps` each time t passes its end.
    """

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        require(self, "power", power, power > 0, "positive")
        self.decay_steps = count(self, "decay_steps", decay_steps)
        self.end_lr, self.power, self.cycle = end_lr, power, cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        spans = max(math.ceil(self.last_epoch / self.decay_steps), 1) if self.cycle else 1
        done = min(self.last_epoch / (self.decay_steps * spans), 1)
        return (self.base_lr - self.end_lr) * (1 - done) ** self.power + self.end_lr


class _ByFunction(LRScheduler):
    def __init__(
        self,
        learning_rate: float,
        lr_lambda: Callable[[int], float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)


class LambdaDecay(_ByFunction):
    """lr * lr_lambda(t)."""

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(_ByFunction):
    """lr * lr_lambda(1) * ... * lr_lambda(t)."""

    def get_lr(self) -> float:
        return math.prod(map(self.lr_lambda, range(1, self.last_epoch + 1)), start=self.base_lr)
