"""What is lost for being too small: gradients flushed to zero, and updates that move no weight."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor.core.formats import FORMAT_OF, float16, float32
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call, Observer
from minitensor.core.rounding import Array, ignore_float_errors, round_to, widen
from minitensor.core.tensor import Tensor

from ._history import sample
from ._messages import number
from ._report import Report
from .tracker import Site, Tracker

_FLUSHED = 2.0**-25  # float16 rounds anything up to this size to zero
_NORMAL = 2.0**-14  # and from here up it has all its 11 bits
_HARMFUL = 0.25
_REST = 16  # steps between looks at a place that was found healthy


class _Sampler(Observer):
    def __init__(self, tracker: Tracker, report: Report) -> None:
        self._tracker, self._report = tracker, report
        self._looked: dict[Any, int] = {}

    def _is_due(self, place: Any, rest: int = _REST) -> bool:
        step = self._tracker.step
        if step - self._looked.get(place, -rest) not in range(1, rest):
            self._looked[place] = step
            return True
        return False


class Underflows(_Sampler):
    """Some gradients always vanish, such as a confident sample's. It is harmful if there is room to scale."""

    def __init__(self, tracker: Tracker, report: Report) -> None:
        super().__init__(tracker, report)
        self._found = -_REST

    def on_op(self, call: Call) -> None:
        out = call.outputs[0]
        narrowed = call.op.matrix and out._format is float32 and out._device.profile.matmul_dtype == "float16"
        if (
            not (out._format is float16 or narrowed)
            or call.op.moves
            or self._tracker.step < self._found + _REST
        ):
            return
        if current_mode().node is None or not out._array.size:
            return
        bits = round_to(out._array, float16).view(np.uint16) & 0x7FFF  # they order as the sizes do
        largest = float(bits.max().view(np.float16))
        if (
            not largest < (2.0**-10 if self._tracker.scaling else 1)
            or np.count_nonzero(bits) > 0.75 * bits.size
        ):
            return
        site = self._tracker.site(call.op)
        if largest < _NORMAL or self._is_due(site._replace(step=0)):
            sizes = np.abs(sample(call.exact()))
            sizes = sizes[sizes > 0]
            if sizes.size and (share := np.mean(sizes <= _FLUSHED)) >= _HARMFUL:
                self._flushed(site, sizes, share)

    def _flushed(self, site: Site, sizes: Array, share: float) -> None:
        lost = sizes[sizes <= _FLUSHED].astype(np.float64)
        typical, scale = float(np.median(lost)), self._tracker.scale
        needed = max(_NORMAL / typical, 2 * _FLUSHED / float(np.quantile(lost, 0.01)))
        better = 2.0 ** math.floor(math.log2(scale * min(2 * needed, 32768 / float(sizes.max()))))
        now = f"at loss scale {number(scale)}" if self._tracker.scaling else "with no loss scaling"
        self._add(
            site,
            f"{share:.0%} of this gradient was flushed to zero {now}: a typical lost value is "
            f"{typical:.3g}, and float16 begins at 6e-08. "
            f"{self._tracker.dialect.scale_at.format(number(better))} would keep them.",
        )

    def on_unscale(self, grads: Sequence[Tensor], scale: float) -> None:
        halves = [grad._array for grad in grads if grad._format is float16]
        if not halves or not self._is_due(len(grads), 1 if self._tracker.step < _REST else _REST):
            return
        sizes = np.abs(np.concatenate([sample(each) for each in halves])) / np.float64(scale)
        sizes = sizes[sizes != 0]
        if sizes.size and np.isfinite(sizes).all() and (share := np.mean(sizes <= _FLUSHED)) >= 2 * _HARMFUL:
            self._add(
                self._tracker.here("check_finite_and_unscale", "optimizer"),
                f"The loss scale of {number(scale)} kept the gradients, but unscaling them in float16 "
                f"flushes {share:.0%} to zero: a typical one is {np.median(sizes):.3g}. "
                f"{self._tracker.dialect.unscale_wide}.",
            )

    def _add(self, site: Site, message: str) -> None:
        self._found = site.step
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
