"""One row times a large matrix, as in generating a token. Packing would cost more than the sums.

The matrix is read once, in the order in which it lies. Each sum is the same chain as in `matmul`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from . import threads
from .compiler import kernel
from .halves import CPU_CONVERTS, flat, load, store
from .lanes import Emitter, emitted, multiply_add, prefetch, read, write

LEAST_SIZE = 1 << 16  # a smaller matrix is not worth compiling a second kernel for
_ROWS = 16  # of a transposed matrix that are summed side by side


def fits(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> bool:
    """Whether it suits `a @ b`, with k the last axis of `a`."""
    if not (b.ndim == 2 and a.size == len(b) and b.dtype != np.float64 and out.flags.carray):
        return False
    return b.flags.carray or (b.T.flags.carray and b.shape[1] >= _ROWS and CPU_CONVERTS)


@kernel
def _product(a: Any, b: Any, bias: Any, out: Any, start: Any) -> None:
    """On one thread: a second would only break the stream."""
    k, n = len(a), len(out)
    sums = np.zeros(n, np.float32)
    for step in range(k):
        term = (start + step) % k
        x = load(a, term)
        for j in range(n):
            write(sums, j, multiply_add(x, load(b, term * n + j), read(sums, j)))
    for j in range(n):
        store(out, j, read(sums, j) + read(bias, j) if len(bias) else read(sums, j))


def _widened(e: Emitter, values: Any, dtype: Any) -> Any:
    floats, words = ir.VectorType(ir.FloatType(), _ROWS), ir.VectorType(ir.IntType(32), _ROWS)
    if dtype == types.uint16:
        return e.builder.fpext(e.builder.bitcast(values, ir.VectorType(ir.HalfType(), _ROWS)), floats)
    if dtype == types.int16:
        values = e.builder.shl(e.builder.zext(values, words), words([16] * _ROWS))
    return e.builder.bitcast(values, floats)


@intrinsic
def _add_turned(typing: Any, sums: Any, x: Any, first: Any, b: Any, origin: Any, stride: Any) -> Any:
    """`sums[row] += x[k] * b[origin + row * stride + k]`, for the 16 bytes of each row from k = `first` on.

    Lanes must lie along the rows, so squares are turned in registers: zipping halves does that.
    """
    side, dtype = 128 // b.dtype.bitwidth, b.dtype
    zips = [
        [lane - lane % side + half + lane % side // 2 + lane % 2 * _ROWS for lane in range(_ROWS)]
        for half in (0, side // 2)
    ]

    def build(e: Emitter, sums: Any, x: Any, first: Any, b: Any, origin: Any, stride: Any) -> None:
        rows = [e.load(b, e.offset(e.builder.add(origin, first), row, stride), side) for row in range(_ROWS)]
        while len(rows) > side:  # lay the squares side by side
            groups = [rows[i : i + side] for i in range(0, len(rows), side)]
            pairs = [pair for i in range(0, len(groups), 2) for pair in zip(*groups[i : i + 2], strict=True)]
            rows = [e.pick(left, right, range(2 * left.type.count)) for left, right in pairs]
        for _ in range(side.bit_length() - 1):
            rows = [e.pick(rows[i], rows[i + side // 2], lanes) for i in range(side // 2) for lanes in zips]
        total = e.load(sums, cgutils.intp_t(0), _ROWS)
        for k, column in enumerate(rows):
            factor = e.load(x, e.offset(first, k), 1)
            spread = e.pick(factor, factor, [0] * _ROWS)
            total = e.call(f"llvm.fma.v{_ROWS}f32", spread, _widened(e, column, dtype), total)
        e.store(sums, cgutils.intp_t(0), total)

    return emitted(types.void(sums, x, types.intp, b, types.intp, types.intp), build)


@kernel
def _turned_product(a: Any, b: Any, bias: Any, out: Any, start: Any, first: Any, last: Any) -> None:
    """For a matrix that lies as [n, k]. `first` and `last` count groups of rows."""
    k, side = len(a), 16 // b.itemsize
    x, sums = np.empty(k, np.float32), np.empty(_ROWS, np.float32)
    for i in range(k):
        write(x, i, load(a, i))
    for group in range(first, last):
        top = min(group * _ROWS, len(out) - _ROWS)  # the last group overlaps the one before
        for row in range(_ROWS):
            write(sums, row, 0)
        for begin, end in (start, k), (0, start):
            whole = end - (end - begin) % side
            for term in range(begin, whole, side):
                for line in range(4):  # of the next group, which follows in memory
                    prefetch(b, (top + _ROWS) * k + term * _ROWS + 4 * line * side)
                _add_turned(sums, x, term, b, top * k, k)
            for term in range(whole, end):
                for row in range(_ROWS):
                    write(sums, row, multiply_add(x[term], load(b, (top + row) * k + term), read(sums, row)))
        for j in range(group * _ROWS, top + _ROWS):
            store(out, j, read(sums, j - top) + read(bias, j) if len(bias) else read(sums, j - top))


def product(a: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray, start: int) -> None:
    """`out = a @ b + bias`, where `bias` is float32 and may be empty."""
    if b.flags.carray:
        _product(*flat(a, b), bias, *flat(out), start)
    else:
        arrays = *flat(a, b.T), bias, *flat(out)
        threads.run_ranges(_turned_product, -(-out.size // _ROWS), b.size // 4, *arrays, start)
