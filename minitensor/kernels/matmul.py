"""The matrix product: packed, vectorized and threaded.

Operands are strided views whose axes fall into three groups: batch, rows and columns. An element's
address is the sum of one offset for each group. So a transpose, a broadcast batch and the patches
of a convolution are only other offsets, and none is ever copied out in full.

Blocks of both operands are packed, widened, into small panels, and a tile of HEIGHT x WIDTH sums
stays in registers while k runs. Lanes lie along the columns, never along k, so each output is one
chain of fused multiply-adds in k order whatever the blocks, the vector width or the thread count.
"""

import functools
import math
from typing import Any

import numpy as np

from . import threads
from .compiler import inner, kernel
from .halves import raw
from .lanes import WIDTH, multiply_add, read, read_lanes, write
from .panels import HEIGHT, convert, fill_offsets, pack_a, pack_b, unpack

DEPTH = 4096 // WIDTH  # a panel of b, DEPTH x WIDTH, stays in the first-level cache
MAX_ROWS = 44 * HEIGHT  # a block of a, MAX_ROWS x DEPTH, stays in the second
MAX_COLUMNS = 1024
_PRODUCTS_PER_THREAD = 1 << 20


@inner
def _tile(a: Any, i: Any, b: Any, depth: Any, sums: Any, at: Any) -> None:
    """Add the product of a panel of a (from i) and a panel of b to a tile of sums (from `at`)."""
    s0, s1 = read_lanes(sums, at), read_lanes(sums, at + WIDTH)
    s2, s3 = read_lanes(sums, at + 2 * WIDTH), read_lanes(sums, at + 3 * WIDTH)
    s4, s5 = read_lanes(sums, at + 4 * WIDTH), read_lanes(sums, at + 5 * WIDTH)
    for k in range(depth):
        row, column = read_lanes(b, k * WIDTH), i + k * HEIGHT
        s0 = multiply_add(read(a, column), row, s0)
        s1 = multiply_add(read(a, column + 1), row, s1)
        s2 = multiply_add(read(a, column + 2), row, s2)
        s3 = multiply_add(read(a, column + 3), row, s3)
        s4 = multiply_add(read(a, column + 4), row, s4)
        s5 = multiply_add(read(a, column + 5), row, s5)
    write(sums, at, s0)
    write(sums, at + WIDTH, s1)
    write(sums, at + 2 * WIDTH, s2)
    write(sums, at + 3 * WIDTH, s3)
    write(sums, at + 4 * WIDTH, s4)
    write(sums, at + 5 * WIDTH, s5)


@inner
def _add_bias(strip: Any, count: Any, bias: Any, j: Any) -> None:
    for i in range(0, count * WIDTH, WIDTH):
        write(strip, i, multiply_add(bias.dtype.type(1), read_lanes(bias, j), read_lanes(strip, i)))


@kernel
def _blocks(
    a: Any, b: Any, out: Any, bias: Any, axes: Any, sizes: Any, start: Any, first: Any, last: Any
) -> None:
    """Compute blocks `first` to `last` of the output. `bias` has the dtype of the sums, and may be empty."""
    m, n, k, block_rows, block_columns = sizes
    down, across, most = -(-m // block_rows), -(-n // block_columns), min(k, DEPTH)
    a_rows, out_rows = np.empty((2, block_rows + WIDTH), np.intp)
    b_columns, out_columns = np.empty((2, block_columns + WIDTH), np.intp)
    a_ks, b_ks = np.empty((2, most), np.intp)
    bases = np.empty((3, 1), np.intp)
    a_wide, b_wide = np.empty(block_rows * most, bias.dtype), np.empty(WIDTH * most, bias.dtype)
    staging = np.empty(max(block_rows * most, WIDTH * most, block_rows * WIDTH), a.dtype)
    sums = np.empty((block_columns // WIDTH if k > DEPTH else 1, block_rows * WIDTH), bias.dtype)

    for block in range(first, last):
        top, left = block // across % down * block_rows, block % across * block_columns
        rows, columns = min(block_rows, m - top), min(block_columns, n - left)
        for operand in range(3):
            fill_offsets(axes[operand, 0], block // (down * across), np.intp(1), bases[operand])
        fill_offsets(axes[0, 1], top, rows, a_rows)
        fill_offsets(axes[2, 1], top, rows, out_rows)
        fill_offsets(axes[1, 2], left, columns, b_columns)
        fill_offsets(axes[2, 2], left, columns, out_columns)
        padded = -(-rows // HEIGHT) * HEIGHT
        for done in range(0, k, DEPTH):
            depth = min(DEPTH, k - done)
            fill_offsets(axes[0, 2], start + done, depth, a_ks)
            fill_offsets(axes[1, 1], start + done, depth, b_ks)
            pack_a(a, bases[0, 0], a_rows, padded, a_ks, depth, staging)
            convert(staging, a_wide, padded * depth)
            for j in range(0, columns, WIDTH):
                pack_b(b, bases[1, 0], b_columns, j, b_ks, depth, staging)
                convert(staging, b_wide, WIDTH * depth)
                strip = sums[j // WIDTH % len(sums)]
                if done == 0:
                    for i in range(padded * WIDTH):
                        strip[i] = 0
                for i in range(0, rows, HEIGHT):
                    _tile(a_wide, i * depth, b_wide, depth, strip, i * WIDTH)
                if done + depth == k:
                    width = min(WIDTH, columns - j)
                    if len(bias):
                        _add_bias(strip, rows, bias, left + j)
                    convert(strip, staging, rows * WIDTH)  # the one rounding
                    unpack(staging, out, bases[2, 0], out_rows, rows, out_columns, j, width)


def _merge(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> list[tuple[int, int]]:
    """(size, stride in elements) of each axis, innermost first, joining those that continue each other."""
    axes: list[tuple[int, int]] = []
    for size, stride in zip(shape[::-1], strides[::-1], strict=True):
        if axes and axes[-1][0] * axes[-1][1] * itemsize == stride:
            axes[-1] = (axes[-1][0] * size, axes[-1][1])
        elif size > 1:
            axes.append((size, stride // itemsize))
    return axes


def _even_block(size: int, parts: int, unit: int) -> int:
    return math.ceil(size / parts / unit) * unit


@functools.lru_cache(maxsize=512)
def _plan(layouts: Any, itemsize: int, batch_axes: int, k_axes: int) -> Any:
    """The axis table, the sizes, and each thread's range of blocks."""
    (a_shape, _), (b_shape, _), _ = layouts
    middle = len(a_shape) - k_axes
    groups = []
    for (shape, strides), end in zip(layouts, (middle, batch_axes + k_axes, middle), strict=True):
        cuts = slice(batch_axes), slice(batch_axes, end), slice(end, None)
        groups.append([_merge(shape[cut], strides[cut], itemsize) for cut in cuts])
    longest = max(1, *(len(group) for operand in groups for group in operand))
    axes = np.array([[g + [(1, 0)] * (longest - len(g)) for g in operand] for operand in groups], np.intp)

    batch, m = math.prod(a_shape[:batch_axes]), math.prod(a_shape[batch_axes:middle])
    k, n = math.prod(a_shape[middle:]), math.prod(b_shape[batch_axes + k_axes :])
    parts = max(1, min(threads.COUNT, batch * max(m, HEIGHT) * n * k // _PRODUCTS_PER_THREAD))
    down, across = math.ceil(m / MAX_ROWS), math.ceil(n / MAX_COLUMNS)
    while batch * down * across % parts:  # give every thread the same number of blocks
        down, across = (down + 1, across) if m / down > n / across else (down, across + 1)
    rows, columns = _even_block(m, down, HEIGHT), _even_block(n, across, WIDTH)
    blocks = batch * math.ceil(m / rows) * math.ceil(n / columns)
    parts = min(parts, blocks)
    return (
        axes,
        (m, n, k, rows, columns),
        [(blocks * i // parts, blocks * (i + 1) // parts) for i in range(parts)],
    )


def _origin(array: np.ndarray, writeable: bool) -> np.ndarray:
    """The first element alone. Its type is the same for every layout, so the kernel compiles once."""
    origin = raw(array[(0,) * (array.ndim - 1) + (slice(1),)])
    origin.setflags(write=writeable)
    return origin


def contract(
    a: np.ndarray,
    b: np.ndarray,
    out: np.ndarray,
    batch_axes: int,
    k_axes: int,
    bias: np.ndarray | None,
    start: int,
) -> None:
    """The fast form of `core.summation.contract`, for non-empty arrays of one float dtype."""
    layouts = (a.shape, a.strides), (b.shape, b.strides), (out.shape, out.strides)
    axes, sizes, ranges = _plan(layouts, a.itemsize, batch_axes, k_axes)
    padded_bias = np.zeros(
        0 if bias is None else len(bias) + WIDTH, np.float64 if a.itemsize == 8 else np.float32
    )
    if bias is not None:
        padded_bias[: len(bias)] = bias
    shared = _origin(a, False), _origin(b, False), _origin(out, True), padded_bias, axes, sizes, start
    threads.run(_blocks, [(*shared, *blocks) for blocks in ranges])
