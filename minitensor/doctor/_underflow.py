"""What is lost for being too small: gradients flushed to zero, and updates that move no weight."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor.core.formats import FORMAT_OF, float16
from minitensor.core.graph import Leaf
from minitensor.core.rounding import Array, ignore_float_errors, round_to, widen
from minitensor.core.tensor import Tensor

from ._history import sample
from ._messages import number, or_bfloat16
from ._range import FLUSHED, Ranges
from ._report import Check, Report, Words
from .tracker import Site, Tracker

_REST = 16  # steps between looks at a place that was found healthy


class _Sampler(Check):
    def __init__(self, tracker: Tracker, report: Report) -> None:
        super().__init__(tracker, report)
        self._looked: dict[Any, int] = {}

    def _is_due(self, place: Any, rest: int = _REST) -> bool:
        step = self._tracker.step
        if step - self._looked.get(place, -rest) not in range(1, rest):
            self._looked[place] = step
            return True
        return False


class Underflows(_Sampler):
    def __init__(self, tracker: Tracker, report: Report, ranges: Ranges) -> None:
        super().__init__(tracker, report)
        self._ranges = ranges
        self._peaks: dict[int, float] = {}  # the largest typical gradient so far, of each optimizer

    def on_gradients(self, arrived: dict[Any, Tensor]) -> None:
        flush, self._ranges.flush = self._ranges.flush, None
        if flush is not None:
            now = f"at loss scale {number(flush.scale)}" if self._tracker.scaling else "with no loss scaling"
            what = (
                f"{flush.share:.0%} of this gradient was flushed to zero {now}: a typical lost value is "
                f"{flush.typical:.3g}, and float16 begins at 6e-08."
            )
            owners = (node.tensor() for node in arrived if isinstance(node, Leaf))
            narrow = any(x is not None and (x._grad_format or x._format) is float16 for x in owners)
            self._add(flush.site, lambda: ("warning", f"{what} {self._advice(narrow)}"))

    def _advice(self, narrow: bool) -> str:
        ranges, dialect = self._ranges, self._tracker.dialect
        if ranges.fitting():
            again = f" Unscaling in float16 may flush the weights' gradients again. {dialect.unscale_wide}."
            again *= narrow and not dialect.checks_each_backward  # APEX unscales into its master weights
            return f"{dialect.scale_at.format(number(ranges.best()))} would keep them.{again}"
        return (
            f"No one scale fits: these need {number(ranges.low())}, and other gradients overflow above "
            f"{number(ranges.high())}. Keep this layer in float32, or give its part of the loss more "
            f"weight{or_bfloat16(dialect, self._tracker.profile)}."
        )

    def on_unscale(self, grads: Sequence[Tensor], scale: float) -> None:
        halves = [grad._array for grad in grads if grad._format is float16]
        if not halves or not self._is_due(len(grads), 1 if self._tracker.step < _REST else _REST):
            return
        sizes = np.abs(np.concatenate([sample(each) for each in halves])) / np.float64(scale)
        sizes = sizes[sizes != 0]
        if not sizes.size or not np.isfinite(sizes).all():
            return
        typical = float(np.median(sizes))
        peak = self._peaks[len(grads)] = max(typical, self._peaks.get(len(grads), 0))
        # Once a task is learnt, its gradients vanish, and that does no harm.
        if (share := np.mean(sizes <= FLUSHED)) >= 0.5 and typical > peak * 2.0**-10:
            self._add(
                self._tracker.here("check_finite_and_unscale", "optimizer"),
                f"The loss scale of {number(scale)} kept the gradients, but unscaling them in float16 "
                f"flushes {share:.0%} to zero: a typical one is {typical:.3g}. "
                f"{self._tracker.dialect.unscale_wide}.",
            )

    def _add(self, site: Site, message: Words) -> None:
        self._report._add("gradient_underflow", "warning", site, message, once=True)


class LostUpdates(_Sampler):
    """Runs the rule on a sample of a half weight, in float32, to see what rounding will undo."""

    _lost: tuple[Array, str] | None = None  # the weights, or their buffer, and the message

    @ignore_float_errors
    def on_rule(self, rule: Any, weights: Any) -> None:
        dtype, step = FORMAT_OF[weights.weight.dtype], self._tracker.step
        if not dtype.is_narrow or (step >= _REST and step % _REST):
            return
        state = [0.0 if each is None else sample(each) for each in (*weights.state, None, None, None)[:3]]
        before = sample(weights.weight).astype(np.float64)
        grad = sample(weights.grad) + weights.l1 * np.sign(before) + weights.l2 * before
        after = rule.update(before, grad, *state)[0]
        wanted = np.abs(after - before)
        lost = (wanted > 0) & (widen(round_to(after, dtype)) == before)
        if lost.any() and wanted[lost].sum() >= wanted.sum() / 2 and self._lost is None:
            self._lost = (
                weights.weight,
                (
                    f"{lost.sum() / np.count_nonzero(wanted):.0%} of the updates to this {dtype.name} "
                    f"weight round to no change: a typical one is {np.median(wanted[lost]):.3g}, on a "
                    f"weight of {np.median(np.abs(before[lost])):.3g}. {self._tracker.dialect.keep_masters}."
                ),
            )

    def on_update(self, optimizer: Any, parameter: Tensor) -> None:
        if self._lost is not None and np.may_share_memory(self._lost[0], parameter._array):
            site = self._tracker.at_update(optimizer, parameter)
            self._report._add("lost_update", "warning", site, self._lost[1], once=True)
            self._lost = None
