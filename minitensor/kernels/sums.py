"""Sums in NumPy's own order, so that a kernel gives the bits of its rule.

Along memory, NumPy halves a row until the pieces have at most 128 terms, and adds each piece in eight
lanes. Across rows, it adds one after another.
"""

import functools
from typing import Any

import numpy as np

from . import threads
from .compiler import inner, kernel
from .halves import flat, load, store
from .lanes import read, sum_in_eight_lanes, write

SPARE = 64  # floats after a row in its buffer, where `row_sum` stacks its partial sums


def _pieces(start: int, length: int) -> list[list[int]]:
    if length <= 128:
        return [[start, length, 0]]
    half = length // 16 * 8
    pieces = _pieces(start, half) + _pieces(start + half, length - half)
    pieces[-1][2] += 1
    return pieces


@functools.lru_cache(maxsize=256)
def plan_row(length: int, starting_point: float) -> np.ndarray:
    """The start and length of each piece of a row, and how many halves it completes."""
    cut = int(starting_point * length)
    pieces = _pieces(cut, length - cut) + (_pieces(0, cut) if cut else [])
    pieces[-1][2] += bool(cut)
    return np.array(pieces, np.intp).ravel()


@inner
def row_sum(row: Any, plan: Any) -> Any:
    top = len(row) - SPARE
    for i in range(0, len(plan), 3):
        start, length = read(plan, i), read(plan, i + 1)
        total = sum_in_eight_lanes(row, start, length // 8) if length >= 8 else np.float32(0)
        for k in range(start + length // 8 * 8, start + length):
            total += read(row, k)
        for _ in range(read(plan, i + 2)):
            top -= 1
            total += read(row, top)
        write(row, top, total)
        top += 1
    return read(row, top - 1) + np.float32(0)  # NumPy starts from 0, so no sum is -0


@inner
def _term(x: Any, other: Any, i: Any, mean: Any, factor: Any) -> Any:
    if other is None:
        return load(x, i)
    return load(x, i) * ((load(other, i) - mean) * factor)


@kernel
def _by_channel(
    x: Any, other: Any, mean: Any, factor: Any, out: Any, sizes: Any, plan: Any, first: Any, last: Any
) -> None:
    rows, channels, length, rows_per_sample, channels_per_group, start = sizes
    row, totals = np.empty(length + SPARE, np.float32), np.zeros(channels, np.float32)
    for n in range(start, start + rows):
        at, sample = n % rows * channels, n % rows // rows_per_sample * (channels // channels_per_group)
        if length == channels_per_group == 1:
            for c in range(first, last):
                m, f = load(mean, sample + c), load(factor, sample + c)
                write(totals, c, read(totals, c) + _term(x, other, at + c, m, f))
            continue
        if length == 1:
            m, f = load(mean, sample), load(factor, sample)
            for c in range(first, last):
                write(totals, c, read(totals, c) + _term(x, other, at + c, m, f))
            continue
        for c in range(first, last):
            m, f = (
                load(mean, sample + c // channels_per_group),
                load(factor, sample + c // channels_per_group),
            )
            for i in range(length):
                write(row, i, _term(x, other, (at + c) * length + i, m, f))
            totals[c] += row_sum(row, plan)
    for c in range(first, last):
        store(out, c, totals[c])


def by_channel(
    x: np.ndarray,
    blocks: tuple[int, ...],
    dtype: np.dtype,
    starting_point: float,
    standardized: tuple[Any, Any, Any] = (None, None, None),
) -> np.ndarray | None:
    """Each channel's sum, for `x` seen as [samples, before, groups, channels of a group, after].

    `standardized` is another array with its groups' means and factors, by which the terms are multiplied.
    """
    samples, before, groups, width, after = blocks
    rows, channels = samples * before, groups * width
    if channels == 1 or (after == 1 and groups > 1 and width > 1):
        return None
    out, sizes = np.empty(channels, dtype), (rows, channels, after, before, width, int(starting_point * rows))
    arrays = flat(x, *standardized, out)
    threads.run_ranges(_by_channel, channels, x.size, *arrays, sizes, plan_row(after, starting_point))
    return out
