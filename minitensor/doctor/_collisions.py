"""Positions and timesteps that rounding makes equal. Nothing overflows, yet the model is misled."""

import math
from collections import Counter
from typing import Any

import numpy as np

from minitensor.core.formats import FORMAT_OF
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call
from minitensor.core.rounding import Array, largest_size, widen
from minitensor.core.tensor import Tensor

from ._history import sample
from ._replay import Recent, culprit, unrounded
from ._report import Check, Finding, Report
from .tracker import Site, Tracker

_PHASE = 0.5  # radians by which an angle may be off
_WHOLE = 2.0**23  # from here up, every float32 is a whole number


def _are_whole(values: Array) -> bool:
    return bool(((values == np.round(values)) & (values < _WHOLE)).all())


def _is_a_schedule(values: Array) -> bool:
    gaps = np.diff(values.ravel())
    return values.size in values.shape and values.size > 4 and bool((gaps > 0).all() or (gaps < 0).all())


class Collisions(Check):
    """Activations collide all the time, and no harm is done. It matters for numbers that count something."""

    def __init__(self, tracker: Tracker, report: Report, recent: Recent) -> None:
        super().__init__(tracker, report)
        self._recent = recent
        self._looks: Counter[tuple[Any, ...]] = Counter()
        self._lone: dict[tuple[Any, ...], tuple[float, float]] = {}  # the last lone number that a line cast
        self._cast: tuple[Finding, int] | None = None  # and the id of its result

    def _is_due(self, site: Site) -> bool:
        self._looks[place := (site.op, site.file, site.line)] += 1
        return self._looks[place] <= 16 or self._looks[place] % 16 == 0

    def on_constant(self, exact: Array, rounded: Array) -> None:
        if 2 / FORMAT_OF[rounded.dtype].eps <= largest_size(rounded) < math.inf:
            self._compare(self._tracker.here("cast"), widen(exact), rounded)

    def on_op(self, call: Call) -> None:
        out, name = call.outputs[0], call.op.name
        if self._cast is not None and name != "cast":
            self._name_the_lowered_op(call, *self._cast)
        if name == "sin" or name == "cos":
            self._check_angles(call)
        elif (name == "elementwise_sub" or name == "scale") and out._node is None:
            self._check_complement(call)
        # Up to 2 / eps, a format has every whole number.
        if out._node is None and (size := self._tracker.largest) and 2 / out._format.eps <= size < math.inf:
            inputs = [x._array for x in call.inputs if isinstance(x, Tensor)]
            counts = name == "cast" or all(_are_whole(sample(each, 16)) for each in inputs)
            if counts and current_mode().node is None and self._is_due(site := self._tracker.site(call.op)):
                self._compare(site, call.exact(), out._array)
            elif name == "elementwise_add" and not self._tracker.depth() and current_mode().node is None:
                self._check_offset(call, inputs)

    def _check_offset(self, call: Call, inputs: list[Array]) -> None:
        """A large shift leaves few digits for what is shifted, as when each class's boxes are moved apart."""
        out = call.outputs[0]
        shifted = [each for each in inputs if each.shape == out._array.shape]
        if len(shifted) != 1 or shifted[0].size < 4 or not self._is_due(site := self._tracker.site(call.op)):
            return
        exact, rounded = sample(call.exact()), sample(out._array)
        at, size = (errors := np.abs(exact - rounded) * (exact > 0)).argmax(), largest_size(shifted[0])
        if errors[at] > size / 64 and len(np.unique(rounded)) < len(np.unique(exact)):
            self._report._add_loss_of_precision(
                site,
                f"A large offset is added to values of at most {size:g}, and distinct sums collide in "
                f"{out._format.name}: {exact[at]:g} becomes {rounded[at]:g}. Cast them to float32 before "
                "adding it.",
            )

    def _compare(self, site: Site, exact: Array, rounded: Array) -> None:
        dtype = FORMAT_OF[rounded.dtype]
        if exact.shape != rounded.shape or dtype.is_float8:  # quantizing is meant to merge values
            return
        if exact.size == 1 and site.op == "cast":  # as a sampler casts one timestep after another
            now = float(exact.item()), float(widen(rounded).item())
            before, self._lone[site[4:6]] = self._lone.get(site[4:6], now), now
            exact, kept, noun = *np.array([before, now]).T, "values"
        elif (whole := _are_whole(sample(exact, 64)) and _are_whole(exact)) or _is_a_schedule(exact):
            kept, noun = widen(rounded).ravel(), "whole numbers" if whole else "values"
        else:
            return
        distinct, first = np.unique(exact, return_index=True)
        kept = kept[first]
        if not (same := np.flatnonzero((kept[1:] == kept[:-1]) & (kept[1:] >= 2 / dtype.eps))).size:
            return
        finding = self._report._add_loss_of_precision(
            site,
            f"{len(distinct)} distinct {noun} collide into {len(np.unique(kept))} in {dtype.name}: "
            f"{distinct[same[0]]:g} and {distinct[same[0] + 1]:g} both become {kept[same[0]]:g}. Keep "
            "positions, timesteps and counts in float32 or as integers.",
        )
        if finding and finding.op == "cast" and finding.step == site.step:
            self._cast = finding, id(rounded)

    def _name_the_lowered_op(self, call: Call, finding: Finding, cast: int) -> None:
        self._cast, site = None, self._tracker.site(call.op)
        takes_it = any(isinstance(x, Tensor) and id(x._array) == cast for x in call.inputs)
        if takes_it and call.op.matrix and (site.file, site.line) == (finding.file, finding.line):
            finding.op = call.op.name
            finding.message += (
                f" Autocast lowers even float32 inputs of {call.op.name}, so it must be off around this line."
            )

    def _check_complement(self, call: Call) -> None:
        """A half has few numbers just under 1, so 1 - x can be nothing, as for a diffusion's first steps."""
        tables = [x._array for x in call.inputs if isinstance(x, Tensor) and self._recent.is_table(x._array)]
        if len(tables) != 1 or tables[0].size not in (*tables[0].shape, 1):
            return
        x, result = widen(tables[0]), widen(call.outputs[0]._array)
        if x.shape != result.shape or not (lost := (x == 1) & (result == 0)).any():
            return
        chain = self._recent.leading_to(tables)
        if step := culprit(chain, lambda exact: (exact[id(tables[0])][lost] != 1).any()):
            true, line = unrounded(chain)[id(tables[0])][lost].min(), self._tracker.here("").line
            if step.site.op == "cast" and true < 1 - 1e-5:
                self._report._add_loss_of_precision(
                    step.site,
                    f"{true:.6g} becomes 1 in {step.arrays[-1].dtype.name} here, so its distance from 1, "
                    f"which line {line} takes, is 0. Keep such a schedule in float32 until after that.",
                )

    def _check_angles(self, call: Call) -> None:
        """A sine keeps only an angle's last digits, which are what a half drops."""
        x: Any = call.inputs[0]
        if current_mode().node or not 100 < largest_size(x._array) < math.inf:
            return
        chain = self._recent.leading_to([x._array])
        if not any(step.rounds() for step in chain) or not self._is_due(self._tracker.site(call.op)):
            return
        key, true = id(x._array), unrounded(chain)[id(x._array)]
        error = np.abs(widen(x._array) - true).max()
        if error > _PHASE and (step := culprit(chain, lambda it: np.abs(it[key] - true).max() < error / 2)):
            exact, rounded = step.exact({}).ravel(), widen(step.arrays[-1]).ravel()
            worst = np.abs(exact - rounded).argmax()
            collide = ", and neighbouring values collide" * (len(np.unique(rounded)) < len(np.unique(exact)))
            self._report._add_loss_of_precision(
                step.site,
                f"{exact[worst]:g} becomes {rounded[worst]:g} in {step.arrays[-1].dtype.name} here, so the "
                f"angle that {call.op.name} takes is off by {error:.2g} radians{collide}. Keep positions, "
                "timesteps and frequencies in float32 until after the sine.",
            )
