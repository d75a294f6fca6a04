"""Paddle's Tensor: the core Tensor with Paddle's properties, methods, constructors and printing."""

from minitensor import ops

from . import absent, creation, methods, random
from .parameter import Parameter
from .tensor import Size, Tensor

absent.attach_to(Tensor)
methods.attach_to(Tensor)

# Paddle's `tensor` is a namespace as well as a function, and models call `paddle.tensor.triu`.
vars(creation.tensor).update(
    {name: getattr(module, name) for module in (ops, creation, random) for name in module.__all__}
)

__all__ = ["Parameter", "Size", "Tensor"]
