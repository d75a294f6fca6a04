"""Max pooling and its gradient, a channel at a time."""

import math
from typing import Any

import numpy as np

from . import threads
from .compiler import kernel
from .halves import flat, load, store
from .lanes import read, write


@kernel
def _forward(x: Any, size: Any, places: Any, out: Any, winners: Any, first: Any, last: Any) -> None:
    taps, steps = places.shape
    channel, values = np.empty(size, np.float32), np.empty((2, steps), np.float32)
    best, rivals, winner = values[0], values[1], np.empty(steps, np.int32)
    for n in range(first, last):
        for i in range(size):
            write(channel, i, load(x, n * size + i))
        for tap in range(taps):
            for i in range(steps):
                write(rivals, i, read(channel, read(places, tap * steps + i)))
            for i in range(steps):  # the first of equals stays, and so does the first NaN
                old, new = read(best, i), read(rivals, i)
                wins = (tap == 0) | ((old == old) & (not new <= old))
                write(best, i, new if wins else old)
                write(winner, i, read(places, tap * steps + i) if wins else read(winner, i))
        for i in range(steps):
            store(out, n * steps + i, read(best, i))
            write(winners, n * steps + i, read(winner, i))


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
    shape, table = (*x.shape[:2], *places.shape[1:]), places.reshape(len(places), -1).astype(np.int32)
    out, winners = np.empty(shape, x.dtype), np.empty(shape, index_dtype)
    arguments = flat(x), math.prod(x.shape[2:]), table, flat(out), flat(winners)
    threads.run_ranges(_forward, math.prod(x.shape[:2]), x.size, *arguments)
    return out, winners


def backward(grad: np.ndarray, winners: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Zeros, plus each element of `grad` at the winner of its window."""
    out = np.empty((*grad.shape[:2], *size), grad.dtype)
    arguments = flat(grad), flat(winners), math.prod(grad.shape[2:]), flat(out), math.prod(size)
    threads.run_ranges(_backward, math.prod(grad.shape[:2]), out.size, *arguments)
    return out
