"""One row times a large matrix, as in generating a token. Packing would cost more than the sums.

The matrix is read once, in the order in which it lies, on one thread: a second would only break the stream.
Each sum is the same chain as in `matmul`.
"""

from typing import Any

import numpy as np

from .compiler import kernel
from .halves import flat, load, store
from .lanes import multiply_add, read, write

LEAST_SIZE = 1 << 16  # a smaller matrix is not worth compiling a second kernel for


def fits(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> bool:
    """Whether it suits `a @ b`, with k the last axis of `a`."""
    one_row = b.ndim == 2 and a.size == len(b)
    return one_row and b.dtype != np.float64 and b.flags.carray and out.flags.carray


@kernel
def _product(a: Any, b: Any, bias: Any, out: Any, start: Any) -> None:
    k, n = len(a), len(out)
    sums = np.zeros(n, np.float32)
    for step in range(k):
        term = (start + step) % k
        x = load(a, term)
        for j in range(n):
            write(sums, j, multiply_add(x, load(b, term * n + j), read(sums, j)))
    for j in range(n):
        store(out, j, read(sums, j) + read(bias, j) if len(bias) else read(sums, j))


def product(a: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray, start: int) -> None:
    """`out = a @ b + bias`, where `bias` is float32 and may be empty."""
    _product(*flat(a, b), bias, *flat(out), start)
