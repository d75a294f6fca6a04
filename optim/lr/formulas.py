"""The arithmetic that Paddle's schedules and torch's have in common. t is the epoch."""

import math
from collections.abc import Sequence
from typing import Any


def cosine(start: float, end: float, angle: float) -> float:
    """From `start` at angle 0 to `end` at pi."""
    return end + (start - end) * (1 + math.cos(angle)) / 2


def next_on_cosine(last: float, top: float, bottom: float, t: int, span: int) -> float:
    """The rate at t from the one before, on a cosine that takes `span` epochs from `top` to `bottom`."""
    if (t - 1) % (2 * span) == span:  # leaving the bottom, where the ratio below would divide by 0
        return last + (top - bottom) * (1 - math.cos(math.pi / span)) / 2
    now, before = (1 + math.cos(math.pi * epoch / span) for epoch in (t, t - 1))
    return now / before * (last - bottom) + bottom


def next_on_line(last: float, start_factor: float, end_factor: float, t: int, span: int) -> float:
    """The rate at t from the one before, on a line that takes `span` epochs from one factor to the other."""
    rise = end_factor - start_factor
    return last * (1 + rise / (span * start_factor + (t - 1) * rise))


def place_in_run(t: float, first: int, growth: int) -> tuple[float, int]:
    """How far t is into its run, and that run's length, if each is `growth` times as long as the last."""
    done, length = t % first if growth == 1 else t, first
    while done >= length:
        done, length = done - length, length * growth
    return done, length


def phase_at(t: float, ends: Sequence[float]) -> int:
    """The first phase that has not ended before t, or else the last."""
    return next((i for i, end in enumerate(ends) if t <= end), len(ends) - 1)


def anneal(start: float, end: float, done: float, strategy: str) -> float:
    """From `start` to `end` as `done` goes from 0 to 1, on half a cosine ("cos") or on a line."""
    return cosine(start, end, math.pi * done) if strategy == "cos" else (end - start) * done + start


def improves(metric: float, best: float, mode: str, threshold: float, relative: bool) -> bool:
    """Whether a metric is below ("min") or above ("max") the best so far, by more than the threshold."""
    margin = best * threshold if relative else threshold
    return metric < best - margin if mode == "min" else metric > best + margin


def require(schedule: object, name: str, value: Any, holds: bool, wanted: str) -> None:
    """Raise unless the condition on an argument holds."""
    if not holds:
        raise ValueError(f"{type(schedule).__name__}: {name} must be {wanted}, got {value!r}")
