"""The norms and their input gradient. `ops/nn/normalization.py` explains the five axes.

A group of a sample is `before` rows, each of `length` neighbours. `weight` and `bias` have one element for
each channel.
"""

from typing import Any

import numpy as np

from . import threads
from .compiler import inner, kernel
from .halves import flat, load, store
from .lanes import read, write
from .sums import SPARE, plan_row, row_sum


@inner
def _spread(values: Any, group: Any, width: Any, row: Any) -> None:
    """For each place in a row of a group, its channel's value."""
    after = len(row) // width
    for channel in range(width):
        value = read(values, group * width + channel)
        for i in range(after):
            write(row, channel * after + i, value)


@kernel
def _forward(
    x: Any, weight: Any, bias: Any, out: Any, statistics: Any, settings: Any, plan: Any, first: Any, last: Any
) -> None:
    before, groups, width, length, epsilon, fixed = settings
    scales, shifts = np.empty(length, np.float32), np.empty(length, np.float32)
    row, count = np.empty(length + SPARE, np.float32), np.float32(before * length)
    for unit in range(first, last):
        if groups > 1 or unit == first:
            _spread(weight, unit % groups, width, scales)
            _spread(bias, unit % groups, width, shifts)
        origin = (unit // groups * before * groups + unit % groups) * length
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
                    (load(x, at + i) - mean) * factor * read(scales, i) + read(shifts, i),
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
    before, groups, width, length = sizes
    scales = np.empty(length, np.float32)
    plain, tilted = np.empty(length + SPARE, np.float32), np.empty(length + SPARE, np.float32)
    for unit in range(first, last):
        if groups > 1 or unit == first:
            _spread(weight, unit % groups, width, scales)
        origin = (unit // groups * before * groups + unit % groups) * length
        rows = range(origin, origin + before * groups * length, groups * length)
        mean, factor, shift, stretch = means[unit], factors[unit], np.float32(0), np.float32(0)
        for at in rows:
            for i in range(length):
                g = load(grad, at + i) * read(scales, i)
                write(plain, i, g)
                write(tilted, i, g * ((load(x, at + i) - mean) * factor))
            shift, stretch = shift + row_sum(plain, plan), stretch + row_sum(tilted, plan)
        shift, stretch = shift / np.float32(before * length), stretch / np.float32(before * length)
        for at in rows:
            for i in range(length):
                g = load(grad, at + i) * read(scales, i)
                store(out, at + i, (g - shift - (load(x, at + i) - mean) * factor * stretch) * factor)


# A batch norm with its channels last has a group in each column. These two go through all the groups at once.


@kernel
def _forward_columns(
    x: Any, weight: Any, bias: Any, out: Any, statistics: Any, epsilon: Any, fixed: Any, start: Any
) -> None:
    means, factors, variances, groups = statistics[0], statistics[1], statistics[2], len(weight)
    rows = len(x) // groups
    if not fixed:
        totals, squares = np.zeros(groups, np.float32), np.zeros(groups, np.float32)
        for n in range(start, start + rows):
            at = n % rows * groups
            for i in range(groups):
                write(totals, i, read(totals, i) + load(x, at + i))
        for i in range(groups):
            write(means, i, read(totals, i) / np.float32(rows))
        for n in range(start, start + rows):
            at = n % rows * groups
            for i in range(groups):
                gap = load(x, at + i) - read(means, i)
                write(squares, i, read(squares, i) + gap * gap)
        for i in range(groups):
            write(variances, i, read(squares, i) / np.float32(rows))
    for i in range(groups):
        write(factors, i, np.float32(1) / np.sqrt(read(variances, i) + epsilon))
    for at in range(0, len(x), groups):
        for i in range(groups):
            standard = (load(x, at + i) - read(means, i)) * read(factors, i)
            store(out, at + i, standard * read(weight, i) + read(bias, i))


@kernel
def _backward_columns(grad: Any, x: Any, weight: Any, means: Any, factors: Any, out: Any, start: Any) -> None:
    groups, rows = len(weight), len(x) // len(weight)
    shifts, stretches = np.zeros(groups, np.float32), np.zeros(groups, np.float32)
    for n in range(start, start + rows):
        at = n % rows * groups
        for i in range(groups):
            g = load(grad, at + i) * read(weight, i)
            standard = (load(x, at + i) - read(means, i)) * read(factors, i)
            write(shifts, i, read(shifts, i) + g)
            write(stretches, i, read(stretches, i) + g * standard)
    for i in range(groups):
        write(shifts, i, read(shifts, i) / np.float32(rows))
        write(stretches, i, read(stretches, i) / np.float32(rows))
    for at in range(0, len(x), groups):
        for i in range(groups):
            g = load(grad, at + i) * read(weight, i)
            standard = (load(x, at + i) - read(means, i)) * read(factors, i)
            store(out, at + i, (g - read(shifts, i) - standard * read(stretches, i)) * read(factors, i))


def _in_columns(blocks: tuple[int, ...]) -> bool:
    samples, _, groups, width, after = blocks
    return samples == width == after == 1 and groups > 1


def fits(blocks: tuple[int, ...]) -> bool:
    """Whether the rows are long enough to be worth it, and are the rows that NumPy would sum."""
    _, before, groups, width, after = blocks
    return (width * after >= 4 and (groups > 1 or before == 1)) or _in_columns(blocks)


def _wide(values: np.ndarray | None, neutral: float, blocks: tuple[int, ...]) -> np.ndarray:
    values = np.full(blocks[2] * blocks[3], neutral) if values is None else values
    return values.astype(np.float32).ravel()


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
    arrays = *flat(x), _wide(weight, 1.0, blocks), _wide(bias, -0.0, blocks), *flat(out), statistics
    settings = before, groups, width, width * after, np.float32(epsilon), fixed is not None
    if _in_columns(blocks):
        _forward_columns(*arrays, *settings[-2:], int(starting_point * before))
    else:
        plan = plan_row(width * after, starting_point)
        threads.run_ranges(_forward, samples * groups, x.size, *arrays, settings, plan)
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
    arrays = *flat(grad, x), _wide(weight, 1.0, blocks), *flat(mean, factor, out)
    if _in_columns(blocks):
        _backward_columns(*arrays, int(starting_point * before))
    else:
        sizes = before, groups, width, width * after
        threads.run_ranges(_backward, samples * groups, x.size, *arrays, sizes, plan)
    return out
