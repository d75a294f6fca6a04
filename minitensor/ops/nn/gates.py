"""Gated activations, each a single op that rounds once."""

import numpy as np

from minitensor.core.op import define_op
from minitensor.core.rounding import Array, in_float64
from minitensor.core.tensor import describe
from minitensor.ops.arguments import api, check_tensor
from minitensor.ops.elementary import logistic, sigmoid
from minitensor.ops.joining import concat, split
from minitensor.ops.typing import Tensor

from .activations import _swish_dx, swish
from .operands import only_floats

__all__ = ["swiglu"]


@define_op("swiglu", promote=only_floats)
def _swiglu(x: Array, y: Array | None) -> Array:
    x, y = np.split(x, 2, -1) if y is None else (x, y)
    return swish.op.rule(x) * y


@_swiglu.derivative("x")
def _swiglu_dx(grad: Tensor, x: Tensor, y: Tensor | None) -> Tensor:
    if y is not None:
        return _swish_dx(grad * y, x)
    x, y = split(x, 2, -1)
    return concat([_swish_dx(grad * y, x), _swiglu(x, grad)], -1)


@_swiglu.derivative("y", one_step=True)
def _swiglu_dy(grad: Tensor, x: Tensor) -> Tensor:
    return _swiglu(x, grad)


@api(torch_names=False)
def swiglu(x: Tensor, y: Tensor | None = None, name: str | None = None) -> Tensor:
    """`silu(x) * y`. Without `y`, the two are the halves of the last axis of `x`."""
    if y is not None:
        check_tensor("y", y)
        if x.shape != y.shape:
            raise ValueError(f"x and y must have the same shape, got {describe(x)} and {describe(y)}")
    elif not x.ndim or x.shape[-1] % 2:
        raise ValueError(f"the last axis must have an even length, but the shape is {list(x.shape)}")
    return _swiglu(x, y)


@define_op("quick_gelu", promote=only_floats)
def quick_gelu(x: Array) -> Array:
    """GELU, with a sigmoid in place of the normal distribution's integral."""
    return in_float64(lambda x: x * logistic(1.702 * x), x)


@quick_gelu.derivative("x")
def _quick_gelu_dx(grad: Tensor, x: Tensor) -> Tensor:
    gate = sigmoid(x * 1.702)
    return grad * (gate + x * (gate * (1 - gate) * 1.702))
