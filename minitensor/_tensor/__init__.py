"""Paddle's Tensor: the core Tensor with Paddle's properties, methods, constructors and printing."""

from minitensor import ops

from . import creation, random
from .parameter import Parameter
from .tensor import Size, Tensor

# Paddle's `tensor` is a namespace as well as a function, and models call `paddle.tensor.triu`.
vars(creation.tensor).update(
    {name: value for name, value in vars(ops).items() if callable(value) and not name.startswith("_")},
    **{name: getattr(module, name) for module in (creation, random) for name in module.__all__},
)

__all__ = ["Parameter", "Size", "Tensor"]
