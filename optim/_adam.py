"""Paddle's optimizers that keep two moments of the gradient: Adam, AdamW and Lamb."""

import math
from collections.abc import Callable
from typing import Any

from minitensor._errors import UpstreamWarning
from minitensor._tensor import Tensor
from minitensor.ops.arguments import number
from minitensor.regularizer import WeightDecayRegularizer

from ._optimizer import Decay, Group, Optimizer, Parameters
from .lr import LRScheduler
from .rules import Moments
from .update import Weights, lamb_step, step

_MOMENTS = "moment1", "moment2", "moment2_max"
_POWERS = "beta1_pow_acc", "beta2_pow_acc"


class _TwoMoments(Optimizer):
    _slot_names: tuple[str, ...] = _MOMENTS[:2] + _POWERS
    _use_lowprecision_moment = False
    _beta1: float | Tensor
    _beta2: float | Tensor
    _epsilon: float | Tensor
    _lazy_mode: bool
    _moment1_acc_str, _moment2_acc_str, _moment2_acc_max_str = _MOMENTS
    _beta1_pow_acc_str, _beta2_pow_acc_str = _POWERS

    @property
    def _amsgrad(self) -> bool:
        return _MOMENTS[2] in self._slot_names

    @_amsgrad.setter
    def _amsgrad(self, amsgrad: bool) -> None:
        self._slot_names = _MOMENTS[: 3 if amsgrad else 2] + _POWERS

    def _add_moments_pows(self, p: Tensor) -> None:
        wide = "float32" if p._format.is_narrow else None  # the square of a small gradient underflows a half
        for name in self._slot_names[:-2]:
            self._add_accumulator(name, p, None if self._use_lowprecision_moment else wide)
        for name, beta, usual in zip(_POWERS, (self._beta1, self._beta2), (0.9, 0.999), strict=True):
            if isinstance(beta, Tensor) and not math.isclose(beta.item(), usual, rel_tol=1e-6):
                message = (
                    f"as in Paddle, {name} starts at {usual} for any beta that is a Tensor; pass a float"
                )
                self._warn_once("beta", message)
            self._add_accumulator(name, p, wide, usual if isinstance(beta, Tensor) else beta, [1])

    def _warn_if_sparse(self, parameter: Tensor) -> None:
        if "_is_sparse_table" in vars(parameter):
            message = (
                f"lazy_mode has no effect here, so every row of {parameter.name} is updated. Paddle updates "
                "only the rows that a sparse embedding looked up, and will train differently."
            )
            self._warn_once("lazy_mode", message, UpstreamWarning)

    def _advance(self, weights: Weights, rate: float, keep: float = 1.0) -> tuple[Moments, Weights]:
        """This step's rule and arrays. Paddle counts steps by multiplying up each beta's power."""
        *moments, power1, power2 = weights.state
        assert power1 is not None and power2 is not None
        wide = power1.dtype.type  # so that each beta and its power are rounded alike
        beta1, beta2 = float(wide(number(self._beta1))), float(wide(number(self._beta2)))
        now1, now2 = float(power1[0]), float(power2[0])
        power1[0], power2[0] = now1 * beta1, now2 * beta2
        correction = 1 / math.sqrt(1 - now2)
        epsilon = number(self._epsilon)
        rule = Moments(
            rate / (1 - now1), beta1, 1 - beta1, beta2, 1 - beta2, epsilon, correction, keep, self._amsgrad
        )
        return rule, weights._replace(state=moments)


class Adam(_TwoMoments):
    """Follows the mean gradient, scaled so that step sizes depend on `lr` and not on the gradients' size.

    At a parameter's step t, counted from 1:

        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g * g
        p -= lr * (m / (1 - beta1**t)) / (sqrt(v / (1 - beta2**t)) + epsilon)

    Kingma and Ba, 2015: "Adam: A Method for Stochastic Optimization", arXiv:1412.6980.

    Args:
        beta1: The share of the mean gradient `m` that is kept from one step to the next.
        beta2: The same for the mean square `v`. As in Paddle, the powers of betas that are Tensors start
            at 0.9 and 0.999, whatever their values.
        epsilon: Keeps the divisor above 0. Gradients much smaller than it hardly move the parameter.
        amsgrad: Divide by the largest `v` so far, in place of the latest.
        lazy_mode: No effect, since gradients are dense. It warns for an embedding with `sparse=True`.
        use_multi_tensor: No effect.

    `Optimizer` explains the rest. The first step is `lr * g / (abs(g) + epsilon)`, so a gradient as small as
    `epsilon` gets half a step:

    >>> p = nn.Parameter(paddle.ones([3]))
    >>> p.grad = paddle.to_tensor([100, 0.01, 1e-8])
    >>> paddle.optimizer.Adam(0.1, epsilon=1e-8, parameters=[p]).step()
    >>> [round(x, 4) for x in p.tolist()]
    [0.9, 0.9, 0.95]
    """

    _reads_main_grad = False

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        self._multi_precision, self._amsgrad = self._keeps_masters(multi_precision), amsgrad
        self._default_dict = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "lazy_mode": lazy_mode}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)

    def _update(self, parameter: Tensor, weights: Weights, rate: float) -> None:
        if self._lazy_mode:
            self._warn_if_sparse(parameter)
        step(*self._advance(weights, rate))


class AdamW(_TwoMoments):
    """Adam with weight decay that shrinks the parameter directly, and is not added to the gradient.

        p *= 1 - lr * weight_decay
        then Adam's step

    Loshchilov and Hutter, 2019: "Decoupled Weight Decay Regularization", arXiv:1711.05101.

    Args:
        weight_decay: A number, not a regularizer. It is on by default, and 0.0 turns it off.
        use_lowprecision_moment: For a half parameter that has no master, keep `m` and `v` in its dtype
            and not in float32. That saves memory, but in float16 the square of a small gradient becomes 0.
        lr_ratio: Given a parameter, it returns a factor for its learning rate.
        apply_decay_param_fun: Given a parameter's `name`, it says whether that one decays.

    `Adam` and `Optimizer` explain the rest. With gradients of zero, only the decay is left:

    >>> weight, bias = nn.Parameter(paddle.ones([1])), nn.Parameter(paddle.ones([1]))
    >>> weight.grad, bias.grad = paddle.zeros([1]), paddle.zeros([1])
    >>> paddle.optimizer.AdamW(
    ...     0.5, parameters=[weight, bias], weight_decay=0.5, apply_decay_param_fun=lambda n: n != bias.name
    ... ).step()
    >>> weight.item(), bias.item()  # 1 - 0.5 * 0.5, and no decay
    (0.75, 1.0)
    """

    _reads_main_grad = False
    _weight_decay: float

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: float | Tensor = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Any = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        self._multi_precision, self._amsgrad = self._keeps_masters(multi_precision), amsgrad
        self._use_lowprecision_moment = use_lowprecision_moment
        self._lr_ratio, self._apply_decay_param_fun = lr_ratio, apply_decay_param_fun
        self._default_dict = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "lazy_mode": lazy_mode}
        self._default_dict["weight_decay"] = (
            float(weight_decay) if isinstance(weight_decay, Tensor) else weight_decay
        )
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        self._warn_of_decay_type(weight_decay, int, float, Tensor)

    def _checked(self, options: Group) -> Group:
        if isinstance(decay := options["weight_decay"], WeightDecayRegularizer | None):
            raise TypeError(f"AdamW: weight_decay must be a float, with 0.0 for none, got {decay}")
        return super()._checked(options)

    def _update(self, parameter: Tensor, weights: Weights, rate: float) -> None:
        if self._lazy_mode:
            self._warn_if_sparse(parameter)
        rate *= 1.0 if self._lr_ratio is None else self._lr_ratio(parameter)
        decays = self._apply_decay_param_fun is None or self._apply_decay_param_fun(parameter.name)
        decay = number(self._weight_decay) if decays else 0.0
        step(*self._advance(weights, rate, keep=1 - rate * decay))


class Lamb(_TwoMoments):
    """Adam for very large batches: each parameter's step is in proportion to that parameter's norm.

    With `m` and `v` as in `Adam`:

        r = (m / (1 - beta1**t)) / (sqrt(v / (1 - beta2**t)) + epsilon) + lamb_weight_decay * p
        p -= lr * (norm(p) / norm(r)) * r

    The ratio of the norms is taken as 1 if either is 0.

    You et al., 2020: "Large Batch Optimization for Deep Learning", arXiv:1904.00962.

    Args:
        exclude_from_weight_decay_fn: Given a parameter, it returns True if that one must not decay.
        always_adapt: Use the ratio for parameters that do not decay too. As in Paddle, theirs is otherwise 1.

    `Adam` and `Optimizer` explain the rest. Here `r` is [1, 0] and the norm of `p` is 5, so the ratio turns
    a step of 0.1 into 0.5:

    >>> for adapt in False, True:
    ...     p = nn.Parameter(paddle.to_tensor([3.0, 4.0]))
    ...     p.grad = paddle.to_tensor([1.0, 0.0])
    ...     paddle.optimizer.Lamb(0.1, lamb_weight_decay=0.0, parameters=[p], always_adapt=adapt).step()
    ...     print([round(x, 4) for x in p.tolist()])
    [2.9, 4.0]
    [2.5, 4.0]
    """

    _lamb_weight_decay: float
    _exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        grad_clip: Any = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        self._multi_precision, self.always_adapt = self._keeps_masters(multi_precision), always_adapt
        self._default_dict = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        self._default_dict["lamb_weight_decay"] = lamb_weight_decay
        self._default_dict["exclude_from_weight_decay_fn"] = exclude_from_weight_decay_fn
        super().__init__(learning_rate, parameters, None, grad_clip, name)

    def _update(self, parameter: Tensor, weights: Weights, rate: float) -> None:
        excluded = self._exclude_from_weight_decay_fn
        decay = 0.0 if excluded is not None and excluded(parameter) else self._lamb_weight_decay

        def adapted(weight_norm: float, step_norm: float) -> float:
            adapts = (decay > 0 or self.always_adapt) and weight_norm > 0 and step_norm > 0
            return rate * weight_norm / step_norm if adapts else rate

        lamb_step(*self._advance(weights, 1.0), decay, adapted)
