"""NVIDIA's fused optimizers. Ascend's APEX is built without their kernels, so they need a GPU."""

from typing import Any

import torch
from torch._missing import lacks
from torch.optim._unfused import UnfusedMethod

from minitensor.optimizer import methods
from minitensor.optimizer.groups import Group, Params, required


class _OnCuda(UnfusedMethod):
    set_grad_none: bool

    def _start(self, params: Params, options: Group, *unchecked: str) -> None:
        if not torch._device.is_available("gpu"):
            raise RuntimeError(
                f"apex.optimizers.{type(self).__name__} requires cuda extensions. On an NPU, use "
                f"Npu{type(self).__name__}."
            )
        super()._start(params, options, *unchecked)

    def _lost_eps(self, parameter: Any, group: Group) -> None:
        """Their kernels compute in float32 too."""

    def zero_grad(self, set_to_none: bool | None = None) -> None:
        """Drop the gradients, or fill them with zeros. By default, `set_grad_none` decides."""
        super().zero_grad(self.set_grad_none if set_to_none is None else set_to_none)


class FusedSGD(methods.SGD, _OnCuda):
    """`torch.optim.SGD`. `materialize_master_grads` has no effect: the masters always get their gradients."""

    def __init__(
        self,
        params: Params,
        lr: float = required,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        wd_after_momentum: bool = False,
        materialize_master_grads: bool = True,
        set_grad_none: bool = False,
    ) -> None:
        if wd_after_momentum:
            raise lacks("FusedSGD(wd_after_momentum=True)")
        self.set_grad_none = set_grad_none
        options: Group = {"lr": lr, "momentum": momentum, "dampening": dampening}
        self._start(params, options | {"weight_decay": weight_decay, "nesterov": nesterov})


class FusedAdam(methods.Adam, _OnCuda):
    """`torch.optim.AdamW`, or without `adam_w_mode` `torch.optim.Adam`."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        adam_w_mode: bool = True,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        set_grad_none: bool = True,
    ) -> None:
        if amsgrad:
            raise RuntimeError("FusedAdam does not support the AMSGrad variant.")
        self._always_decoupled, self.set_grad_none = bool(adam_w_mode), set_grad_none
        options: Group = {"lr": lr, "bias_correction": bias_correction, "betas": betas}
        self._start(params, options | {"eps": eps, "weight_decay": weight_decay})
