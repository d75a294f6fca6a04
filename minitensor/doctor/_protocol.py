"""Mistakes in the training loop rather than in the numbers."""

import math
import weakref
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minitensor.core.mode import current_mode
from minitensor.core.observers import Call
from minitensor.core.rounding import all_finite, round_to, widen
from minitensor.core.tensor import Memory, Tensor

from ._carried_scale import RESCALING, numbers_in
from ._history import sample
from ._messages import number
from ._report import Check, Report
from .tracker import Fate, Site, Tracker


class ScalerUse(Check):
    """A scale that moves more than once an iteration, or has sunk to nothing."""

    def __init__(self, tracker: Tracker, report: Report) -> None:
        super().__init__(tracker, report)
        self._turns: dict[int, list[frozenset[int]]] = {}  # by scaler, whose steps its updates followed
        self._highest = 0.0

    def on_scale_update(self, scaler: Any, optimizers: Collection[int]) -> None:
        turn, before = frozenset(optimizers), self._turns.get(id(scaler), [])
        if not turn:
            what = "update() was called with no step since the last one, and counts as a good step"
            cure = "Call it once after each step(), and not after minimize(), which calls it itself"
        elif before[1:] and turn == before[0] and turn.isdisjoint(before[1]):
            what = "Optimizers share this scaler, and update() is called after each one's step"
            cure = "Call it once an iteration, after the last step(), or give each optimizer its own scaler"
        else:
            self._turns[id(scaler)] = before if [turn] == before[-1:] else [*before[-1:], turn]
            return
        message = f"{what}, so the loss scale moves more than once an iteration. {cure}."
        site = self._tracker.here("update_loss_scaling", "optimizer")
        self._report._add("extra_update", "warning", site, message, once=True)

    def on_unscale(self, grads: Sequence[Tensor], scale: float) -> None:
        self._highest = max(self._highest, scale)
        if scale >= (1 if self._highest >= 1 else 2.0**-14):  # a small scale may have been chosen
            return
        if self._highest > scale:
            what = (
                f"Overflows have brought the loss scale down from {number(self._highest)} to {number(scale)}"
            )
            cure = "Cure what overflows, since a lower scale has not"
        else:
            what = f"The loss scale is {number(scale)} from the start, as in a checkpoint of a run that broke"
            cure = "Begin again from a scale of 1 or more"
        message = f"{what}. Below 1 it makes the gradients smaller, so more of them vanish. {cure}."
        site = self._tracker.here("check_finite_and_unscale", "optimizer")
        self._report._add("collapsed_scale", "warning", site, message, once=True)


class NewScalers(Check):
    """A scaler that replaces another on the same weights, and has to search for the scale again."""

    def __init__(self, tracker: Tracker, report: Report) -> None:
        super().__init__(tracker, report)
        self._made: Site | None = None  # where the latest scaler was
        self._scaler: Callable[[], Any] = lambda: None  # the latest to update
        self._weight = self._trained = self._scaler  # one that got a gradient: lately, and under that scaler
        self._last = Fate()  # of that scaler's last step
        self._restart: tuple[Fate, Site] | None = None

    def choose(self, role: str, function: Callable[..., Any], argument: str, value: Any) -> Any:
        if role == "scale":
            self._made = self._tracker.here("update_loss_scaling", "optimizer")
        return value

    def on_delivery(self, leaves: Collection[Any]) -> None:
        if self._tracker.scaling and (leaf := next(iter(leaves), None)) is not None:
            self._weight = leaf.tensor

    def on_scale_update(self, scaler: Any, optimizers: Collection[int]) -> None:
        tracker, weight, last = self._tracker, self._weight(), self._last
        if self._scaler() is None and weight is not None and weight is self._trained() and self._made:
            higher = tracker.scale > (last.scale or math.inf)
            if higher or (last.skipped and tracker.scale == last.scale):
                self._restart = tracker.fate, self._made._replace(step=tracker.step)
        self._scaler, self._trained, self._last = weakref.ref(scaler), self._weight, tracker.fate
        self.on_scaler_end(tracker.fate.skipped)  # Paddle's scaler gives its verdict first, and torch's last

    def on_scaler_end(self, overflow: bool) -> None:
        if overflow and self._restart and self._restart[0] is self._tracker.fate:
            site, self._restart = self._restart[1], None
            self._tracker.restarts += 1
            self._report._add("scaler_restarted", "info", site, self._say, once=True)

    def _say(self) -> tuple[str, str]:
        times = self._tracker.restarts
        return "warning" if times > 1 else "info", (
            "A new scaler took over the same weights without the scale that the old one had reached, and "
            f"skipped its first step{f', {times} times over' * (times > 1)}. Make one scaler for the whole "
            "run. To resume a run, save its state_dict() and load that."
        )


@dataclass
class _Schedule:
    steps: int = 0
    peak: float = 0.0
    wasted: int = 0  # steps that changed the rate although the optimizer was skipped
    change: float = 0.0
    first: Site | None = None
    latest: int = -1

    def share(self) -> float:
        return self.change / self.peak if self.change else 0.0


class Schedules(Check):
    """Nearly every script steps its schedule after a skip too. It matters if much of it is lost that way."""

    def __init__(self, tracker: Tracker, report: Report) -> None:
        super().__init__(tracker, report)
        self._schedules: weakref.WeakKeyDictionary[Any, _Schedule] = weakref.WeakKeyDictionary()
        self._worst = _Schedule()

    def on_schedule(self, schedule: Any, old: float, new: float, peak: float) -> None:
        it, fate = self._schedules.setdefault(schedule, _Schedule()), self._tracker.fate
        it.steps, it.latest = it.steps + 1 if it.latest == self._tracker.step - 1 else 1, self._tracker.step
        it.peak = max(it.peak, *(abs(float(each)) for each in (old, new, peak)))
        if fate.skipped and not fate.applied and old != new:
            it.wasted, it.change = it.wasted + 1, it.change + abs(float(new) - float(old))
            it.first = it.first or self._tracker.here("learning_rate", "optimizer")
            if it.steps > 1 and it.wasted > 1:  # one that steps once an epoch loses nothing
                site = it.first._replace(step=self._tracker.step)
                self._worst = max(it, self._worst, key=_Schedule.share)
                finding = self._report._add("schedule_on_skip", "info", site, self._say, once=True)
                if it is self._worst:
                    finding.step, finding.file, finding.line = it.first[3:6]

    def _say(self) -> tuple[str, str]:
        it, share = self._worst, self._worst.share()
        return "warning" if share >= 0.25 else "info", (
            f"The schedule stepped although the optimizer was skipped, {it.wasted} times. With no training, "
            f"the learning rate moved by {it.change:.3g} in all, where its peak is {it.peak:.3g}. Step the "
            "schedule only if the loss scale has not fallen, or begin at a scale that needs no skips."
        )


class ScaledPenalty(Check):
    """Follows the scaled loss, and the gradients taken of it, until something divides by the scale."""

    def __init__(self, tracker: Tracker, report: Report) -> None:
        super().__init__(tracker, report)
        self._loss: Memory | None = None
        self._scaled: set[Memory] = set()
        self.gradients: dict[Memory, Site | None] = {}  # with where they were first used
        self._of_scaled = self.found = False

    def on_scale(self, loss: Tensor, scale: float, dynamic: bool) -> None:
        self._check(loss)
        self._loss = loss._memory if abs(math.log2(scale or 1)) > 4 else None

    def on_backward(self, outputs: Sequence[Tensor], seeded: bool) -> None:
        self._of_scaled = any(each._memory in self._scaled for each in outputs)
        self._loss = None
        self._scaled.clear()
        for each in outputs if self.gradients else ():
            self._check(each)

    def _check(self, loss: Tensor) -> None:
        if site := self.gradients.get(loss._memory):
            scale, self.found = number(self._tracker.scale), True
            message = (
                f"This uses gradients of a scaled loss, which are {scale} times too large, and the result "
                "goes into a loss. Divide them by the loss scale first, as in grad / scaler.get_scale()."
            )
            self._report._add("scaled_gradient_in_loss", "error", site, message, once=True, time=self._since)

    def on_gradients(self, arrived: dict[Any, Tensor]) -> None:
        if self._of_scaled and current_mode().grad_enabled:
            self.gradients |= dict.fromkeys(grad._memory for grad in arrived.values())
            self._since = next(self._report._clock)

    def on_op(self, call: Call) -> None:
        if not (self._loss or self.gradients) or current_mode().node:
            return
        out, memories = call.outputs[0], [x._memory for x in call.inputs if isinstance(x, Tensor)]
        if any(each is self._loss or each in self._scaled for each in memories):
            self._scaled.add(out._memory)
        sites = [self.gradients[each] for each in memories if each in self.gradients]
        if sites and out._node is not None and not self._unscales(call):
            first = None if call.op.moves or call.op.name == "cast" else self._tracker.site(call.op)
            self.gradients[out._memory] = next(filter(None, sites), first)

    def _unscales(self, call: Call) -> bool:
        if call.op.name not in RESCALING:
            return call.op.name == "sign"
        last: Any = call.inputs[-1]
        if call.op.name == "elementwise_div" and getattr(last, "_memory", None) in self.gradients:
            return True  # a ratio of two such values has no scale
        others = [
            x for x in (*call.inputs, *call.attrs.values()) if getattr(x, "_memory", 0) not in self.gradients
        ]
        least = abs(math.log2(self._tracker.scale)) - 4  # it may be mixed with the penalty's weight
        return any(abs(math.log2(each)) >= least for each in numbers_in(others))

    def on_scaler_end(self, overflow: bool) -> None:
        self.gradients.clear()


class StaleCasts(Check):
    """torch's autocast keeps a weight's half copy until the outermost block ends, whatever is written."""

    def on_cached_cast(self, weight: Tensor, copy: Tensor) -> None:
        now = widen(round_to(sample(weight._array, 64), copy._format))
        if not np.array_equal(now, sample(copy._array, 64), equal_nan=True) and all_finite(now):
            message = (
                "This weight has changed inside an autocast block, which goes on using the half copy that "
                "it made before. Open the block around the forward pass alone, or give it "
                "cache_enabled=False."
            )
            site = self._tracker.at(weight, "cast", "forward")
            self._report._add("stale_weight", "error", site, message, once=True)
