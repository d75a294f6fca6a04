"""Paddle's optimizers that divide the gradient by its recent size: RMSProp, Adagrad and Adadelta."""

from typing import Any

from minitensor._tensor import Tensor

from ._optimizer import Decay, Group, Optimizer, Parameters
from ._state import Slot
from .lr import LRScheduler
from .rules import Deltas, RootMeanSquare
from .update import Weights, step


class RMSProp(Optimizer):
    """`s = rho * s + (1 - rho) * g * g`, `v = momentum * v + lr * g / sqrt(s + epsilon)`, then `p -= v`.

    `centered` takes the square of the mean gradient off `s`.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        self._options = {"rho": rho, "epsilon": epsilon, "momentum": momentum, "centered": centered}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip)

    def _slots(self, group: Group) -> list[Slot]:
        return [Slot("mean_square"), Slot("momentum"), Slot("mean_grad")]

    def _update(self, parameter: Tensor, weights: Weights, group: Group, rate: float) -> None:
        rule = RootMeanSquare(group["rho"], 1 - group["rho"], group["momentum"], group["centered"])
        step(rule._replace(inner_epsilon=group["epsilon"], inner_rate=rate), weights)


class Adagrad(Optimizer):
    """`s += g * g`, then `p -= lr * g / (sqrt(s) + epsilon)` (Duchi et al., 2011)."""

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        self._options = {"epsilon": epsilon, "initial_accumulator_value": initial_accumulator_value}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip)

    def _slots(self, group: Group) -> list[Slot]:
        return [Slot("moment", group["initial_accumulator_value"])]

    def _update(self, parameter: Tensor, weights: Weights, group: Group, rate: float) -> None:
        step(RootMeanSquare(1.0, 1.0, outer_epsilon=group["epsilon"], inner_rate=rate), weights)


class Adadelta(Optimizer):
    """`p -= lr * d`, with `d = g * sqrt(a + epsilon) / sqrt(s + epsilon)` (Zeiler, 2012).

    `s` and `a` are the running means of `g * g` and `d * d`, which keep `rho` of their past.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        self._options = {"epsilon": epsilon, "rho": rho}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip)

    def _slots(self, group: Group) -> list[Slot]:
        return [Slot("_avg_squared_grad"), Slot("_avg_squared_update")]

    def _update(self, parameter: Tensor, weights: Weights, group: Group, rate: float) -> None:
        step(Deltas(rate, group["rho"], 1 - group["rho"], group["epsilon"]), weights)
