"""Activation functions as layers."""

from typing import Any

from ..._tensor import Tensor
from .. import functional as F
from .. import init
from ._stateless import layer
from .linear import new_parameter
from .module import Module

__all__ = [
    "CELU", "ELU", "GELU", "GLU", "SELU", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh", "LeakyReLU",
    "LogSigmoid", "LogSoftmax", "Mish", "PReLU", "ReLU", "ReLU6", "SiLU", "Sigmoid", "Softmax", "Softmin",
    "Softplus", "Softshrink", "Softsign", "Tanh", "Tanhshrink", "Threshold",
]  # fmt: skip

ReLU = layer("ReLU", "relu", "inplace")
ReLU6 = layer("ReLU6", "relu6", "inplace")
LeakyReLU = layer("LeakyReLU", "leaky_relu", "negative_slope inplace")
ELU = layer("ELU", "elu", "alpha inplace")
CELU = layer("CELU", "celu", "alpha inplace")
SELU = layer("SELU", "selu", "inplace")
GELU = layer("GELU", "gelu", "approximate")
SiLU = layer("SiLU", "silu", "inplace")
Mish = layer("Mish", "mish", "inplace")
GLU = layer("GLU", "glu", "dim")
Sigmoid = layer("Sigmoid", "sigmoid")
LogSigmoid = layer("LogSigmoid", "logsigmoid")
Tanh = layer("Tanh", "tanh")
Tanhshrink = layer("Tanhshrink", "tanhshrink")
Hardtanh = layer("Hardtanh", "hardtanh", "min_val max_val inplace")
Hardsigmoid = layer("Hardsigmoid", "hardsigmoid")
Hardswish = layer("Hardswish", "hardswish")
Hardshrink = layer("Hardshrink", "hardshrink", "{lambd}")
Softshrink = layer("Softshrink", "softshrink", "{lambd}")
Softplus = layer("Softplus", "softplus", "beta threshold")
Softsign = layer("Softsign", "softsign")
Threshold = layer("Threshold", "threshold", "threshold value inplace")
Softmax = layer("Softmax", "softmax", "dim", takes="dim")
Softmin = layer("Softmin", "softmin", "dim", takes="dim")
LogSoftmax = layer("LogSoftmax", "log_softmax", "dim", takes="dim")


class PReLU(Module):
    """`LeakyReLU` with slopes that are learnt: one in all, or one for each channel."""

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = new_parameter(num_parameters, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set every slope to `init`."""
        init.constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}"
