"""The float32 shadow: each forward op is run again on what its inputs would have been without halves."""

import weakref
from typing import Any

import numpy as np

from minitensor.core.formats import FORMAT_OF
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call
from minitensor.core.rounding import Array, all_finite, ignore_float_errors, widen
from minitensor.core.tensor import Tensor

from ._messages import narrow_matrices
from ._replay import Recent, culprit
from ._report import Check, Report
from .coverage import short_float_of
from .tracker import Site, Tracker

_PARTED = 0.1  # the error's norm over the result's; rounding alone stays near 0.01 even in bfloat16
_SUMS = ("reduce_sum", "reduce_mean", "mean")


class Shadow(Check):
    def __init__(self, tracker: Tracker, report: Report, recent: Recent) -> None:
        super().__init__(tracker, report)
        self._recent = recent
        self._short: str | None = None  # TF32 or HF32, once a product has run in it
        self._shadows: dict[int, tuple[weakref.ref[Array], int, Array]] = {}  # by the id of the real array

    def _keep(self, array: Array, version: int, shadow: Array) -> None:
        key = id(array)
        self._shadows[key] = weakref.ref(array, lambda _: self._shadows.pop(key, None)), version, shadow

    def _of(self, x: Any) -> Array | None:
        entry = self._shadows.get(id(x._array)) if isinstance(x, Tensor) else None
        return entry[2] if entry and entry[1] == x._memory.version else None

    def on_constant(self, exact: Array, rounded: Array) -> None:
        if all_finite(rounded) and not FORMAT_OF[rounded.dtype].is_float8:
            self._keep(rounded, 0, widen(exact).astype(np.float32))

    def on_op(self, call: Call) -> None:
        out, shadows = call.outputs[0], [self._of(x) for x in call.inputs]
        short = short_float_of(call)
        rounds = (out._format.is_narrow and not call.op.moves) or short
        self._short = short or self._short
        # Quantizing to float8 is meant, so the shadow starts afresh after it.
        exact_already = (all(each is None for each in shadows) and not rounds) or out._format.is_float8
        if exact_already or not out._format.is_float or current_mode().node or call.op.name == "set_value":
            return
        real = [widen(x._array) if isinstance(x, Tensor) else x for x in call.inputs]
        results = call.rerun([x if each is None else each for x, each in zip(real, shadows, strict=True)])
        for out, shadow in zip(call.results, results, strict=True):
            self._follow(call, out, shadow)

    def _follow(self, call: Call, out: Tensor, shadow: Array) -> None:
        if shadow.shape != out._array.shape or call.flagged:
            return
        site = self._tracker.site(call.op)
        # A few sums that nearly cancel have a large relative error in any healthy model.
        few_sums = shadow.size < 16 and (call.op.matrix or call.op.name in _SUMS)
        if call.op.moves or not self._parts(call, None if few_sums else site, shadow, out):
            self._keep(out._array, out._memory.version, shadow.astype(np.float32, copy=False))

    def _where_lost(self, call: Call, out: Tensor, finite: Array, shadow: Array) -> Site | None:
        """A difference only shows the digits that an earlier op dropped."""
        if out is not call.outputs[0]:
            return None
        step, off = self._recent.step_of(call), np.linalg.norm(widen(out._array)[finite] - shadow)
        chain = [step, *self._recent.leading_to(step.arrays[:-1])]
        found = culprit(chain, lambda exact: np.linalg.norm(exact[id(out._array)][finite] - shadow) < off / 4)
        return found.site if found else None

    @ignore_float_errors
    def _parts(self, call: Call, site: Site | None, shadow: Array, out: Tensor) -> bool:
        """Whether the result has left its shadow. If so the shadow starts afresh, and spares what follows."""
        values = widen(out._array).astype(np.float64)
        finite = np.isfinite(values) & np.isfinite(shadow)
        values, shadow = values[finite], shadow[finite].astype(np.float64)
        error = np.sqrt(np.square(values - shadow).sum() / np.square(shadow).sum())
        if error > _PARTED and site is not None:
            worst = np.abs(values - shadow).argmax()
            lost, keep = self._where_lost(call, out, finite, shadow), "Keep the op, and what feeds it,"
            if lost and lost.file == site.file and lost.line != site.line:
                keep = f"The {lost.op} at line {lost.line} lost the digits. Compute from there to here"
            how_far = f"{error:.0%}" if error < 100 else "far"
            self._report._add_loss_of_precision(
                site,
                f"This result is {how_far} away from float32's, with no inf anywhere: it has "
                f"{values[worst]:g} where the true value is {shadow[worst]:g}. {keep} in "
                f"float32{f', with {self._short.upper()} off' if self._short else ''}."
                f"{narrow_matrices(out._device.profile)}",
            )
        return bool(error > (_PARTED if site is not None else _PARTED / 4))
