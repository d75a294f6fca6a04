"""Paddle's Tensor: the core Tensor with Paddle's properties, methods, constructors and printing."""

from . import absent, methods
from .parameter import Parameter
from .tensor import Size, Tensor

absent.attach_to(Tensor)
methods.attach_to(Tensor)

__all__ = ["Parameter", "Size", "Tensor"]
