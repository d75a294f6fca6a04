"""Where numbers are added up: plain sums, and the matrix product behind matmul and convolution."""

import math

import numpy as np

from minitensor import kernels

from .dtypes import BY_NUMPY
from .rounding import Array, round_to, widen


def total(x: Array, axis: tuple[int, ...], keepdims: bool = False) -> Array:
    """The sum over some axes."""
    return np.add.reduce(x, axis, keepdims=keepdims)


def average(x: Array, axis: tuple[int, ...], keepdims: bool = False) -> Array:
    """The mean over some axes."""
    return total(x, axis, keepdims) / math.prod(x.shape[i] for i in axis)


def add_at(target: Array, index: tuple[object, ...], values: Array) -> None:
    """`target[index] += values`, adding once for each time that an index repeats."""
    np.add.at(target, index, values)  # type: ignore[arg-type]


def contract(a: Array, b: Array, out: Array, batch_axes: int, k_axes: int, bias: Array | None = None) -> None:
    """Write `out[batch, m, n] = sum over k of a[batch, m, k] * b[batch, k, n]`, plus `bias[n]`.

    Each of batch, m, k and n may be any number of axes. All arrays have one dtype, and may be halves.
    """
    if kernels.ENABLED and a.size and b.size and BY_NUMPY[a.dtype]._is_float:
        kernels.matmul.contract(a, b, out, batch_axes, k_axes, bias, 0)
    elif out.size:
        batch, k = math.prod(a.shape[:batch_axes]), math.prod(a.shape[a.ndim - k_axes :])
        n = math.prod(b.shape[batch_axes + k_axes :])
        sums = ordered_product(widen(a).reshape(batch, out.size // (batch * n), k), widen(b).reshape(batch, k, n))
        out[...] = round_to(sums if bias is None else sums + widen(bias), BY_NUMPY[out.dtype]).reshape(out.shape)


def ordered_product(a: Array, b: Array) -> Array:
    """The definition of the matrix product: add one term at a time, in k order, rounding each sum.

    A product of float32 values is exact in float64, so each step rounds like a fused multiply-add.
    """
    if a.dtype.kind != "f":
        return a @ b
    sums = np.zeros((*a.shape[:-1], b.shape[-1]), a.dtype)
    a, b = a.astype(np.float64), b.astype(np.float64)
    for k in range(a.shape[-1]):
        np.add(sums, a[..., :, k, None] * b[..., None, k, :], out=sums, casting="same_kind")
    return sums
