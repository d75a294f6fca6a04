"""Paddle's optimizers that follow the gradient itself."""

from typing import Any

from minitensor._tensor import Tensor

from ._optimizer import Decay, Group, Optimizer, Parameters
from ._state import Slot
from .lr import LRScheduler
from .rules import Descent
from .update import Weights, step


class SGD(Optimizer):
    """Plain gradient descent, which keeps no state but any master weights.

        p -= lr * g

    `Optimizer` explains the arguments.

    Near 2000, the float16 numbers are the whole numbers, so each step of 0.25 would round away. With
    `multi_precision`, four of them add up:

    >>> p = nn.Parameter(paddle.full([1], 2000, "float16"))
    >>> p.grad = paddle.ones([1], "float16")
    >>> optimizer = paddle.optimizer.SGD(0.25, [p], multi_precision=True)
    >>> for _ in range(4):
    ...     optimizer.step()
    >>> p.item()
    1999.0
    """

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
    """Gradient descent that gathers speed in a direction that the gradients agree on.

        v = momentum * v + g
        p -= lr * v

    Sutskever et al., 2013: "On the importance of initialization and momentum in deep learning".

    Args:
        momentum: The share of the velocity `v` that is kept from one step to the next.
        use_nesterov: Look one step ahead: `p -= lr * (g + momentum * v)`.
        rescale_grad: Multiplies the gradient, before L2 weight decay is added to it.
        use_multi_tensor: No effect.

    `Optimizer` explains the rest. Here `v` is 1 and then 1.5, and Nesterov's steps are 1.5 and 1.75:

    >>> for nesterov in False, True:
    ...     p = nn.Parameter(paddle.zeros([1]))
    ...     p.grad = paddle.ones([1])
    ...     optimizer = paddle.optimizer.Momentum(1.0, momentum=0.5, parameters=[p], use_nesterov=nesterov)
    ...     optimizer.step()
    ...     optimizer.step()
    ...     print(p.item())
    -2.5
    -3.25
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
