"""The start of every report, which says what was tested, and the findings that say that nothing was."""

import math
from typing import TYPE_CHECKING, Any

from minitensor.core.observers import Observer
from minitensor.core.tensor import Tensor
from minitensor.device import Profile

from ._history import History
from ._messages import number, or_bfloat16, place
from ._range import Ranges
from .coverage import Coverage
from .tracker import Site, Tracker

if TYPE_CHECKING:
    from ._report import Report


class Summary(Observer):
    def __init__(self, tracker: Tracker, history: History, coverage: Coverage, ranges: Ranges) -> None:
        self._tracker, self._history, self._coverage, self._ranges = tracker, history, coverage, ranges
        self._scales: dict[str, float] = {}
        self._highest = 0.0
        self._backward: Site | None = None  # the first
        self._has_optimizer = False
        self.ended_by = ""  # an exception
        self._start = tracker.here("")

    def on_optimizer(self) -> None:
        self._has_optimizer = True

    def on_scale(self, loss: Tensor, scale: float, dynamic: bool) -> None:
        seen, self._highest = self._scales, max(self._highest, scale)
        self._scales = {
            "first": seen.get("first", scale),
            "last": scale,
            "lowest": min(seen.get("lowest", scale), scale),
        }

    def on_backward(self, outputs: Any, seeded: bool) -> None:
        self._backward = self._backward or self._tracker.here("", "backward")

    def to_dict(self) -> dict[str, Any]:
        return {
            "steps": self._history.steps(),
            "skipped": self._tracker.skipped,
            "applied": self._tracker.applied,
            "devices": self._coverage.by_device(),
            "loss_scale": dict(self._scales) or None,
            "loss_scale_range": self._ranges.fitting(),
            "least_headroom": self._ranges.headroom(),
        }

    def lines(self) -> list[str]:
        lines: list[str] = []
        for row in self._coverage.by_device():
            chip = f" ({row['chip']})" * (row["device"].partition(":")[0] != row["chip"])
            ops = ", ".join(f"{count:,} in {format}" for format, count in row["ops"].items())
            lines.append(f"{'Also' if lines else 'Tested'} on {row['device']}{chip}. Ops: {ops}.")
        for name, count in self._coverage.short_products.items():
            lines.append(f"Products in {name}: {count:,}.")
        if self.ended_by:
            lines.append(f"The run was cut short by {self.ended_by}, so the rest of it went untested.")
        if self._coverage.counts and not self._coverage.used_halves():
            lines.append("No op ran in half precision.")
        if self._backward and not (self._has_optimizer or self._scales or self._tracker.applied):
            lines.append("No optimizer or scaler took part, so steps could not be counted.")
        elif self._backward:
            lines.append(
                f"Steps: {self._tracker.applied} applied, {self._tracker.skipped} skipped. {self._scale()}."
            )
        elif self._coverage.counts:
            lines.append("There was no backward pass.")
        if self._ranges.largest:
            lines.append(self._scales_that_fit())
        rooms = [
            f"{'.'.join(filter(None, [row['model'], row['layer']]))} reaches {row['largest']:.5g}"
            for row in self._ranges.headroom()[:3]
        ]
        return lines + [f"Least headroom below float16's 65504: {', '.join(rooms)}."] * bool(rooms)

    def _scale(self) -> str:
        if not self._scales:
            return "No scaler took part"
        first, last, lowest = map(number, self._scales.values())
        dip = f", and {lowest} at its lowest" * (lowest not in (first, last))
        if first == last == lowest:
            dip = f", and {number(self._highest)} at its highest" * (number(self._highest) != first)
        return f"Loss scale: {first}{f' at first, {last} at last{dip}' * bool(dip or first != last)}"

    def _scales_that_fit(self) -> str:
        ranges, tracker = self._ranges, self._tracker
        low, high = ranges.low(), ranges.high()
        if math.isnan(low) or (tracker.skipped and not tracker.applied):  # an overflow hides what follows it
            if not tracker.has_scaler or high >= self._highest:
                return "No step showed which loss scales would fit."
            return f"A loss scale above {number(high)} overflows. No step showed which ones fit."
        if low <= min(high, 1) and not tracker.has_scaler:  # the script may scale by hand
            if high < 1:
                return f"The largest gradient is up to {number(1 / high)} times too large for float16."
            return f"The gradients fit float16 as they are, and would if {number(high)} times larger."
        if low <= min(high, 1):
            lowest = "These gradients need no loss scale, and one" if high >= 1 else "A loss scale"
            return f"{lowest} above {number(high)} overflows."
        if low <= high:
            fit = (
                f"Only a loss scale of {number(low)} fits"
                if low == high
                else f"Loss scales from {number(low)} to {number(high)} fit"
            )
            return (
                f"{fit} these gradients: a higher one overflows, and a lower one leaves small ones few bits."
            )
        assert ranges.largest and ranges.smallest
        advice = f"Keep one of them in float32{or_bfloat16(tracker.dialect, tracker.profile)}."
        return (
            f"No one loss scale fits: the gradient of {place(ranges.largest.site)} needs {number(high)} or "
            f"less, and that of {place(ranges.smallest.site)} needs {number(low)} or more to keep three "
            f"bits. {advice if ranges.lost else 'In this run, none that matters was flushed to zero.'}"
        )

    def conclude(self, report: "Report", chip: Profile | None) -> None:
        """Add a finding if the run did not test what it seems to have."""
        tracker, coverage = self._tracker, self._coverage
        if chip is not None and (stray := coverage.off_chip(chip, any_part=True)):
            op, file, line = coverage.firsts[stray]
            count = sum(count for (device, _), count in coverage.counts.items() if device is stray)
            message = (
                f"{chip.name} was asked for, but {count:,} of the {coverage.counts.total():,} ops ran on "
                f"{stray}, and so went untested. Have the script choose the device "
                f"{tracker.dialect.device_type(chip.kind)!r}, and put the model and the data there."
            )
            report._add("off_chip", "error", Site(op, None, "forward", 0, file, line), message, time=-1)
        elif chip is not None and not coverage.counts and not report.findings:
            message = f"No op ran in this process, so nothing was tested on {chip.name}."
            report._add("off_chip", "error", self._start, message)
        if report.errors:  # the rest only keep a report from looking clean
            return
        if off := coverage.why_amp_was_off(tracker.has_scaler):
            where = Site("autocast", None, "forward", 0, *off[1]) if off[1] else self._backward or self._start
            message = f"No op ran in half precision, so mixed precision was not tested: {off[0]}."
            report._add("amp_off", "warning", where, message, time=-1)
        elif coverage.trained and coverage.asked and not coverage.used_halves():
            message = "Autocast was on, yet every op was kept in float32, so mixed precision was not tested."
            where = Site("autocast", None, "forward", 0, *next(iter(coverage.asked.values())))
            report._add("amp_off", "info", where, message, time=-1)
        if self._backward and not tracker.applied and (tracker.skipped or self._has_optimizer):
            report._add("nothing_trained", "warning", self._backward, self._why_nothing_was_trained())

    def better_scale(self) -> float:
        """One that fits or, failing that, one well under the bound: an overflow hides what follows it."""
        ranges = self._ranges
        if ranges.fitting() and self._tracker.applied:
            return ranges.best()
        return max(ranges.high() / 64, 1) if ranges.largest else 1024.0

    def _why_nothing_was_trained(self) -> str:
        skipped, high = self._tracker.skipped, self._ranges.high()
        if not skipped:
            return (
                "Nothing was trained: there were gradients, but no optimizer applied a step. If they are "
                "accumulated over several batches, run enough of them."
            )
        steps = "the only step was" if skipped == 1 else f"all {skipped} steps were"
        if self._tracker.restarts:
            return f"Nothing was trained: {steps} skipped, and each new scaler began too high again."
        if self._scales and 1 <= high < self._scales["last"]:
            return (
                f"Nothing was trained: {steps} skipped, since the loss scale was too high. Begin at a loss "
                f"scale of {number(self.better_scale())}, or run more steps."
            )
        return f"Nothing was trained: {steps} skipped, after an overflow."
