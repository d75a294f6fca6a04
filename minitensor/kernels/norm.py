"""The norms and their input gradient. `ops/nn/normalization.py` explains the five axes.

A group of a sample is `before` rows, each of `length` neighbours. `weight` and `bias` have one element for
each place in a row of each group.
"""

from typing import Any

import numpy as np

from . import threads
from .compiler import kernel
from .halves import flat, load, store
from .lanes import read, write
from .sums import SPARE, plan_row, row_sum


@kernel
def _forward(
    x: Any, weight: Any, bias: Any, out: Any, statistics: Any, settings: Any, plan: Any, first: Any, last: Any
) -> None:
    before, groups, length, epsilon, fixed = settings
    row, count = np.empty(length + SPARE, np.float32), np.float32(before * length)
    for unit in range(first, last):
        origin, place = (unit // groups * before * groups + unit % groups) * length, unit % groups * length
        rows = range(origin, origin + before * groups * length, groups * length)
        if not fixed:
            total = squares = np.float32(0)
            for at in rows:
                for i in range(length):
                    write(row, i, load(x, at + i))
                total += row_sum(row, plan)
            mean = total / count
            for at in rows:
                for i in range(length):
                    write(row, i, (load(x, at + i) - mean) * (load(x, at + i) - mean))
                squares += row_sum(row, plan)
            statistics[0, unit], statistics[2, unit] = mean, squares / count
        mean = statistics[0, unit]
        statistics[1, unit] = factor = np.float32(1) / np.sqrt(statistics[2, unit] + epsilon)
        for at in rows:
            for i in range(length):
                store(
                    out,
                    at + i,
                    (load(x, at + i) - mean) * factor * read(weight, place + i) + read(bias, place + i),
                )


@kernel
def _backward(
    grad: Any,
    x: Any,
    weight: Any,
    means: Any,
    factors: Any,
    out: Any,
    sizes: Any,
    plan: Any,
    first: Any,
    last: Any,
) -> None:
    before, groups, length = sizes
    plain, tilted = np.empty(length + SPARE, np.float32), np.empty(length + SPARE, np.float32)
    for unit in range(first, last):
        origin, place = (unit // groups * before * groups + unit % groups) * length, unit % groups * length
        rows = range(origin, origin + before * groups * length, groups * length)
        mean, factor, shift, stretch = means[unit], factors[unit], np.float32(0), np.float32(0)
        for at in rows:
            for i in range(length):
                g = load(grad, at + i) * read(weight, place + i)
                write(plain, i, g)
                write(tilted, i, g * ((load(x, at + i) - mean) * factor))
            shift, stretch = shift + row_sum(plain, plan), stretch + row_sum(tilted, plan)
        shift, stretch = shift / np.float32(before * length), stretch / np.float32(before * length)
        for at in rows:
            for i in range(length):
                g = load(grad, at + i) * read(weight, place + i)
                store(out, at + i, (g - shift - (load(x, at + i) - mean) * factor * stretch) * factor)


def fits(blocks: tuple[int, ...]) -> bool:
    """Whether the rows are long enough to be worth it, and are the rows that NumPy would sum."""
    _, before, groups, width, after = blocks
    return width * after >= 4 and (groups > 1 or before == 1)


def _spread(values: np.ndarray | None, neutral: float, blocks: tuple[int, ...]) -> np.ndarray:
    values = np.full(blocks[2] * blocks[3], neutral) if values is None else values
    return np.repeat(values.astype(np.float32), blocks[4])


def forward(
    x: np.ndarray,
    weight: Any,
    bias: Any,
    fixed: Any,
    blocks: tuple[int, ...],
    epsilon: float,
    starting_point: float,
) -> tuple[np.ndarray, ...]:
    """The output, then each group's mean, inverse standard deviation and variance."""
    samples, before, groups, width, after = blocks
    out, statistics = np.empty(x.shape, x.dtype), np.empty((3, samples * groups), np.float32)
    if fixed is not None:
        statistics[0], statistics[2] = fixed
    arrays = *flat(x), _spread(weight, 1.0, blocks), _spread(bias, -0.0, blocks), *flat(out), statistics
    settings = before, groups, width * after, np.float32(epsilon), fixed is not None
    threads.run_ranges(
        _forward, samples * groups, x.size, *arrays, settings, plan_row(width * after, starting_point)
    )
    return out, *statistics.reshape(3, samples, 1, groups, 1, 1)


def backward(
    grad: np.ndarray,
    x: np.ndarray,
    weight: Any,
    mean: Any,
    factor: Any,
    blocks: tuple[int, ...],
    dtype: np.dtype,
    starting_point: float,
) -> np.ndarray:
    """The gradient of `x`, when the statistics were its own."""
    samples, before, groups, width, after = blocks
    out, plan = np.empty(x.shape, dtype), plan_row(width * after, starting_point)
    arrays = *flat(grad, x), _spread(weight, 1.0, blocks), *flat(mean, factor, out)
    threads.run_ranges(_backward, samples * groups, x.size, *arrays, (before, groups, width * after), plan)
    return out
