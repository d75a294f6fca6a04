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
    """Takes its rates from a list: `values[i]` while the epoch is below `boundaries[i]`.

    Args:
        boundaries: The epochs at which the rate changes, in increasing order.
        values: The rates, one more than there are boundaries. The last holds for good.

    >>> schedule = paddle.optimizer.lr.PiecewiseDecay(boundaries=[2, 3], values=[1.0, 0.5, 0.1])
    >>> rates = []
    >>> for _ in range(5):
    ...     rates.append(schedule())
    ...     schedule.step()
    >>> rates
    [1.0, 1.0, 0.5, 0.1, 0.1]
    """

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
    """Multiplies the rate by `gamma`, which is below 1, every `step_size` epochs.

        lr * gamma ** (t // step_size)

    >>> schedule = paddle.optimizer.lr.StepDecay(1.0, step_size=2, gamma=0.5)
    >>> rates = []
    >>> for _ in range(5):
    ...     rates.append(schedule())
    ...     schedule.step()
    >>> rates
    [1.0, 1.0, 0.5, 0.5, 0.25]
    """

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
    """Multiplies the rate by `gamma`, which is below 1, at epochs that you choose.

    Args:
        milestones: Those epochs, in increasing order.

    >>> schedule = paddle.optimizer.lr.MultiStepDecay(1.0, milestones=[1, 4], gamma=0.5)
    >>> rates = []
    >>> for _ in range(5):
    ...     rates.append(schedule())
    ...     schedule.step()
    >>> rates
    [1.0, 0.5, 0.5, 0.5, 0.25]
    """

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
    """Multiplies the rate by `gamma`, which is between 0 and 1, at every epoch.

        lr * gamma ** t

    >>> schedule = paddle.optimizer.lr.ExponentialDecay(1.0, gamma=0.5)
    >>> rates = []
    >>> for _ in range(4):
    ...     rates.append(schedule())
    ...     schedule.step()
    >>> rates
    [1.0, 0.5, 0.25, 0.125]
    """

    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        require(self, "gamma", gamma, 0 < gamma < 1, "above 0 and below 1")
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma**self.last_epoch


class NaturalExpDecay(LRScheduler):
    """Divides the rate by e every `1 / gamma` epochs, so a larger `gamma` falls faster.

        lr * exp(-gamma * t)

    >>> schedule = paddle.optimizer.lr.NaturalExpDecay(1.0, gamma=0.5)
    >>> schedule.step(2)
    >>> round(schedule(), 3)  # 1 / 2.718
    0.368
    """

    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        require(self, "gamma", gamma, gamma > 0, "positive")
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(LRScheduler):
    """Lowers the rate ever more slowly: to a half after `1 / gamma` epochs, and a third after twice as many.

        lr / (1 + gamma * t)

    >>> schedule = paddle.optimizer.lr.InverseTimeDecay(6.0, gamma=1.0)
    >>> rates = []
    >>> for _ in range(4):
    ...     rates.append(schedule())
    ...     schedule.step()
    >>> rates
    [6.0, 3.0, 2.0, 1.5]
    """

    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


class PolynomialDecay(LRScheduler):
    """Lowers the rate to `end_lr` over `decay_steps` epochs, and then keeps it there.

        (lr - end_lr) * (1 - t / decay_steps) ** power + end_lr

    Args:
        power: 1 gives a straight line. A larger one falls faster at first.
        cycle: Do not stay at `end_lr`: the formula's `decay_steps` becomes the first multiple of it that is
            not below `t`, so the rate jumps back up and falls again.

    At epoch 3 this one is a quarter of the way from the end of a span of 4:

    >>> schedule = paddle.optimizer.lr.PolynomialDecay(1.0, decay_steps=2, end_lr=0.0, cycle=True)
    >>> rates = []
    >>> for _ in range(5):
    ...     rates.append(schedule())
    ...     schedule.step()
    >>> rates
    [1.0, 0.5, 0.0, 0.25, 0.0]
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
    """Follows a function of your own: the rate is `lr * lr_lambda(t)`.

    Args:
        lr_lambda: Given the epoch, it returns a factor for the initial rate.

    >>> schedule = paddle.optimizer.lr.LambdaDecay(6.0, lambda t: 1 / (t + 1))
    >>> rates = []
    >>> for _ in range(4):
    ...     rates.append(schedule())
    ...     schedule.step()
    >>> rates
    [6.0, 3.0, 2.0, 1.5]
    """

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(_ByFunction):
    """Multiplies the rate by a factor of your own at every epoch: `lr * lr_lambda(1) * ... * lr_lambda(t)`.

    Args:
        lr_lambda: Given the epoch, it returns a factor for the rate of the epoch before.

    >>> schedule = paddle.optimizer.lr.MultiplicativeDecay(6.0, lambda t: 1 / (t + 1))
    >>> rates = []
    >>> for _ in range(4):
    ...     rates.append(schedule())
    ...     schedule.step()
    >>> rates
    [6.0, 3.0, 1.0, 0.25]
    """

    def get_lr(self) -> float:
        return math.prod(map(self.lr_lambda, range(1, self.last_epoch + 1)), start=self.base_lr)
