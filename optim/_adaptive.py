"""Paddle's optimizers that divide the gradient by its recent size: RMSProp, Adagrad and Adadelta."""

from typing import Any

from minitensor._tensor import Tensor

from ._optimizer import Decay, Optimizer, Parameters
from .lr import LRScheduler
from .rules import Deltas, RootMeanSquare
from .update import Weights, step


class RMSProp(Optimizer):
    """Divides each gradient by its recent size, so that all elements move at a similar speed.

        s = rho * s + (1 - rho) * g * g
        v = momentum * v + lr * g / sqrt(s + epsilon)
        p -= v

    Tieleman and Hinton, 2012: lecture 6 of "Neural Networks for Machine Learning". torch's `RMSprop` differs:
    it adds `epsilon` after the root, and applies `lr` after the momentum.

    Args:
        rho: The share of the mean square `s` that is kept from one step to the next.
        momentum: The same for the velocity `v`.
        centered: Divide by the gradient's standard deviation: `s - m * m` takes the place of `s` under the
            root, where `m = rho * m + (1 - rho) * g`.

    `Optimizer` explains the rest. Since `s` starts at 0, the first step is `lr / sqrt(1 - rho)`:

    >>> for rho in 0.75, 0.99:
    ...     p = nn.Parameter(paddle.zeros([1]))
    ...     p.grad = paddle.to_tensor([10.0])
    ...     paddle.optimizer.RMSProp(0.1, rho=rho, parameters=[p]).step()
    ...     print(round(p.item(), 4))
    -0.2
    -1.0
    """

    _slot_names = ("mean_square", "momentum", "mean_grad")
    _rho: float
    _epsilon: float
    _momentum: float
    _centered: bool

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
        self._default_dict = {"rho": rho, "epsilon": epsilon, "momentum": momentum, "centered": centered}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)

    def _update(self, parameter: Tensor, weights: Weights, rate: float) -> None:
        rule = RootMeanSquare(self._rho, 1 - self._rho, self._momentum, self._centered)
        step(rule._replace(inner_epsilon=self._epsilon, inner_rate=rate), weights)


class Adagrad(Optimizer):
    """Slows each element down as its gradients add up, so that rarely updated ones keep large steps.

        s += g * g
        p -= lr * g / (sqrt(s) + epsilon)

    Duchi et al., 2011: "Adaptive Subgradient Methods for Online Learning and Stochastic Optimization".

    Args:
        initial_accumulator_value: What `s` starts at. A larger one makes the first steps smaller.

    `Optimizer` explains the rest. These steps are 3 / sqrt(0 + 9) and 3 / sqrt(16 + 9):

    >>> for start in 0.0, 16.0:
    ...     p = nn.Parameter(paddle.zeros([1]))
    ...     p.grad = paddle.to_tensor([3.0])
    ...     paddle.optimizer.Adagrad(1.0, parameters=[p], initial_accumulator_value=start).step()
    ...     print(round(p.item(), 4))
    -1.0
    -0.6
    """

    _slot_names = ("moment",)
    _epsilon: float
    initial_accumulator_value: float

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
        self._default_dict = {"epsilon": epsilon, "initial_accumulator_value": initial_accumulator_value}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)

    def _add_moments_pows(self, p: Tensor) -> None:
        self._add_accumulator("moment", p, fill_value=self.initial_accumulator_value)

    def _update(self, parameter: Tensor, weights: Weights, rate: float) -> None:
        step(RootMeanSquare(1.0, 1.0, outer_epsilon=self._epsilon, inner_rate=rate), weights)


class Adadelta(Optimizer):
    """Sizes each step by the recent steps, over the recent gradients.

        s = rho * s + (1 - rho) * g * g
        d = g * sqrt(a + epsilon) / sqrt(s + epsilon)
        a = rho * a + (1 - rho) * d * d
        p -= lr * d

    Zeiler, 2012: "ADADELTA: An Adaptive Learning Rate Method", arXiv:1212.5701.

    Args:
        learning_rate: 1.0 gives the paper's rule, and is torch's default. Paddle's default is far slower.
        epsilon: Sets the size of the first steps, while `a` is still near 0.
        rho: The share of the mean squares `s` and `a` that is kept from one step to the next.

    `Optimizer` explains the rest. The first step is about `lr * sqrt(epsilon / (1 - rho))`:

    >>> for epsilon in 1e-6, 1e-4:
    ...     p = nn.Parameter(paddle.zeros([1]))
    ...     p.grad = paddle.to_tensor([10.0])
    ...     paddle.optimizer.Adadelta(1.0, epsilon=epsilon, rho=0.75, parameters=[p]).step()
    ...     print(round(p.item(), 4))
    -0.002
    -0.02
    """

    _slot_names = ("_avg_squared_grad", "_avg_squared_update")
    _epsilon: float
    _rho: float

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
        self._default_dict = {"epsilon": epsilon, "rho": rho}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)

    def _update(self, parameter: Tensor, weights: Weights, rate: float) -> None:
        step(Deltas(rate, self._rho, 1 - self._rho, self._epsilon), weights)
