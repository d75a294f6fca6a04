"""torch's optimizers: their options and defaults.

`foreach` and `capturable` have no effect, since every step is one pass over each parameter. With `fused`,
a `GradScaler` leaves the unscaling and the skipping to the optimizer.
"""

from minitensor.optimizer import methods
from minitensor.optimizer.groups import Group, Params

from .._missing import torch_refuses
from .._tensor import Tensor
from ._unfused import UnfusedMethod

__all__ = [
    "ASGD",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "NAdam",
    "RAdam",
    "RMSprop",
    "Rprop",
]

Scalar = float | Tensor


class SGD(methods.SGD, UnfusedMethod):
    """`b = momentum * b + (1 - dampening) * g`, from `b = g`, then `p -= lr * b`."""

    def __init__(
        self,
        params: Params,
        lr: Scalar = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: Scalar = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        options: Group = {"lr": lr, "momentum": momentum, "dampening": dampening}
        options |= {"weight_decay": weight_decay, "nesterov": nesterov, "maximize": maximize}
        options |= {"foreach": foreach, "differentiable": differentiable, "fused": fused}
        self._start(params, options)


class Adam(methods.Adam, UnfusedMethod):
    """Adam (Kingma and Ba, 2015). With `decoupled_weight_decay` it is AdamW."""

    def __init__(
        self,
        params: Params,
        lr: Scalar = 1e-3,
        betas: tuple[Scalar, Scalar] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        options: Group = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        options |= {"amsgrad": amsgrad, "maximize": maximize, "foreach": foreach, "capturable": capturable}
        options |= {"differentiable": differentiable, "fused": fused}
        options |= {"decoupled_weight_decay": decoupled_weight_decay}
        self._start(params, options)

    def _start(self, params: Params, options: Group, *unchecked: str) -> None:
        super()._start(params, options, *unchecked)
        has_tensor = any(isinstance(each, Tensor) for each in (options["lr"], *options["betas"]))
        if has_tensor and options["foreach"] and not options["capturable"]:
            torch_refuses("lr or betas as a Tensor, with foreach=True, needs capturable=True")


class AdamW(methods.AdamW, Adam):
    """`p *= 1 - lr * weight_decay`, then Adam's step (Loshchilov and Hutter, 2019)."""

    def __init__(
        self,
        params: Params,
        lr: Scalar = 1e-3,
        betas: tuple[Scalar, Scalar] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        options: Group = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        options |= {"amsgrad": amsgrad, "maximize": maximize, "foreach": foreach, "capturable": capturable}
        options |= {"differentiable": differentiable, "fused": fused, "decoupled_weight_decay": True}
        self._start(params, options)


class RMSprop(methods.RMSprop, UnfusedMethod):
    """`b = momentum * b + g / (sqrt(s) + eps)`, then `p -= lr * b`, where `s` is the mean square of `g`."""

    def __init__(
        self,
        params: Params,
        lr: Scalar = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        options: Group = {"lr": lr, "momentum": momentum, "alpha": alpha, "eps": eps, "centered": centered}
        options |= {"weight_decay": weight_decay, "capturable": capturable, "foreach": foreach}
        options |= {"maximize": maximize, "differentiable": differentiable}
        self._start(params, options)


class Adadelta(methods.Adadelta, UnfusedMethod):
    """Adadelta (Zeiler, 2012): the gradient, times the size of past steps over that of past gradients."""

    def __init__(
        self,
        params: Params,
        lr: Scalar = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        options: Group = {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay}
        options |= {"maximize": maximize, "capturable": capturable, "foreach": foreach}
        options |= {"differentiable": differentiable}
        self._start(params, options)


class Adagrad(methods.Adagrad, UnfusedMethod):
    """`s += g * g`, then `p -= lr / (1 + (t - 1) * lr_decay) * g / (sqrt(s) + eps)` at step t."""

    def __init__(
        self,
        params: Params,
        lr: Scalar = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        options: Group = {"lr": lr, "lr_decay": lr_decay, "eps": eps, "weight_decay": weight_decay}
        options |= {"initial_accumulator_value": initial_accumulator_value, "foreach": foreach}
        options |= {"maximize": maximize, "differentiable": differentiable, "fused": fused}
        self._start(params, options)


class Adamax(methods.Adamax, UnfusedMethod):
    """Adam with `u = max(beta2 * u, abs(g) + eps)` for the root mean square (Kingma and Ba, 2015)."""

    def __init__(
        self,
        params: Params,
        lr: Scalar = 2e-3,
        betas: tuple[Scalar, Scalar] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        options: Group = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        options |= {"foreach": foreach, "maximize": maximize, "differentiable": differentiable}
        options |= {"capturable": capturable}
        self._start(params, options)


class NAdam(methods.NAdam, UnfusedMethod):
    """Adam with Nesterov's momentum, which rises at the pace of `momentum_decay` (Dozat, 2016)."""

    def __init__(
        self,
        params: Params,
        lr: Scalar = 2e-3,
        betas: tuple[Scalar, Scalar] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        options: Group = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        options |= {"momentum_decay": momentum_decay, "decoupled_weight_decay": decoupled_weight_decay}
        options |= {"maximize": maximize, "foreach": foreach, "capturable": capturable}
        options |= {"differentiable": differentiable}
        self._start(params, options)


class RAdam(methods.RAdam, UnfusedMethod):
    """Adam with smaller steps while the mean square rests on few gradients (Liu et al., 2020)."""

    def __init__(
        self,
        params: Params,
        lr: Scalar = 1e-3,
        betas: tuple[Scalar, Scalar] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        options: Group = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        options |= {"maximize": maximize, "foreach": foreach, "capturable": capturable}
        options |= {"decoupled_weight_decay": decoupled_weight_decay, "differentiable": differentiable}
        self._start(params, options)


class ASGD(methods.ASGD, UnfusedMethod):
    """SGD with a falling rate. From step `t0` on, the state's "ax" is the mean of the weights."""

    def __init__(
        self,
        params: Params,
        lr: Scalar = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        options: Group = {"lr": lr, "lambd": lambd, "alpha": alpha, "t0": t0, "weight_decay": weight_decay}
        options |= {"foreach": foreach, "maximize": maximize, "differentiable": differentiable}
        options |= {"capturable": capturable}
        self._start(params, options)


class Rprop(methods.Rprop, UnfusedMethod):
    """Steps by the gradient's sign. Their size starts at `lr`, and changes by `etas` within `step_sizes`."""

    def __init__(
        self,
        params: Params,
        lr: Scalar = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        options: Group = {"lr": lr, "etas": etas, "step_sizes": step_sizes, "foreach": foreach}
        options |= {"maximize": maximize, "differentiable": differentiable, "capturable": capturable}
        self._start(params, options)
