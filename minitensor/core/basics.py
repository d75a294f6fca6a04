"""The few ops that the backward loop itself needs. The rest are in `minitensor/ops`."""

import numpy as np

from minitensor.device._registry import Device

from .dispatch import cast, pass_through, primitive
from .dtypes import DType
from .promotion import promoted
from .rounding import Array
from .summation import total
from .tensor import Tensor, check_supported

Shape = tuple[int, ...]


@primitive("elementwise_add", promote=promoted)
def add(x: Array, y: Array) -> Array:
    return x + y


@primitive("assign", moves=True)
def clone(x: Array) -> Array:
    return x.copy()


@primitive("expand_v2", moves=True)
def expand(x: Array, *, shape: Shape) -> Array:
    return np.broadcast_to(x, shape).copy()


add.derivative("x", "y", one_step=True)(pass_through)
clone.derivative("x", one_step=True)(pass_through)
expand.derivative("x", one_step=True)(pass_through)


@primitive("reduce_sum")
def sum_to(x: Array, *, shape: Shape) -> Array:
    """Undo broadcasting: sum over every axis that `shape` lacks or has as 1."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    return total(x, tuple(i for i, size in enumerate(padded) if size != x.shape[i])).reshape(shape)


@sum_to.derivative("x", one_step=True)
def _sum_to_dx(grad: Tensor, x_shape: Shape) -> Tensor:
    return expand(grad, shape=x_shape)


def as_type(x: Tensor, dtype: DType) -> Tensor:
    """`x` in `dtype`; `x` itself if it has that dtype."""
    return x if x._array.dtype == dtype._numpy else cast(x, dtype=dtype)


_memcpy = clone.named("memcpy", autocast=False)


def on_device(x: Tensor, device: Device) -> Tensor:
    """`x` on `device`, bit for bit; `x` itself if it is there."""
    if x._device is device:
        return x
    check_supported(x.dtype, device)
    moved = _memcpy(x)
    moved._device = device
    return moved
