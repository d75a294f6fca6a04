"""Gradients on demand, and ops with a backward pass of the user's own (`paddle.autograd`)."""

from minitensor.core.mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled

from ._gradients import backward, grad
from ._py_layer import PyLayer, PyLayerContext

Function = PyLayer

__all__ = [
    "Function", "PyLayer", "PyLayerContext", "backward", "enable_grad", "grad", "is_grad_enabled", "no_grad",
    "set_grad_enabled",
]  # fmt: skip
