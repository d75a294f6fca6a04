"""Paddle's optimizers that follow the gradient itself."""

import numbers
from typing import Any

from minitensor._tensor import Tensor
from minitensor.ops.arguments import number
from minitensor.regularizer import L2Decay

from ._optimizer import Decay, Group, Optimizer, Parameters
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
        self._multi_precision = self._keeps_masters(multi_precision)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)

    def _update(self, parameter: Tensor, weights: Weights, rate: float) -> None:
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

    _slot_names = ("velocity",)
    _momentum: float
    _use_nesterov: bool
    _rescale_grad: float
    _regularization_method: str
    _regularization_coeff: float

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
        self._multi_precision = self._keeps_masters(multi_precision)
        self._decay_as_given = weight_decay
        self._default_dict = {
            "momentum": momentum,
            "use_nesterov": use_nesterov,
            "rescale_grad": rescale_grad,
        }
        self._default_dict |= _split_decay(weight_decay)
        super().__init__(learning_rate, parameters, self._default_dict.pop("weight_decay"), grad_clip, name)
        self._warn_of_decay_type(weight_decay, int, float)

    def _add_param_group(self, param_group: Group) -> None:
        if isinstance(param_group, dict):
            self._warn_of_decay_type(param_group.get("weight_decay"), float)
            param_group = param_group | _split_decay(param_group.get("weight_decay", self._decay_as_given))
        super()._add_param_group(param_group)

    def _regularizer(self, parameter: Tensor) -> Any:
        in_the_rule = isinstance(parameter.__dict__.get("regularizer"), L2Decay)
        return None if in_the_rule else super()._regularizer(parameter)

    def _update(self, parameter: Tensor, weights: Weights, rate: float) -> None:
        if (own := parameter.__dict__.get("regularizer")) is not None:
            decay = own._coeff if isinstance(own, L2Decay) else 0.0
        else:
            decay = self._regularization_coeff if self._regularization_method == "l2_decay" else 0.0
        step(
            Descent(rate, self._momentum, 1.0, self._rescale_grad, number(decay), self._use_nesterov), weights
        )


def _split_decay(decay: Decay) -> Group:
    """Paddle's momentum kernel adds L2 decay itself, so that is not rounded to the gradient's dtype."""
    size = decay._coeff if isinstance(decay, L2Decay) else decay
    if isinstance(size, numbers.Real | Tensor):
        return {"weight_decay": None, "regularization_method": "l2_decay", "regularization_coeff": size}
    return {"weight_decay": decay, "regularization_method": "", "regularization_coeff": 0.0}
