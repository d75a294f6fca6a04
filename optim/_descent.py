"""Paddle's optimizers that follow the gradient itself."""

from typing import Any

from minitensor._tensor import Tensor

from ._optimizer import Decay, Group, Optimizer, Parameters
from ._state import Slot
from .lr import LRScheduler
from .rules import Descent
from .update import Weights, step


class SGD(Optimizer):
    """`p -= lr * g`. With `multi_precision`, half parameters get a float32 master."""

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        self._multi_precision = multi_precision
        super().__init__(learning_rate, parameters, weight_decay, grad_clip)

    def _update(self, parameter: Tensor, weights: Weights, group: Group, rate: float) -> None:
        step(Descent(rate), weights)


class Momentum(Optimizer):
    """`v = momentum * v + g`, then `p -= lr * v` or, with `use_nesterov`, `p -= lr * (g + momentum * v)`.

    `rescale_grad` multiplies the gradient first. `use_multi_tensor` has no effect.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        momentum: float = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        self._multi_precision = multi_precision
        self._options = {"momentum": momentum, "use_nesterov": use_nesterov, "rescale_grad": rescale_grad}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip)

    def _slots(self, group: Group) -> list[Slot]:
        return [Slot("velocity")]

    def _update(self, parameter: Tensor, weights: Weights, group: Group, rate: float) -> None:
        # Paddle's kernel adds L2 decay itself, so here it is not rounded to the gradient's dtype.
        rule = Descent(rate, group["momentum"], 1.0, group["rescale_grad"], weights.l2, group["use_nesterov"])
        step(rule, weights._replace(l2=0.0))
