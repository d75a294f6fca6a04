"""Learning rate schedules. In the formulas, t is the epoch and lr is a group's first rate.

As in torch, most take each rate from the one before, so that they combine with each other and with
changes made by hand.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any

from minitensor.optimizer.lr import formulas
from minitensor.optimizer.lr.formulas import require

from .._missing import getattr_of
from ._cycles import CosineAnnealingLR, CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR
from ._schedulers import EPOCH_DEPRECATION_WARNING as EPOCH_DEPRECATION_WARNING
from ._schedulers import ChainedScheduler, LRScheduler, ReduceLROnPlateau, SequentialLR, for_each_group
from .optimizer import Optimizer

__all__ = [
    "ChainedScheduler", "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "CyclicLR",
    "ExponentialLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR", "MultiplicativeLR", "OneCycleLR",
    "PolynomialLR", "ReduceLROnPlateau", "SequentialLR", "StepLR",
]  # fmt: skip
__getattr__ = getattr_of(__name__)

_LRScheduler = LRScheduler
Factor = Callable[[int], float]


class _ByFactor(LRScheduler):
    """lr times a factor that depends on t."""

    def _factor(self, t: int) -> float:
        raise NotImplementedError

    def _next(self, rate: float, t: int) -> float:
        """The rate at t from the one before."""
        raise NotImplementedError

    def get_lr(self) -> list[Any]:
        self._warn_outside_step()
        return [self._next(rate, self.last_epoch) for rate in self._option("lr")]

    def _get_closed_form_lr(self) -> list[Any]:
        return [base * self._factor(self.last_epoch) for base in self.base_lrs]


class StepLR(_ByFactor):
    """lr * gamma ** (t // step_size)."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, t: int) -> float:
        return self.gamma ** (t // self.step_size)

    def _next(self, rate: float, t: int) -> float:
        return rate * self.gamma if t and t % self.step_size == 0 else rate


class MultiStepLR(_ByFactor):
    """lr, multiplied by `gamma` at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, t: int) -> float:
        return self.gamma ** sum(milestone <= t for milestone in self.milestones.elements())

    def _next(self, rate: float, t: int) -> float:
        return rate * self.gamma ** self.milestones[t]


class ExponentialLR(_ByFactor):
    """lr * gamma ** t."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, t: int) -> float:
        return self.gamma**t

    def _next(self, rate: float, t: int) -> float:
        return rate if self._is_initial else rate * self.gamma


class ConstantLR(_ByFactor):
    """lr * factor for `total_iters` epochs, and then lr."""

    def __init__(
        self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1
    ) -> None:
        require(self, "factor", factor, 0 <= factor <= 1, "from 0 to 1")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, t: int) -> float:
        return self.factor if t < self.total_iters else 1.0

    def _next(self, rate: float, t: int) -> float:
        return rate * self.factor if t == 0 else rate / self.factor if t == self.total_iters else rate


class LinearLR(_ByFactor):
    """A line from lr * start_factor to lr * end_factor over `total_iters`, and then level."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        require(self, "start_factor", start_factor, 0 < start_factor <= 1, "above 0 and at most 1")
        require(self, "end_factor", end_factor, 0 <= end_factor <= 1, "from 0 to 1")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, t: int) -> float:
        return formulas.anneal(self.start_factor, self.end_factor, min(t / self.total_iters, 1), "linear")

    def _next(self, rate: float, t: int) -> float:
        if t == 0:
            return rate * self.start_factor
        if self._is_initial or t > self.total_iters:
            return rate
        return formulas.next_on_line(rate, self.start_factor, self.end_factor, t, self.total_iters)


class PolynomialLR(_ByFactor):
    """lr * (1 - t / total_iters) ** power, and then 0."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, t: int) -> float:
        return max(1 - t / self.total_iters, 0) ** self.power

    def _next(self, rate: float, t: int) -> float:
        return (
            rate if self._is_initial or t > self.total_iters else rate * self._factor(t) / self._factor(t - 1)
        )


class _ByFunction(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor], last_epoch: int = -1
    ) -> None:
        self.lr_lambdas = for_each_group(optimizer, "lr_lambda", lr_lambda)
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError(f"lr_lambda should be a function of the epoch, but got {lr_lambda!r}")
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: list[Any]) -> list[Any]:
        return [rate * factor(self.last_epoch) for rate, factor in zip(rates, self.lr_lambdas, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        """Functions are not saved, but the attributes of callable objects are."""
        saved = [None if isinstance(each, FunctionType) else dict(vars(each)) for each in self.lr_lambdas]
        return super().state_dict() | {"lr_lambdas": saved}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        own = dict(state_dict)
        saved = for_each_group(self.optimizer, "lr_lambda", own.pop("lr_lambdas"))
        super().load_state_dict(own | {"lr_lambdas": self.lr_lambdas})
        for each, attributes in zip(self.lr_lambdas, saved, strict=True):
            vars(each).update(attributes or {})


class LambdaLR(_ByFunction):
    """lr * lr_lambda(t), with one function for all the groups or one for each."""

    def get_lr(self) -> list[Any]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_ByFunction):
    """lr * lr_lambda(1) * ... * lr_lambda(t)."""

    def get_lr(self) -> list[Any]:
        return self._option("lr") if self._is_initial else self._scaled(self._option("lr"))
