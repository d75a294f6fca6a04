"""Paddle's Tensor: the core Tensor with Paddle's properties, methods, constructors and printing."""

from . import methods
from .parameter import Parameter
from .tensor import Size, Tensor

methods.attach_to(Tensor)

__all__ = ["Parameter", "Size", "Tensor"]
