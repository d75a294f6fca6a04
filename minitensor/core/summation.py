"""Where numbers are added up: sums, scatters, and the matrix product behind matmul and convolution.

Float addition is not associative, so the order matters. On a device whose order varies, the dispatcher picks
a point in the terms. Products and scatters start adding there and wrap round; a plain sum is cut there, and
its two parts are added. The terms never change.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from minitensor import kernels
from minitensor.device import MatrixUnit, order_stream, shortens

from .formats import FORMAT_OF
from .rounding import Array, round_nearest, round_to, widen
from .tensor_cores import block_product, least_exponent, take_in

starting_point = ContextVar("minitensor_starting_point", default=0.0)  # as a share of the terms

# A chip takes so few terms in one instruction, which leaves no order to vary.
ONE_VECTOR, ONE_BLOCK = 64, 16  # for a sum, and for a matrix product

_add_up: Any = np.add.reduce


def varying(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same rule or kernel, with its sums starting at a term that the device's stream picks."""

    def call(*arrays: Any, **attrs: Any) -> Any:
        token = starting_point.set(order_stream.random())
        try:
            return function(*arrays, **attrs)
        finally:
            starting_point.reset(token)

    return call


def point_for(terms: int, at_once: int = ONE_VECTOR) -> float:
    """The starting point of a sum of so many terms. Rules and kernels both take it from here."""
    return starting_point.get() if terms > at_once else 0.0


def _start(terms: int, at_once: int = ONE_VECTOR) -> int:
    return int(point_for(terms, at_once) * terms)


def total(x: Array, axis: tuple[int, ...], keepdims: bool = False) -> Array:
    """The sum over some axes. NumPy's order follows the layout in memory, so that is made the usual one."""
    x = np.asarray(x, order="C")
    if starting_point.get() and axis and x.dtype.kind == "f":
        longest = max(axis, key=lambda i: x.shape[i])
        if start := int(point_for(math.prod(x.shape[i] for i in axis)) * x.shape[longest]):
            before = (slice(None),) * (longest % x.ndim)
            early, late = x[*before, :start], x[*before, start:]
            return _add_up(late, axis, keepdims=keepdims) + _add_up(early, axis, keepdims=keepdims)
    return _add_up(x, axis, keepdims=keepdims)


def average(x: Array, axis: tuple[int, ...], keepdims: bool = False) -> Array:
    """The mean over some axes."""
    return total(x, axis, keepdims) / math.prod(x.shape[i] for i in axis)


def running_total(x: Array, axis: int) -> Array:
    """The sum of each prefix along an axis."""
    start = _start(x.shape[axis])
    if not start:
        return np.cumsum(x, axis, x.dtype)
    early, late = (np.cumsum(part, axis, x.dtype) for part in np.split(x, [start], axis))
    return np.concatenate([early, late + early.take([-1], axis)], axis)


def add_at(target: Array, index: tuple[object, ...], values: Array) -> None:
    """`target[index] += values`, adding once for each time that an index repeats."""
    if starting_point.get() or (target.ndim > 1 and values.size >= 4096):  # NumPy is quick on one axis only
        places = _flat_places(target.shape, index)
        values, places = np.broadcast_to(values, places.shape).ravel(), places.ravel()
        if shift := -_start(places.size):
            values, places = np.roll(values, shift), np.roll(places, shift)
        target, index = np.reshape(target, -1, copy=False), (places,)
    np.add.at(target, index, values)  # type: ignore[arg-type]


def _flat_places(shape: tuple[int, ...], index: Any) -> Array:
    """`arange(size).reshape(shape)[index]`, with no array as large as what may be a huge table."""
    columns = np.arange(math.prod(shape[1:])).reshape(shape[1:])
    rows = np.arange(math.prod(shape[:1])).reshape(shape[:1] + (1,) * columns.ndim) * columns.size
    return np.asarray(np.broadcast_to(rows, shape)[index] + np.broadcast_to(columns, shape)[index])


def contract(
    unit: MatrixUnit, a: Array, b: Array, out: Array, batch_axes: int, k_axes: int, bias: Array | None = None
) -> None:
    """Write `out[batch, m, n] = sum over k of a[batch, m, k] * b[batch, k, n]`, plus `bias[n]`.

    Each of batch, m, k and n may be any number of axes. The operands come in their own format, the sums
    are kept as `unit` keeps them, and each is rounded once, to the format of `out`.
    """
    if unit.short or unit.adder:
        unit, a, b = take_in(unit, a, b)
    k, adder = math.prod(a.shape[a.ndim - k_axes :]), unit.adder
    start = _start(k, ONE_BLOCK)
    cost = math.inf if a.dtype == np.float64 else k * (5000 + 3 * out.size)  # NumPy has no multiply-add
    has_kernel = a.size and b.size and out.dtype in kernels.FLOATS
    if has_kernel and kernels.worth_compiling((out.dtype, adder is None), 4 * cost if adder else cost):
        numbers = adder and (*adder, least_exponent(a.dtype), least_exponent(b.dtype))
        if not a.dtype == b.dtype == out.dtype:  # the kernel reads and writes one format
            a, b = widen(a), widen(b)
        kernels.matmul.contract(a, b, out, batch_axes, k_axes, bias, start, numbers)
    elif out.size:
        batch, n = math.prod(a.shape[:batch_axes]), math.prod(b.shape[batch_axes + k_axes :])
        a, b = a.reshape(batch, out.size // (batch * n), k), b.reshape(batch, k, n)
        if adder:
            sums = block_product(np.roll(a, -start, 2), np.roll(b, -start, 1), adder)
        else:
            sums = ordered_product(widen(a), widen(b))
        sums = sums if bias is None else sums + widen(bias)
        out[...] = round_to(sums, FORMAT_OF[out.dtype]).reshape(out.shape)


def repeated_product(
    unit: MatrixUnit, b: Array, bias: Array | None, rows: int, times: int
) -> Callable[[Array], Array]:
    """`contract` as a function of `a` alone, for a matrix `b` that many `a` of so many rows will meet.

    Each `a` is rounded to the format of `b`, and the result is left in the format that that computes in.
    """
    format, k, fast = FORMAT_OF[b.dtype], len(b), None
    b, bias = widen(b), None if bias is None else widen(bias)
    special = shortens(unit) if unit.short else unit.adder
    plain = b.dtype == np.float32 and not special and not point_for(k, ONE_BLOCK)
    if plain and times > 1 and rows * b.size and kernels.worth_compiling("repeated", times * k * 5000):
        fast = kernels.repeated.product_with(b, bias)

    def product(a: Array) -> Array:
        a, out = widen(round_nearest(a, format)), np.empty((*a.shape[:-1], b.shape[1]), b.dtype)
        if fast:
            fast(a, out)
        else:
            contract(unit, a, b, out, 0, 1, bias)
        return out

    return product


def ordered_product(a: Array, b: Array) -> Array:
    """The definition of the matrix product: add one term at a time, in k order, rounding each sum.

    A product of float32 values is exact in float64, so each step rounds like a fused multiply-add.
    """
    if a.dtype.kind != "f":
        return a @ b
    sums, terms = np.zeros((*a.shape[:-1], b.shape[-1]), a.dtype), a.shape[-1]
    a, b = a.astype(np.float64), b.astype(np.float64)
    # How a float64 ends if it lies midway between two of float32. Among subnormals, the 1 comes earlier.
    least = math.prod(np.abs(each).min(where=each != 0, initial=np.inf) for each in (a, b))
    low_bits, tie = (0x1FFFFFFF, 0x10000000) if least >= 2.0**-126 else (0x0FFFFFFF, 0)
    for k in np.roll(np.arange(terms), -_start(terms, ONE_BLOCK)):
        products = a[..., :, k, None] * b[..., None, k, :]
        wide = sums + products
        if sums.dtype == np.float32 and (ties := wide.view(np.int64) & low_bits == tie).any():
            # Rounding to float64 may have made a tie that the exact sum is not. What it lost breaks the tie.
            part = wide - sums
            lost = (sums - (wide - part)) + (products - part)
            wide = np.where(ties & (lost != 0), np.nextafter(wide, np.copysign(np.inf, lost)), wide)
        sums[...] = wide
    return sums
