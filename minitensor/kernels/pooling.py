"""Max pooling and its gradient, a channel at a time."""

import math
from typing import Any

import numpy as np

from . import threads
from .compiler import kernel
from .functions import ordered
from .halves import flat, load, store
from .lanes import read, write


@kernel
def _forward(x: Any, size: Any, places: Any, out: Any, winners: Any, first: Any, last: Any) -> None:
    """Each element gets an integer key: its value above, its place below, so the first of equals wins."""
    steps, taps = places.shape
    keys, best = np.empty(size, np.int64), np.empty(steps, np.int64)
    for n in range(first, last):
        lowest = np.int32(0)  # as an integer, -0 is lower than any other float
        for i in range(size):
            lowest = min(lowest, np.float32(load(x, n * size + i)).view(np.int32))
            value = load(x, n * size + i) + np.float32(0)  # which makes -0 equal to 0
            bits = np.float32(value).view(np.int32) if value == value else np.int32(0x7FC00000)
            write(keys, i, np.int64(ordered(bits)) << 32 | size - i)
        for i in range(steps):
            write(best, i, read(keys, read(places, i * taps)))
        for tap in range(1, taps):
            for i in range(steps):
                write(best, i, max(read(best, i), read(keys, read(places, i * taps + tap))))
        for i in range(steps):
            store(out, n * steps + i, np.int32(ordered(np.int32(read(best, i) >> 32))).view(np.float32))
            write(winners, n * steps + i, size - (read(best, i) & 0xFFFFFFFF))
        for i in range(n * steps, (n + 1) * steps if lowest == -(2**31) else 0):  # the keys lost its sign
            write(out, i, read(x, n * size + read(winners, i)))


@kernel
def _backward(grad: Any, winners: Any, steps: Any, out: Any, size: Any, first: Any, last: Any) -> None:
    channel, values = np.empty(size, np.float32), np.empty(steps, np.float32)
    for n in range(first, last):
        for i in range(size):
            write(channel, i, 0)
        for i in range(steps):
            write(values, i, load(grad, n * steps + i))
        for i in range(steps):
            winner = read(winners, n * steps + i)
            if 0 <= winner < size:
                write(channel, winner, read(channel, winner) + read(values, i))
        for i in range(size):
            store(out, n * size + i, read(channel, i))


def forward(x: np.ndarray, places: np.ndarray, index_dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """The maxima and where they were. `places[tap, *step]` indexes a flattened channel of `x`."""
    shape, table = (*x.shape[:2], *places.shape[1:]), places.reshape(len(places), -1).T.astype(np.int32, "C")
    out, winners = np.empty(shape, x.dtype), np.empty(shape, index_dtype)
    arguments = *flat(x), math.prod(x.shape[2:]), table, *flat(out, winners)
    threads.run_ranges(_forward, math.prod(x.shape[:2]), x.size, *arguments)
    return out, winners


def backward(grad: np.ndarray, winners: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Zeros, plus each element of `grad` at the winner of its window."""
    out = np.empty((*grad.shape[:2], *size), grad.dtype)
    arguments = *flat(grad, winners), math.prod(grad.shape[2:]), *flat(out), math.prod(size)
    threads.run_ranges(_backward, math.prod(grad.shape[:2]), out.size, *arguments)
    return out
