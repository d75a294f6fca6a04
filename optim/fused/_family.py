"""The nine fused optimizers: their options and defaults. The rules are in `methods.py`."""

from minitensor.core.rounding import Array
from minitensor.ops.typing import Tensor
from minitensor.optimizer import methods

from ..groups import Group, Params, required
from ..lr import LRScheduler
from ..methods import check_options
from .buffers import clip_flat
from .runs import FusedMethod

Rate = float | LRScheduler
Betas = tuple[float, float]


class NpuFusedSGD(methods.SGD, FusedMethod):
    """Gradient descent with optional momentum, on flat buffers.

        g += weight_decay * p
        b = momentum * b + (1 - dampening) * g, but b = g at the first step
        p -= lr * b

    Sutskever et al., 2013: "On the importance of initialization and momentum in deep learning".

    Args:
        lr: Required, unless every group has its own.
        momentum: The share of the velocity `b` that is kept from one step to the next.
        dampening: The share of each gradient that is left out of `b`. It has no effect without momentum.
        nesterov: Look one step ahead: `p -= lr * (g + momentum * b)`. It needs momentum, and no dampening.

    `NpuFusedOptimizerBase` explains the rest. Here `b` is 1 and then 1.5, or stays 1 with dampening:

    >>> for dampening in 0.0, 0.5:
    ...     p = nn.Parameter(paddle.zeros([1]))
    ...     p.grad = paddle.ones([1])
    ...     optimizer = paddle.optimizer.NpuFusedSGD([p], lr=1.0, momentum=0.5, dampening=dampening)
    ...     optimizer.step()
    ...     optimizer.step()
    ...     print(p.item())
    -2.5
    -2.0
    """

    def __init__(
        self,
        params: Params,
        lr: Rate = required,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        options: Group = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
        }
        options |= {"nesterov": nesterov}
        super().__init__(params, check_options(options))


class NpuFusedAdam(methods.Adam, FusedMethod):
    """Adam on flat buffers: the size of a step follows `lr`, however large or small the gradients are.

    At a parameter's step t, counted from 1:

        g += weight_decay * p
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g * g
        p -= lr * (m / (1 - beta1**t)) / (sqrt(v / (1 - beta2**t)) + eps)

    Kingma and Ba, 2015: "Adam: A Method for Stochastic Optimization", arXiv:1412.6980.

    Args:
        betas: `(beta1, beta2)`: the shares of the mean gradient `m` and of the mean square `v` that are kept
            from one step to the next.
        eps: Keeps the divisor above 0.
        amsgrad: Divide by the largest `v` so far, in place of the latest.

    `NpuFusedOptimizerBase` explains the rest. The decay is part of the gradient, so on its own it moves
    small and large weights alike by `lr`. Compare `NpuFusedAdamW`.

    >>> p = nn.Parameter(paddle.to_tensor([1.0, 10.0]))
    >>> p.grad = paddle.zeros([2])
    >>> paddle.optimizer.NpuFusedAdam([p], lr=0.1, weight_decay=0.5).step()
    >>> [round(x, 4) for x in p.tolist()]
    [0.9, 9.9]
    """

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
    ) -> None:
        options: Group = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
        }
        super().__init__(params, check_options(options))


class NpuFusedAdamW(methods.AdamW, FusedMethod):
    """`NpuFusedAdam` with weight decay that shrinks the parameter directly, not through the gradient.

        p *= 1 - lr * weight_decay
        then Adam's step

    Loshchilov and Hutter, 2019: "Decoupled Weight Decay Regularization", arXiv:1711.05101.

    `NpuFusedAdam` explains the arguments. With a gradient of zero, each weight here loses 0.1 * 0.5 = 5%:

    >>> p = nn.Parameter(paddle.to_tensor([1.0, 10.0]))
    >>> p.grad = paddle.zeros([2])
    >>> paddle.optimizer.NpuFusedAdamW([p], lr=0.1, weight_decay=0.5).step()
    >>> [round(x, 4) for x in p.tolist()]
    [0.95, 9.5]
    """

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        options: Group = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
        }
        super().__init__(params, check_options(options))


class NpuFusedAdamP(methods.AdamP, FusedMethod):
    """AdamW that slows the needless growth of weights whose scale does not matter, as before a BatchNorm.

    The gradient of such a weight is at right angles to it. With `u` as `NpuFusedAdam`'s step at an `lr` of 1
    and no decay, and `n = p / norm(p)`:

        if abs(cosine(g, p)) < delta / sqrt(number of elements):
            u -= n * dot(n, u)
            p -= lr * (u + wd_ratio * weight_decay * p)
        else:
            p -= lr * (u + weight_decay * p)

    This is done row by row if every row passes the test, and otherwise for the weight as a whole. A
    parameter with fewer than two axes always takes the second branch.

    Heo et al., 2021: "AdamP: Slowing Down the Slowdown for Momentum Optimizers on Scale-invariant Weights",
    arXiv:2006.08217.

    Args:
        delta: How near to a right angle counts. 0 gives plain AdamW.
        wd_ratio: Multiplies the decay of the weights that count.
        nesterov: Look one step ahead: `beta1 * m + (1 - beta1) * g` takes the place of `m` in `u`.

    `NpuFusedAdam` explains the rest. Here `u` is [1, -1], and its part along the weight, [1, 0], is dropped:

    >>> for delta in 0.0, 0.1:
    ...     p = nn.Parameter(paddle.to_tensor([[2.0, 0.0]]))
    ...     p.grad = paddle.to_tensor([[0.01, -1.0]])
    ...     paddle.optimizer.NpuFusedAdamP([p], lr=0.5, delta=delta).step()
    ...     print([round(x, 4) for x in p[0].tolist()])
    [1.5, 0.5]
    [2.0, 0.5]
    """

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        delta: float = 0.1,
        wd_ratio: float = 0.1,
        nesterov: bool = False,
    ) -> None:
        options: Group = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "delta": delta}
        options |= {"wd_ratio": wd_ratio, "nesterov": nesterov}
        super().__init__(params, check_options(options, "weight_decay"))


class NpuFusedAdadelta(methods.Adadelta, FusedMethod):
    """Adadelta on flat buffers: it sizes each step by the recent steps, over the recent gradients.

        g += weight_decay * p
        s = rho * s + (1 - rho) * g * g
        d = g * sqrt(a + eps) / sqrt(s + eps)
        a = rho * a + (1 - rho) * d * d
        p -= lr * d

    Zeiler, 2012: "ADADELTA: An Adaptive Learning Rate Method", arXiv:1212.5701.

    Args:
        rho: The share of the mean squares `s` and `a` that is kept from one step to the next.
        eps: Sets the size of the first steps, while `a` is still near 0.

    `NpuFusedOptimizerBase` explains the rest. The first step is about `lr * sqrt(eps / (1 - rho))`:

    >>> for rho in 0.75, 0.99:
    ...     p = nn.Parameter(paddle.zeros([1]))
    ...     p.grad = paddle.to_tensor([10.0])
    ...     paddle.optimizer.NpuFusedAdadelta([p], lr=1.0, rho=rho, eps=1e-6).step()
    ...     print(round(p.item(), 4))
    -0.002
    -0.01
    """

    def __init__(
        self, params: Params, lr: Rate = 1.0, rho: float = 0.9, eps: float = 1e-6, weight_decay: float = 0
    ) -> None:
        options: Group = {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, check_options(options))


class NpuFusedRMSprop(methods.RMSprop, FusedMethod):
    """torch's RMSprop on flat buffers: it divides each gradient by its recent size.

        g += weight_decay * p
        s = alpha * s + (1 - alpha) * g * g
        b = momentum * b + g / (sqrt(s) + eps)
        p -= lr * b

    Tieleman and Hinton, 2012: lecture 6 of "Neural Networks for Machine Learning".

    Args:
        alpha: The share of the mean square `s` that is kept from one step to the next.
        momentum: The same for the velocity `b`.
        centered: Divide by the gradient's standard deviation: `s - m * m` takes the place of `s` under the
            root, where `m = alpha * m + (1 - alpha) * g`.

    `NpuFusedOptimizerBase` explains the rest. As `s` starts at 0, the first step is `lr / sqrt(1 - alpha)`:

    >>> for alpha in 0.75, 0.99:
    ...     p = nn.Parameter(paddle.zeros([1]))
    ...     p.grad = paddle.to_tensor([10.0])
    ...     paddle.optimizer.NpuFusedRMSprop([p], lr=0.1, alpha=alpha).step()
    ...     print(round(p.item(), 4))
    -0.2
    -1.0
    """

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        options: Group = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay}
        options |= {"momentum": momentum, "centered": centered}
        super().__init__(params, check_options(options))


class NpuFusedRMSpropTF(methods.RMSpropTF, FusedMethod):
    """TensorFlow's RMSprop, on flat buffers: the mean square starts at 1, and `eps` is under the root.

        g += weight_decay * p
        s = alpha * s + (1 - alpha) * g * g
        b = momentum * b + lr * g / sqrt(s + eps)
        p -= b

    Args:
        decoupled_decay: In place of the first line, `p *= 1 - weight_decay`, whatever `lr` is.
        lr_in_momentum: If False, `lr` moves to the last line, `p -= lr * b`, as in torch. That matters only
            with momentum and a rate that changes.

    `NpuFusedRMSprop` explains the rest. Here the decay either makes `g` 1, for a step
    of `lr`, or takes a quarter off the weight:

    >>> for decoupled in False, True:
    ...     p = nn.Parameter(paddle.to_tensor([4.0]))
    ...     p.grad = paddle.zeros([1])
    ...     paddle.optimizer.NpuFusedRMSpropTF([p], 0.1, weight_decay=0.25, decoupled_decay=decoupled).step()
    ...     print(round(p.item(), 4))
    3.9
    3.0
    """

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-2,
        alpha: float = 0.9,
        eps: float = 1e-10,
        weight_decay: float = 0,
        momentum: float = 0.0,
        centered: bool = False,
        decoupled_decay: bool = False,
        lr_in_momentum: bool = True,
    ) -> None:
        options: Group = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay}
        options |= {"momentum": momentum, "centered": centered, "decoupled_decay": decoupled_decay}
        options |= {"lr_in_momentum": lr_in_momentum}
        super().__init__(params, check_options(options))


class NpuFusedLamb(methods.Lamb, FusedMethod):
    """Adam for very large batches, on flat buffers: a parameter's step is in proportion to its norm.

    With `m` and `v` as running means of `g` and `g * g`, as in `NpuFusedAdam`:

        u = m / (sqrt(v) + eps) + weight_decay * p
        p -= lr * (min(norm(p), 10) / norm(u)) * u

    The ratio of the norms is taken as 1 if either is 0. Unlike Paddle's `Lamb`, it caps `norm(p)`, and does
    not correct `m` and `v` for starting at 0.

    You et al., 2020: "Large Batch Optimization for Deep Learning", arXiv:1904.00962.

    Args:
        adam: Leave out the ratio: `p -= lr * u`.
        use_global_grad_norm: First divide the gradients by their joint norm, if that is above 1. `grad`
            itself is not changed.

    `NpuFusedAdam` explains the rest. With betas of 0, `u` is [1, 0] here, and the norm of `p` is 5:

    >>> for adam in False, True:
    ...     p = nn.Parameter(paddle.to_tensor([3.0, 4.0]))
    ...     p.grad = paddle.to_tensor([1.0, 0.0])
    ...     paddle.optimizer.NpuFusedLamb([p], lr=0.1, betas=(0.0, 0.0), adam=adam).step()
    ...     print([round(x, 4) for x in p.tolist()])
    [2.5, 4.0]
    [2.9, 4.0]
    """

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0,
        adam: bool = False,
        use_global_grad_norm: bool = False,
    ) -> None:
        self.adam, self.use_global_grad_norm = adam, use_global_grad_norm
        options: Group = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, check_options(options, "weight_decay"))

    def _step_all_groups(self) -> None:
        self._divide_by_global_norm(self.use_global_grad_norm)
        super()._step_all_groups()


class NpuFusedBertAdam(methods.BertAdam, FusedMethod):
    """The AdamW that trained BERT, on flat buffers, with its own schedule and gradient clipping.

        m = b1 * m + (1 - b1) * g
        v = b2 * v + (1 - b2) * g * g
        p -= lr * factor * (m / (sqrt(v) + e) + weight_decay * p)

    Unlike Adam, it does not correct `m` and `v` for starting at 0. With `done` as the steps so far over
    `t_total`, `factor` is `done / warmup` during the warmup, and then follows `schedule`.

    Devlin et al., 2019: "BERT: Pre-training of Deep Bidirectional Transformers for Language Understanding".

    Args:
        lr: Required, unless every group has its own.
        warmup: The share of `t_total` over which the rate rises from 0. For none, give 0: with the default
            of -1, "warmup_linear" starts at half of `lr`.
        t_total: How many steps training takes. With -1 there is no schedule, and `factor` is 1.
        schedule: "warmup_linear" falls on a line to 0, and "warmup_constant" stays at 1. "warmup_cosine" is
            `(1 + cos(pi * done)) / 2`, and "warmup_poly" is `sqrt(1 - done)`.
        max_grad_norm: If positive, first clip each group's gradients of each dtype to this norm, in place.

    `NpuFusedOptimizerBase` explains the rest. With `b1` and `b2` at 0, each step here is just `factor`,
    which is 0, 0.5, 1 and 0.5:

    >>> p = nn.Parameter(paddle.zeros([1]))
    >>> p.grad = paddle.ones([1])
    >>> optimizer = paddle.optimizer.NpuFusedBertAdam(
    ...     [p], lr=1.0, warmup=0.5, t_total=4, b1=0.0, b2=0.0, weight_decay=0.0
    ... )
    >>> for _ in range(4):
    ...     optimizer.step()
    ...     print(round(p.item(), 4))
    0.0
    -0.5
    -1.5
    -2.0
    """

    def __init__(
        self,
        params: Params,
        lr: Rate = required,
        warmup: float = -1,
        t_total: int = -1,
        schedule: str = "warmup_linear",
        b1: float = 0.9,
        b2: float = 0.999,
        e: float = 1e-6,
        weight_decay: float = 0.01,
        max_grad_norm: float = 1.0,
    ) -> None:
        options: Group = {"lr": lr, "warmup": warmup, "t_total": t_total, "schedule": schedule, "b1": b1}
        options |= {"b2": b2, "e": e, "weight_decay": weight_decay, "max_grad_norm": max_grad_norm}
        super().__init__(params, check_options(options, "weight_decay"))

    def _grad_to_use(self, group: Group, grad: Tensor) -> Array:
        if group["max_grad_norm"] > 0:
            clip_flat([grad], group["max_grad_norm"])
        return grad._array
