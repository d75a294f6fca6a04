"""The matrix product: packed, vectorized and threaded.

Operands are strided views whose axes fall into three groups: batch, rows and columns. An element's
address is the sum of one offset for each group. So a transpose, a broadcast batch and the patches
of a convolution are only other offsets, and none is ever copied out in full.

Blocks of both operands are packed, widened, into small panels, and a tile of HEIGHT x WIDTH sums
stays in registers while k runs. Lanes lie along the columns, never along k, so each output is one
chain of fused multiply-adds in k order whatever the blocks, the vector width or the thread count.
For a chip with tensor cores, `tensor_cores.py` adds up the same panels instead.
"""

import functools
import math
from typing import Any

import ml_dtypes
import numpy as np

from . import one_row, threads
from .compiler import inner, kernel
from .halves import STAND_INS
from .lanes import (
    CHUNK,
    HAS_BFLOAT16_DOT,
    HEIGHT,
    WIDTH,
    add_four_products,
    add_products,
    read,
    read_tile,
    write,
    write_tile,
)
from .panels import convert, fill_offsets, find_chunks, pack, round_up, unpack
from .tensor_cores import add_strip, note_columns, note_rows

DEPTH = 256  # a panel of b, DEPTH x WIDTH words, stays in the first-level cache
MAX_ROWS = 264  # a block of a, MAX_ROWS x DEPTH, and the block's sums stay in the second
MAX_COLUMNS = 512
_PRODUCTS_PER_THREAD = 1 << 20

# The dot instruction flushes subnormals. None can arise if the operands' least exponents add up to this.
_SAFE_EXPONENTS = 2 * (127 + 7) - 126


@inner
def _strip(a: Any, stride: Any, rows: Any, b: Any, depth: Any, before: Any, step: Any, sums: Any) -> None:
    """`sums = before + a @ b` for one panel of b. With a `step` of 0, `before` is a single tile of zeros."""
    for i in range(0, rows, HEIGHT):
        tile = read_tile(before, i * step)
        for k in range(0, depth - 3, 4):  # four steps share their addresses
            tile = add_four_products(tile, a, i * stride + k, stride, b, k * WIDTH)
        for k in range(depth - depth % 4, depth):
            tile = add_products(tile, a, i * stride + k, stride, b, k * WIDTH)
        write_tile(sums, i * WIDTH, tile)


@inner
def _add_bias(strip: Any, rows: Any, bias: Any, first: Any, width: Any) -> None:
    for row in range(rows):
        for lane in range(width):
            write(strip, row * WIDTH + lane, read(strip, row * WIDTH + lane) + read(bias, first + lane))


@inner
def _cache_line(array: Any) -> Any:
    """The first element that begins one."""
    return -np.intp(array.ctypes.data) % 64 // array.itemsize


@kernel
def _blocks(
    a: Any,
    b: Any,
    out: Any,
    bias: Any,
    word: Any,
    axes: Any,
    sizes: Any,
    start: Any,
    adder: Any,
    first: Any,
    last: Any,
) -> bool:
    """Compute blocks `first` to `last` of the output. Return True, half done, if they are too small to pair.

    `bias` has the dtype of the sums, and may be empty. `word` has that of the panels. If `adder` is None,
    nothing that needs one is compiled.
    """
    m, n, k, block_rows, block_columns, terms, a_last, b_last = sizes
    down, across, most = -(-m // block_rows), -(-n // block_columns), min(k, DEPTH * terms)
    longest, stride = (
        max(block_rows, block_columns, most) + 1,
        round_up(round_up(most, terms) // terms, CHUNK),
    )
    a_rows, out_rows, b_columns, out_columns, a_ks, b_ks, starts, a_starts, b_starts, bases = np.empty(
        (10, longest + 2), np.intp
    )
    room = round_up(max(block_rows, WIDTH), CHUNK) * max(stride, WIDTH) + 64
    strips = block_columns // WIDTH if k > most else 1
    panels, staging = np.empty(3 * room + 16, word.dtype), np.zeros(room * terms + 32, a.dtype)
    sums, zeros = np.empty(strips * block_rows * WIDTH + 16, bias.dtype), np.zeros(HEIGHT * WIDTH, bias.dtype)
    a_panel, staging, sums = (
        panels[_cache_line(panels) :],
        staging[_cache_line(staging) :],
        sums[_cache_line(sums) :],
    )
    b_panel, scratch = a_panel[room:], (staging, a_panel[2 * room :], starts, terms)
    if adder is not None:
        a_exponents, b_exponents = np.empty((2, room), np.int32)
        work = np.empty(WIDTH, np.int32), np.empty(WIDTH), np.empty(WIDTH)

    for block in range(first, last):
        top, left = block // across % down * block_rows, block % across * block_columns
        rows, columns = min(block_rows, m - top), min(block_columns, n - left)
        for operand in range(3):
            fill_offsets(axes[operand, 0], block // (down * across), np.intp(1), bases[operand:])
        fill_offsets(axes[0, 1], top, rows, a_rows)
        fill_offsets(axes[2, 1], top, rows, out_rows)
        fill_offsets(axes[1, 2], left, columns, b_columns)
        fill_offsets(axes[2, 2], left, columns, out_columns)
        for done in range(0, k, most):
            depth = min(most, k - done)
            fill_offsets(axes[0, 2], start + done, depth, a_ks)
            fill_offsets(axes[1, 1], start + done, depth, b_ks)
            a_depths = a_ks, depth, a_starts, find_chunks(a_ks, depth, a_starts)
            b_depths = b_ks, depth, b_starts, find_chunks(b_ks, depth, b_starts)
            a_least = pack(
                (a, bases[0], a_last), a_rows, rows, a_depths, np.bool_(True), stride, scratch, a_panel
            )
            if adder is not None:
                note_rows(a_panel, stride, rows, depth, adder[3], a_exponents)
            for j in range(0, columns, WIDTH):
                width, strip = min(WIDTH, columns - j), sums[j // WIDTH % strips * block_rows * WIDTH :]
                b_least = pack(
                    (b, bases[1], b_last),
                    b_columns[j:],
                    width,
                    b_depths,
                    np.bool_(False),
                    np.intp(WIDTH),
                    scratch,
                    b_panel,
                )
                if min(a_least, b_least) == 0 or a_least + b_least < _SAFE_EXPONENTS:
                    return True
                if adder is None:
                    before, step = (strip, WIDTH) if done else (zeros, 0)
                    _strip(a_panel, stride, rows, b_panel, -(-depth // terms), before, step, strip)
                else:
                    note_columns(b_panel, width, depth, adder[4], b_exponents)
                    for i in range(0 if done else block_rows * WIDTH):
                        write(strip, i, 0)
                    left_panel, right_panel = (a_panel, a_exponents), (b_panel, b_exponents)
                    add_strip(left_panel, stride, rows, right_panel, depth, strip, adder, work)
                if done + depth == k:
                    if len(bias):
                        _add_bias(strip, rows, bias, left + j, width)
                    convert(strip, staging, rows * WIDTH)  # the one rounding
                    unpack(staging, WIDTH, out, bases[2], out_rows, rows, out_columns[j:], width, starts)
    return False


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
    lasts = [
        sum((size - 1) * max(step, 0) for group in operand for size, step in group) for operand in groups[:2]
    ]
    ranges = [(blocks * i // parts, blocks * (i + 1) // parts) for i in range(parts)]
    return axes, [(m, n, k, rows, columns, terms, *lasts) for terms in (1, 2)], ranges


def _origins(*arrays: np.ndarray) -> list[np.ndarray]:
    """The first element of a, b and out. Its type suits every layout, so the kernel compiles once."""
    origins = [*arrays]
    for i, array in enumerate(arrays):
        origin = array[(0,) * (array.ndim - 1) + (slice(1),)]
        origins[i] = origin = origin.view(STAND_INS[origin.dtype]) if origin.dtype in STAND_INS else origin
        origin.flags.writeable = i == 2
    return origins


_EMPTY = {size: np.empty(0, np.float64 if size == 8 else np.float32) for size in (2, 4, 8)}
_PAIRS = np.empty(0, np.uint32)
_PAIRED = np.dtype(ml_dtypes.bfloat16) if HAS_BFLOAT16_DOT else None


def contract(
    a: np.ndarray,
    b: np.ndarray,
    out: np.ndarray,
    batch_axes: int,
    k_axes: int,
    bias: np.ndarray | None,
    start: int,
    adder: tuple[int, ...] | None = None,
) -> None:
    """The fast form of `core.summation.contract`, for non-empty arrays of one float dtype.

    `adder` is as `tensor_cores.add_strip` takes it.
    """
    if not (a.flags.aligned and b.flags.aligned):  # offsets count whole elements
        a, b = a.copy(), b.copy()
    wide = _EMPTY[a.itemsize]
    bias = wide if bias is None else bias.astype(wide.dtype)
    wide_row = not adder and b.size >= one_row.LEAST_SIZE and (batch_axes, k_axes) == (0, 1)
    if wide_row and one_row.fits(a, b, out):
        return one_row.product(a, b, out, bias, start)
    layouts = (a.shape, a.strides), (b.shape, b.strides), (out.shape, out.strides)
    axes, sizes, ranges = _plan(layouts, a.itemsize, batch_axes, k_axes)
    arrays = *_origins(a, b, out), bias
    paired = a.dtype is _PAIRED and not adder
    if not paired or threads.run(_blocks, ranges, (*arrays, _PAIRS, axes, sizes[1], start, None)):
        threads.run(_blocks, ranges, (*arrays, wide, axes, sizes[0], start, adder))
