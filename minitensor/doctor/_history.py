"""What the page draws: loss and scale over time, and each layer's exponents. Its size is bounded."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minitensor.core.graph import Leaf
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call, Observer
from minitensor.core.rounding import Array, widen
from minitensor.core.tensor import Tensor

from .tracker import Fate, Site, Tracker

LOWEST, HIGHEST = -44, 24  # the exponents that get a bin; the rest go into the end ones
_MOST_POINTS = 1024


def sample(array: Array, count: int = 2048) -> Array:
    """About this many evenly spread elements, widened."""
    stride = array.size // count | 1  # odd, so as not to keep to one column
    return widen(array.flat[::stride])


@dataclass
class Point:
    """One step or, in a long run, the steps from this one to the next point."""

    step: int
    loss: float
    scale: float
    skipped: bool = False


class History(Observer):
    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._stride, self._last_step = tracker, 1, 0
        self.points: list[Point] = []
        self.idle = True
        self._fate = Fate()  # of the latest point's latest step
        self.exponents: dict[tuple[str, str], dict[str, Array]] = defaultdict(dict)  # (model, layer), phase

    def steps(self) -> int:
        return 0 if self.idle and not self.points else self._last_step + 1

    def _note(self, loss: Tensor) -> None:
        step = self._last_step = self._tracker.step
        self.mark_skip()
        self._fate = self._tracker.fate
        value = float(widen(loss._array).flat[0]) if loss._array.size == 1 else 0.0
        if not self.points or step // self._stride > self.points[-1].step // self._stride:
            self.points.append(Point(step, value, self._tracker.scale))
        elif not math.isfinite(value):
            self.points[-1].loss = value
        if len(self.points) > _MOST_POINTS:  # halve the detail, but lose no skip and no NaN
            for kept, dropped in zip(self.points[::2], self.points[1::2], strict=False):
                kept.skipped |= dropped.skipped
                kept.loss = kept.loss if math.isfinite(dropped.loss) else dropped.loss
            self.points, self._stride = self.points[::2], self._stride * 2

    def on_scale(self, loss: Tensor, scale: float, dynamic: bool) -> None:
        self._note(loss)

    def on_backward(self, outputs: Sequence[Tensor], seeded: bool) -> None:
        if outputs and not self._tracker.scaling:
            self._note(outputs[0])

    def mark_skip(self) -> None:
        if self._fate.skipped:
            self.points[-1].skipped = True

    def on_scaler_end(self, overflow: bool) -> None:
        self.mark_skip()

    def count(self, site: Site, array: Array) -> None:
        """Add a tensor's exponents to its layer's histogram."""
        values = sample(array)
        values = values[np.isfinite(values) & (values != 0)]
        bins = np.clip(np.frexp(values)[1] - 1, LOWEST, HIGHEST) - LOWEST
        counts = np.bincount(bins, minlength=HIGHEST - LOWEST + 1)
        row = self.exponents[site.model, site.layer or ""]
        row[site.phase] = row.get(site.phase, 0) + counts

    def on_constant(self, exact: Array, rounded: Array) -> None:
        self.idle = False

    def on_op(self, call: Call) -> None:
        self.idle, step = False, self._tracker.step
        sampling = step & step - 1 == 0 or step % 256 == 0
        if not sampling or call.op.moves or not call.outputs[0]._format.is_float:
            return
        mode, site = current_mode(), self._tracker.site(call.op)
        if (
            site.layer is not None
            and site.op != "cast"
            and not mode.derivative_of
            and not isinstance(mode.node, Leaf)
        ):
            for out in call.results:
                self.count(site, out._array)

    def on_step(self, optimizer: Any) -> None:
        self._last_step, self.idle = self._tracker.step, False
