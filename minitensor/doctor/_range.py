"""How near float16's two ends a run comes: the loss scales that fit, and the layers with the least room.

The largest gradient sets the highest scale, and the smallest that matters sets the lowest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from minitensor.core.formats import float16, float32
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call, Observer
from minitensor.core.rounding import Array, largest_size, widen

from ._history import sample
from .tracker import Site, Tracker

FLUSHED = 2.0**-25  # float16 rounds anything up to this size to zero
_KEPT = 2.0**-22  # and at this size it has three bits
_NORMAL = 2.0**-14
_REST = 16  # steps between looks at small values


class Bound(NamedTuple):
    size: float  # of a gradient, unscaled
    site: Site


class Flush(NamedTuple):
    site: Site
    scale: float
    share: float
    typical: float  # of the lost values, as scaled


def _is_a_bound(call: Call, values: Array) -> bool:
    """Whether it holds float16's very largest number, or is only one number and zeros, cast or scaled."""
    top = values.max()
    return bool(top == float16.max or (call.op.name in ("cast", "scale") and np.isin(values, (0, top)).all()))


class Ranges(Observer):
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self.largest: Bound | None = None
        self.smallest: Bound | None = None
        self.flush: Flush | None = None  # the first of a backward pass, for the check that reports it
        self.lost = False  # whether there ever was one
        self._peaks: dict[tuple[Any, ...], tuple[float, int]] = {}  # a place's lower quartile, and last look
        self._activations: dict[tuple[str, str], float] = {}  # by model and layer

    def on_op(self, call: Call) -> None:
        out, size = call.outputs[0], self._tracker.largest
        if out._format is not float16:
            narrowed = call.op.matrix and out._device.profile.matmul_dtype == "float16"
            if not (narrowed and out._format is float32):
                return
            size = largest_size(out._array)
        if call.op.moves or not size < math.inf or call.flagged:
            return
        if current_mode().node is None:
            return self._activation(call, size)
        if size > (self.largest.size * self._tracker.scale if self.largest else 0):
            self.note_large(size, self._tracker.site(call.op))
        step = self._tracker.step
        if (size < _NORMAL or step & step - 1 == 0 or step % _REST == 0) and out._array.size:
            self._look_at_small(call, size)

    def _activation(self, call: Call, size: float) -> None:
        if self._tracker.fate.overflowed:  # what follows an overflow says nothing about later layers
            return
        if (place := self._tracker.layer()) is not None and size > self._activations.get(place, 0):
            if size > 8192 and not call.op.matrix:  # masks and bounds are meant to be near the ends
                values = widen(call.outputs[0]._array)
                size = 0.0 if _is_a_bound(call, values) else float(values.max())
            self._activations[place] = max(size, self._activations.get(place, 0))

    def note_large(self, size: float, site: Site) -> None:
        """Take a scaled gradient into account."""
        size /= self._tracker.scale or 1
        if self.largest is None or size > self.largest.size:
            self.largest = Bound(size, site)

    def _look_at_small(self, call: Call, largest: float) -> None:
        """Some gradients always vanish, such as a confident sample's. They do not matter if they are tiny
        beside the rest of their tensor, or beside what that tensor held earlier in the run."""
        site, scale = self._tracker.site(call.op), self._tracker.scale
        place = site[:2] + site[4:]
        peak, looked = self._peaks.get(place, (0.0, -1))
        if not scale or self._tracker.fate.overflowed or (0 < site.step - looked < _REST < site.step):
            return
        sizes = np.abs(sample(call.outputs[0]._array, 512))
        if np.count_nonzero(sizes) < 0.9 * sizes.size:  # true zeros, or flushed ones
            sizes = np.abs(sample(call.exact(), 512))
        sizes = np.sort(sizes[sizes > 0]).astype(np.float64)
        if not sizes.size or not np.isfinite(sizes[-1]):
            self._peaks[place] = peak, site.step
            return
        self.note_large(sizes[-1], site)
        quartile, largest = float(sizes[(sizes.size - 1) // 4]), max(largest, sizes[-1])
        tiny = (
            min(largest * 2.0**-15, sizes.mean() * 2.0**-8) if self._tracker.scaling else largest * 2.0**-25
        )
        need = max(quartile, tiny, peak * scale * 2.0**-10)
        self._peaks[place] = max(peak, quartile / scale), site.step
        if self.smallest is None or need / scale < self.smallest.size:
            self.smallest = Bound(float(need / scale), site)
        if need <= FLUSHED and self.flush is None:
            lost: Array = sizes[sizes <= FLUSHED]
            self.flush, self.lost = Flush(site, scale, lost.size / sizes.size, float(np.median(lost))), True

    def high(self) -> float:
        """The largest power of two at which no gradient so far would have overflowed."""
        return 2.0 ** math.floor(math.log2(float16.max / self.largest.size)) if self.largest else math.inf

    def low(self) -> float:
        """The least at which those that matter would have kept a few bits."""
        return 2.0 ** math.ceil(math.log2(_KEPT / self.smallest.size)) if self.smallest else math.nan

    def fitting(self) -> list[float] | None:
        return [self.low(), self.high()] if self.low() <= self.high() < math.inf else None

    def best(self) -> float:
        """A scale with room on both sides, since what comes after a lost or spoilt gradient was not seen."""
        middle = 2.0 ** round(math.log2(self.low() * self.high()) / 2)
        return max(middle, self.high() / 256)

    def headroom(self) -> list[dict[str, Any]]:
        """The layers whose float16 activations come nearest to overflowing."""
        rows = sorted(self._activations.items(), key=lambda row: -row[1])[:5]
        return [
            {"model": model, "layer": layer, "largest": size, "headroom": float16.max / size}
            for (model, layer), size in rows
            if size > 0
        ]
