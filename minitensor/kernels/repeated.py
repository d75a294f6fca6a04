"""Many small products with one float32 matrix, as in the steps of a recurrent layer.

Packing the matrix would cost as much as each product, so it is done once. Each sum is the same chain as in
`matmul`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import threads
from .compiler import kernel
from .halves import flat
from .lanes import HEIGHT, WIDTH, read, write
from .matmul import DEPTH, _add_bias, _cache_line, _strip
from .panels import round_up


@kernel
def _strips(a: Any, panels: Any, bias: Any, out: Any, m: Any, first: Any, last: Any) -> None:
    """Strips `first` to `last` of the output, each WIDTH columns wide."""
    k, n, rows = len(a) // m, len(out) // m, round_up(m, HEIGHT)
    stride = round_up(k, 32) + 16  # rows that are a power of two apart would share cache sets
    padded, zeros = np.zeros(rows * stride, np.float32), np.zeros(HEIGHT * WIDTH, np.float32)
    sums = np.empty(rows * WIDTH + 16, np.float32)
    sums = sums[_cache_line(sums) :]
    for row in range(m):
        for i in range(k):
            write(padded, row * stride + i, read(a, row * k + i))
    for left in range(first * WIDTH, last * WIDTH, WIDTH):
        width = min(WIDTH, n - left)
        for done in range(0, k, DEPTH):
            before, step = (sums, WIDTH) if done else (zeros, 0)
            panel = panels[left * k + done * WIDTH :]
            _strip(padded[done:], stride, rows, panel, min(DEPTH, k - done), before, step, sums)
        if len(bias):
            _add_bias(sums, m, bias, left, width)
        for row in range(m):
            for lane in range(width):
                write(out, row * n + left + lane, read(sums, row * WIDTH + lane))


def product_with(b: np.ndarray, bias: np.ndarray | None) -> Callable[[np.ndarray, np.ndarray], Any]:
    """A function that writes `a @ b + bias` to `out`. None is empty, and `out` is C-contiguous."""
    (k, n), strips = b.shape, -(-b.shape[1] // WIDTH)
    room = np.zeros(strips * k * WIDTH + 16, np.float32)
    panels = room[-room.ctypes.data % 64 // 4 :][: len(room) - 16]
    for left, panel in zip(range(0, n, WIDTH), panels.reshape(strips, k, WIDTH), strict=True):
        panel[:, : n - left] = b[:, left : left + WIDTH]
    biases = np.empty(0, np.float32) if bias is None else bias.copy()
    return lambda a, out: threads.run_ranges(
        _strips, strips, out.size * k // 16, *flat(a), panels, biases, out.reshape(-1), len(a)
    )
