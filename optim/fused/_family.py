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
    """`b = momentum * b + (1 - dampening) * g`, from `b = g`, then `p -= lr * b`.

    With `nesterov` the step is along `g + momentum * b`.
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
    """Adam (Kingma and Ba, 2015), with `weight_decay * p` added to the gradient."""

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
    """`p *= 1 - lr * weight_decay`, then Adam's step (Loshchilov and Hutter, 2019)."""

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
    """AdamW, without the part of a step that only rescales a scale-invariant weight (Heo et al., 2021).

    A weight counts as one if its cosine with its gradient is below `delta / sqrt(length)`. Its decay is
    then multiplied by `wd_ratio`.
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
        super().__init__(params, options)


class NpuFusedAdadelta(methods.Adadelta, FusedMethod):
    """Adadelta (Zeiler, 2012), with `weight_decay * p` added to the gradient."""

    def __init__(
        self, params: Params, lr: Rate = 1.0, rho: float = 0.9, eps: float = 1e-6, weight_decay: float = 0
    ) -> None:
        options: Group = {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, check_options(options))


class NpuFusedRMSprop(methods.RMSprop, FusedMethod):
    """`b = momentum * b + g / (sqrt(s) + eps)`, then `p -= lr * b`, where `s` is the mean square of `g`."""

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
    """RMSprop as TensorFlow has it: the mean square starts at 1, and `eps` is under the root.

    `decoupled_decay` takes `weight_decay * p` off the weight, whatever `lr` is.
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
    """`p -= lr * min(norm(p), 10) / norm(u) * u`, with `u = m / (sqrt(v) + eps) + weight_decay * p`.

    `adam` leaves out the ratio. `use_global_grad_norm` first divides the gradients by their joint norm,
    if that is above 1.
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
    """AdamW with no bias correction, and with a schedule over `t_total` steps, unless that is -1.

    The rate rises for the share `warmup` of them. A positive `max_grad_norm` clips each group's gradients
    of each dtype, in place.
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
