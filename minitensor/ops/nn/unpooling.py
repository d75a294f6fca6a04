"""Undoing max pooling: each value goes back to where its window's maximum was, among zeros."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor.core.basics import Shape
from minitensor.core.op import define_op
from minitensor.core.rounding import Array
from minitensor.core.tensor import describe
from minitensor.ops.arguments import Ints, api, integers
from minitensor.ops.gathering import positions, take_along_axis
from minitensor.ops.layout import flatten, with_shape
from minitensor.ops.typing import Tensor

from .operands import noting_kernel
from .windows import FORMATS, per_axis, squeezed

__all__ = ["max_unpool1d", "max_unpool2d", "max_unpool3d"]


@define_op("unpool:max_unpool", moves=True)
def _unpool(x: Array, indices: Array, *, size: Shape) -> Array:
    area, rows = math.prod(size), (*x.shape[:2], math.prod(x.shape[2:]))
    if (wrong := indices[(indices < 0) | (indices >= area)]).size:
        raise ValueError(f"index {wrong[0]} is outside an output of size {list(size)}; give output_size")
    out = np.zeros((*x.shape[:2], area), x.dtype)
    np.put_along_axis(out, indices.reshape(rows), x.reshape(rows), 2)
    return out.reshape(*x.shape[:2], *size)


@_unpool.derivative("x", one_step=True)
def _unpool_dx(grad: Tensor, indices: Tensor) -> Tensor:
    """As upstream, overlapping windows that share a maximum each get its gradient."""
    return with_shape(take_along_axis(flatten(grad, 2), flatten(indices, 2), 2), shape=indices._array.shape)


_unpool3d = _unpool.named("unpool3d")


def unpool(
    x: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Ints,
    output_size: Ints | None,
) -> Tensor:
    """`max_unpool1d`, `max_unpool2d` or `max_unpool3d` for any dialect, by the axes of `x`."""
    if indices._array.shape != x._array.shape:
        raise ValueError(f"indices must have the input's shape, {list(x.shape)}, got {describe(indices)}")
    rank = x.ndim - 2
    kernels, pads = per_axis("kernel_size", kernel_size, rank), per_axis("padding", padding, rank, 0)
    strides = kernels if stride is None else per_axis("stride", stride, rank)
    window = zip(x.shape[2:], kernels, strides, pads, strict=True)
    usual = tuple((steps - 1) * step + kernel - 2 * pad for steps, kernel, step, pad in window)
    size = usual if output_size is None else integers(output_size)
    size = size[2:] if len(size) == x.ndim else size
    if len(size) != rank or any(abs(n - m) >= step for n, m, step in zip(size, usual, strides, strict=True)):
        raise ValueError(f"output_size must be less than a stride from {list(usual)}, got {list(size)}")
    return (_unpool3d if rank == 3 else _unpool)(x, positions(indices), size=size)


def _paddles(rank: int, data_format: str, x: Tensor, indices: Tensor, *options: Any) -> Tensor:
    if data_format != (layout := FORMATS[rank][0]) or x.ndim != rank + 2:
        raise ValueError(f"x and data_format must be {layout}, got {describe(x)} and {data_format!r}")
    out = noting_kernel(_unpool3d if rank == 3 else _unpool, unpool(x, indices, *options))
    return squeezed(out) if rank == 1 else out


@api(torch_names=False, input="x")
def max_unpool1d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    data_format: str = "NCL",
    output_size: Sequence[int] | None = None,
    name: str | None = None,
) -> Tensor:
    """`max_unpool2d` over one axis."""
    return _paddles(1, data_format, x, indices, kernel_size, stride, padding, output_size)


@api(torch_names=False, input="x")
def max_unpool2d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    data_format: str = "NCHW",
    output_size: Sequence[int] | None = None,
    name: str | None = None,
) -> Tensor:
    """Zeros, with each element of `x` at its index from `max_pool2d(..., return_mask=True)`.

    Pooling gives the same size for several inputs. `output_size` says which was meant, by default the least.
    """
    return _paddles(2, data_format, x, indices, kernel_size, stride, padding, output_size)


@api(torch_names=False, input="x")
def max_unpool3d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    data_format: str = "NCDHW",
    output_size: Sequence[int] | None = None,
    name: str | None = None,
) -> Tensor:
    """`max_unpool2d` over three axes."""
    return _paddles(3, data_format, x, indices, kernel_size, stride, padding, output_size)
