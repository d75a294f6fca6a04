"""The few ops that the backward loop itself needs. The rest are in `minitensor/ops`."""

import numpy as np

from minitensor.device import Device

from .formats import Format
from .op import define_op
from .rounding import Array
from .summation import total
from .tensor import T, Tensor, check_supported

Shape = tuple[int, ...]


@define_op("cast", autocast=False)
def cast(x: Array, *, dtype: Format) -> Array:
    """There is nothing to compute: the dispatcher widens `x`, and rounds the result to `dtype`."""
    return x


@cast.derivative("x", one_step=True)
def pass_through(grad: Tensor) -> Tensor:
    """The backward loop undoes broadcasting, casts and moves gradients, so many ops need do nothing."""
    return grad


implicit_cast = cast.named("cast")  # one that the dispatcher makes for another op


@define_op("elementwise_add:add")
def add(x: Array, y: Array) -> Array:
    return x + y


@define_op("assign:clone", moves=True)
def clone(x: Array) -> Array:
    return x.copy()


@define_op("expand_v2:expand", moves=True)
def expand(x: Array, *, shape: Shape) -> Array:
    whole = np.empty(shape, x.dtype)
    whole[...] = x
    return whole


add.derivative("x", "y", one_step=True)(pass_through)
clone.derivative("x", one_step=True)(pass_through)
expand.derivative("x", one_step=True)(pass_through)


@define_op("reduce_sum:sum_to")
def sum_to(x: Array, *, shape: Shape) -> Array:
    """Undo broadcasting: sum over every axis that `shape` lacks or has as 1."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    return total(x, tuple(i for i, size in enumerate(padded) if size != x.shape[i])).reshape(shape)


@sum_to.derivative("x", one_step=True)
def _sum_to_dx(grad: Tensor, x_shape: Shape) -> Tensor:
    return expand(grad, shape=x_shape)


def as_type(x: T, dtype: Format) -> T:
    """`x` in `dtype`; `x` itself if it has that dtype."""
    return x if x._array.dtype == dtype.storage else cast(x, dtype=dtype)


_memcpy = clone.named("memcpy", autocast=False)


def on_device(x: T, device: Device) -> T:
    """`x` on `device`, bit for bit; `x` itself if it is there."""
    if x._device is device:
        return x
    check_supported(x._format, device)
    moved = _memcpy(x)
    moved._device = device
    return moved
