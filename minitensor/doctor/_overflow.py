"""Finding the first cause of an inf or a NaN.

A result that is not finite, from inputs that were, is a cause. It is tagged onto the result's memory,
and whatever goes bad through that tensor inherits the tag, so nothing downstream is blamed. A saturating
device shows no inf, so there every descendant inherits it, for the rest of the step. See also `_doubts`.
"""

import functools
import math
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from minitensor._errors import users_line
from minitensor.core.formats import FORMAT_OF, Format, as_format, float16
from minitensor.core.graph import Leaf
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call
from minitensor.core.rounding import Array, all_finite, widen
from minitensor.core.tensor import Memory, Tensor
from minitensor.device import Device, Profile, devices

from . import _messages as say
from ._causes import Cause, Vanished, holds_minimum, is_mask, lost_beside_one, vanished_in, worst
from ._doubts import Doubts
from ._history import History
from ._protocol import ScaledPenalty
from ._range import Ranges
from ._replay import Recent, Step
from ._report import Check, Report
from .tracker import Site, Tracker, is_a_part, memory_of

_SINGULAR = {"sqrt": 0, "log": 0, "acos": 1, "asin": 1, "acosh": 1}  # where there is no finite slope


def _had_finite_inputs(call: Call) -> bool:
    numbers = [x for x in (*call.inputs, *call.attrs.values()) if isinstance(x, float)]
    arrays = [x._array for x in call.inputs if isinstance(x, Tensor)]
    return all(map(all_finite, arrays)) and all(map(math.isfinite, numbers))


def _is_spoilt(owner: Tensor | None, cause: Cause) -> bool:
    if owner is None or owner._grad is None:
        return False
    return bool(widen(owner._grad._array).any()) if cause.saturates else not all_finite(owner._grad._array)


def _before_a_nan(chain: list[Step], step: Step) -> Vanished | None:
    found = vanished_in(chain, lambda exact: all_finite(step.exact(exact)))
    return found or lost_beside_one([step, *chain])


def _before_a_steep_point(chain: list[Step], x: Array, point: float) -> Vanished | None:
    return vanished_in(chain, lambda exact: (np.abs(exact[id(x)]) != point).all())


class Overflows(Check):
    def __init__(
        self,
        tracker: Tracker,
        report: Report,
        history: History,
        ranges: Ranges,
        recent: Recent,
        penalty: ScaledPenalty,
    ) -> None:
        super().__init__(tracker, report)
        self._history, self._ranges, self._recent, self._penalty = history, ranges, recent, penalty
        self._causes: weakref.WeakKeyDictionary[Memory, Cause] = weakref.WeakKeyDictionary()
        self._doubts = Doubts()
        self._latest: tuple[str, weakref.ref[Array], Cause | None] | None = None  # of the last op
        self._corrupted: dict[int, tuple[weakref.ref[Tensor], Cause]] = {}  # by the id of a gradient's owner
        self._stale: dict[int, tuple[weakref.ref[Tensor], Cause, Site]] = {}  # those since added to
        self._searches: dict[str, say.Search] = {}  # by the severity expected
        self._raisers: list[tuple[Cause, Device]] = []  # the first in each pass to raise a flag still up
        self._unseen: Cause | None = None  # a saturated gradient whose flag the script has cleared
        self._formula: list[Call] = []  # the steps of the derivative that is about to be rounded
        self._flagger: Cause | None = None  # the first forward op to raise the flag since it was last clear
        self._skipper: Cause | None = None  # the same, once a scaler has come to read the flag
        self._ruined = False  # an overflow has reached the weights, so later gradients are spoilt anew
        self._unscaled_at = -1  # when a scaler last unscaled, by the clock of causes
        self._overflows_before: dict[Device, int] = {}  # the latest optimizer's step

    def _cause_among(self, values: Iterable[Any]) -> Cause | None:
        found = []
        for x in values if self._causes else ():
            if isinstance(x, Tensor) and (cause := self._causes.get(memory_of(x))):
                still = cause.site.step == self._tracker.step if cause.saturates else not all_finite(x._array)
                found += [cause] if still else []
        return min(found, key=lambda cause: cause.time) if found else None

    # ---- Causes

    def on_op(self, call: Call) -> None:
        out = call.outputs[0]
        if self._doubts.twins and self._is_in_doubt(call):
            self._latest = None
            return
        if not out._format.is_float:
            return
        cause, in_formula = (
            self._cause_among(call.inputs) if self._causes else None,
            current_mode().derivative_of,
        )
        if out._format.is_float8:  # nothing will mask it now, and the cast may turn an inf into a number
            self._confirm(cause)
        # A step of a derivative raises the flag only where the matrix unit has narrowed it.
        if (call.flagged or not (call.op.moves or in_formula)) and not (cause and cause.saturates):
            if out._format.is_narrow and not call.op.outputs[1:]:  # the tracker has looked already
                overflowed = call.flagged or not self._tracker.largest < math.inf
            else:
                overflowed = call.overflowed()
            cause = (cause or self._new_cause(call)) if overflowed else None
        if call.op.name in _SINGULAR and out._node is not None:
            self._look_at_slope(call)
        if cause is not None:
            self._causes.update({memory_of(each): cause for each in call.results})
            self._spoil(current_mode().node, cause)
        self._latest = call.op.name, weakref.ref(out._array), cause
        if in_formula:
            self._formula.append(call)
        elif self._formula:
            self._formula.clear()

    def _is_in_doubt(self, call: Call) -> bool:
        """Whether the result shows a saturated value that may yet be discarded."""
        cause = self._doubts.among(call.inputs)
        if cause is None or not self._doubts.follow(call, cause):
            return False
        spreads = call.op.matrix or call.op.name == "batch_norm" or call.outputs[0]._format.is_float8
        if spreads or current_mode().node or (call.op.name == "set_value" and is_a_part(call.outputs[0])):
            self._end_doubt(call.inputs)
        return not spreads and self._doubts.among(call.results) is not None

    def _end_doubt(self, values: Sequence[Any]) -> None:
        """These are put to use, with whatever saturated values they hold."""
        if cause := self._doubts.among(values):
            cause.site, cause.fate = cause.site._replace(step=self._tracker.step), self._tracker.fate
            self._confirm(cause)
            self._causes.update({memory_of(x): cause for x in values if self._doubts.among([x])})
            self._doubts.drop(cause)

    def _look_at_slope(self, call: Call) -> None:
        """By the backward pass the ops that led here are forgotten, so the node keeps them."""
        x: Any = call.inputs[0]
        if (np.abs(widen(x._array)) == (point := _SINGULAR[call.op.name])).any():
            chain = self._recent.leading_to([x._array])
            explain = functools.partial(_before_a_steep_point, chain, x._array, point)
            vars(call.outputs[0]._node)["explain"] = explain

    def _cause(self, site: Site, value: float, dtype: Format, profile: Profile, saturates: bool) -> Cause:
        return Cause(site, next(self._report._clock), value, dtype, profile, self._tracker.fate, saturates)

    def _new_cause(self, call: Call) -> Cause | None:
        out, site, exact = call.outputs[0], self._tracker.site(call.op), call.exact()
        dtype, arrays = out._format, [x._array for x in call.inputs if isinstance(x, Tensor)]
        inherited = not _had_finite_inputs(call)
        value = worst(exact, dtype)
        if value is None and call.op.matrix and not inherited and all_finite(exact):
            dtype = as_format(
                out._device.profile.matmul_dtype
            )  # it is the chip's matrix unit that overflowed
            value = next(filter(None, (worst(widen(each), dtype) for each in (*arrays, exact))), None)
        if value is None and not inherited and not call.op.matrix:
            value = worst(call.exact(np.float64), dtype)
        if value is not None and site.layer is not None:
            self._history.count(site, np.array([value]))
        profile = out._device.profile
        cause = self._cause(site, 0.0, dtype, profile, profile.saturates)
        cause.matrix, cause.trains = call.op.matrix, site.phase != "forward" or current_mode().grad_enabled
        cause.value = value or float(next(iter(exact[~np.isfinite(exact)]), np.nan))
        cause.inherited, cause.injected = inherited and value is None, value is None and all_finite(exact)
        if site.phase == "backward":  # the rounding only passes on what a step of the formula made, or met
            first = next((step for step in self._formula if step.overflowed()), None)
            cause.inherited &= first is None or not _had_finite_inputs(first)
            cause.explain = getattr(current_mode().node, "explain", None)
        else:
            cause.of_gradient = self._tracker.scaling and any(map(self._is_scaled_gradient, call.inputs))
            cause.masks = sum(map(is_mask, arrays)) if cause.value < 0 else 0
            if value is None and not (inherited or cause.injected):
                chain = self._recent.leading_to(arrays)
                cause.explain = functools.partial(_before_a_nan, chain, self._recent.step_of(call))
            if cause.saturates:
                self._flagger = self._flagger or cause
            if weights := self._bad_weights(call):
                self._causes.update({memory_of(weight): cause for weight in weights})
            elif cause.inherited and not cause.injected and not np.isnan(exact).any():
                return None  # an inf that the user put there, such as a mask
        # The rest may do no harm: a NaN can be masked out, and so can a mask that slips from the minimum.
        slipped = cause.value < 0 and any(holds_minimum(each, dtype) for each in arrays)
        certain = (
            value is not None and not slipped if site.phase == "forward" else site.op == "grad_accumulation"
        )
        if call.flagged and cause.saturates:
            self._note_erasures()
            if all(each.site.phase != site.phase for each, _ in self._raisers):
                self._raisers.append((cause, out._device))
        if cause.saturates and site.phase == "forward":
            if slipped:
                return None  # it is the minimum again, and must not hide a later overflow
            if not (certain or cause.inherited or cause.injected or call.op.matrix):
                self._doubts.follow(call, cause)
                return None
        if certain or (cause.saturates and not slipped):
            self._confirm(cause)
        return cause

    def _is_scaled_gradient(self, x: Any) -> bool:
        return self._tracker.is_gradient(x) or getattr(x, "_memory", None) in self._penalty.gradients

    def _bad_weights(self, call: Call) -> list[Tensor]:
        trained = [x for x in call.inputs if isinstance(x, Tensor) and isinstance(x._node, Leaf)]
        return [x for x in trained if not all_finite(x._array) and self._tracker.owner(x)]

    def on_constant(self, exact: Array, rounded: Array) -> None:
        if not all_finite(rounded) and (value := worst(widen(exact), dtype := FORMAT_OF[rounded.dtype])):
            site = self._tracker.here("cast")
            self._confirm(self._cause(site, value, dtype, self._tracker.profile, False))

    def on_write(self, tensor: Tensor, values: Array | None) -> None:
        if values is not None and self._doubts.twins:
            self._doubts.copy(values, tensor._array)
            self._end_doubt([tensor] if is_a_part(tensor) else [])
        if values is None or self._latest is None:
            return
        op, result, cause = self._latest
        statistics = op == "batch_norm" and values is not result()
        if (
            statistics
            and (not all_finite(values) or (cause and cause.saturates))
            and memory_of(tensor) not in self._causes
        ):
            self._confirm(cause)
            site = self._tracker.here(op)
            self._report._add("poisoned_buffer", "error", site, say.poisoned(values), once=True)
            cause = cause or Cause(site, -1, math.nan, tensor._format, tensor._device.profile)
        elif statistics:
            return
        if cause is not None and (statistics or values is result()):
            self._causes[memory_of(tensor)] = cause
        elif (self._tracker.scaling or current_mode().node) and not all_finite(values):
            # A spoilt gradient, copied into a buffer or averaged. Its cause is reported where it arose.
            site = self._tracker.here("grad_accumulation", "backward")
            self._causes[memory_of(tensor)] = Cause(
                site, -1, math.nan, tensor._format, tensor._device.profile
            )
        elif self._causes and not is_a_part(tensor):
            self._causes.pop(memory_of(tensor), None)

    def on_step(self, optimizer: Any) -> None:
        self._overflows_before = {device: device.overflows for device in devices.values()}
        self._note_erasures()
        self._raisers.clear()

    def _note_erasures(self, by_scaler: bool = False) -> None:
        """A flag that is lowered in the step that raised it, before the optimizer's turn, may go unseen."""
        self._raisers = [pair for pair in self._raisers if pair[0].fate is self._tracker.fate]
        for cause, device in self._raisers:
            if not device.overflowed and cause.erased is None:
                cause.erased = device.cleared_at
                cause.erased_by_scaler = by_scaler and device.cleared_at == users_line()
                if cause.site.phase == "backward" and not cause.erased_by_scaler:
                    self._unseen = cause

    def on_update(self, optimizer: Any, parameter: Tensor) -> None:
        if self._unseen is not None:
            unseen, self._unseen = self._unseen, None
            if unseen.fate is self._tracker.fate and not unseen.fate.skipped and unseen.erased:
                site = Site("clear_float_status", None, "backward", unseen.site.step, *unseen.erased)
                self._report._add("cleared_flag", "error", site, say.cleared(unseen), time=unseen.time - 1)
        if self._doubts.twins:
            self._end_doubt([parameter._grad])
        if (cause := self._causes and self._cause_among([parameter._grad])) and not cause.saturates:
            self._causes[memory_of(parameter)] = cause
            self._check_forced(optimizer, parameter, cause)
        elif not cause and self._left_its_range(parameter) and not self._cause_among([parameter]):
            site = self._tracker.at_update(optimizer, parameter)
            profile = parameter._device.profile
            cause = self._cause(site, math.nan, parameter._format, profile, profile.saturates)
            self._causes[memory_of(parameter)] = cause
            self._confirm(cause)
        # APEX checks only the new part of a gradient, and steps on the sum.
        if self._corrupted and self._tracker.dynamic:
            self._check_stale(parameter)
        if self._stale:
            self._report_stale([parameter._grad])

    def _check_forced(self, optimizer: Any, parameter: Tensor, cause: Cause) -> None:
        tracker = self._tracker
        tracker.fate.forced = tracker.scaling
        if cause.fate is tracker.fate:
            self._ruined = True
            if tracker.scaling and tracker.dynamic and cause.time < self._unscaled_at:
                site = tracker.at_update(optimizer, parameter)
                self._report._add("unskipped_step", "error", site, say.UNSKIPPED, by_line=True)

    def on_averted(self, op: str, parameter: Tensor | None, message: str) -> None:
        self._report._add(
            "upstream_nan", "error", self._tracker.at(parameter, op, "optimizer"), message, once=True
        )

    def _left_its_range(self, weight: Tensor) -> bool:
        """Whether the update that it has just had overflowed."""
        device = weight._device
        if device.checks_results and device.overflows == self._overflows_before.get(device):
            return False
        if device.profile.saturates:
            return bool((np.abs(widen(weight._array)) == weight._format.max).any())
        return not all_finite(weight._array)

    # ---- Where a cause is seen to matter

    def on_scale(self, loss: Tensor, scale: float, dynamic: bool) -> None:
        self._note_erasures(by_scaler=True)
        self._flagger = self._flagger if loss._device.overflowed else None
        self._confirm_among([loss])

    def on_unscale(self, grads: Sequence[Tensor], scale: float) -> None:
        self._skipper, self._unscaled_at = self._skipper or self._flagger, next(self._report._clock)
        if self._stale:
            self._report_stale(grads)

    def on_backward(self, outputs: Sequence[Tensor], seeded: bool) -> None:
        self._note_erasures()
        self._confirm_among(outputs)

    def _confirm_among(self, tensors: Sequence[Tensor]) -> None:
        self._end_doubt(tensors)
        if (cause := self._cause_among(tensors)) and not cause.saturates:
            self._confirm(cause)

    def on_read(self, tensor: Tensor) -> None:
        """An inf may be meant, as the logarithm of a mask is, unless rounding brought it about."""
        if doubt := self._doubts.among([tensor]):
            doubt.only_read = True
            self._end_doubt([tensor])
        cause = self._cause_among([tensor])
        if cause and (np.isnan(widen(tensor._array)).any() or (not cause.saturates and cause.explained())):
            self._confirm(cause)

    def on_exit(self, layer: Any, result: Any) -> None:
        if isinstance(result, Tensor) and not self._tracker.depth():
            self.on_read(result)

    def on_gradients(self, arrived: dict[Any, Tensor]) -> None:
        if (self._corrupted or self._stale) and not self._tracker.dialect.checks_each_backward:
            for node in arrived:
                if isinstance(node, Leaf) and (owner := node.tensor()) is not None:
                    self._check_stale(owner)
        for node, grad in arrived.items() if self._causes else ():
            self._confirm_among([grad])
            self._spoil(node, self._cause_among([grad]))
        self._tracker.reached(arrived)

    def _spoil(self, node: Any, cause: Cause | None) -> None:
        if cause is None or self._ruined or not isinstance(node, Leaf) or (owner := node.tensor()) is None:
            return
        # A saturated gradient is known only by not being zero, and APEX's is checked after the next is added.
        if not cause.saturates or (
            cause.site.phase == "backward" and not self._tracker.dialect.checks_each_backward
        ):
            self._corrupted[id(owner)] = weakref.ref(owner), cause

    def _check_stale(self, owner: Tensor) -> None:
        """A gradient that an earlier step spoilt must have been cleared before it is added to."""
        known, cause = self._corrupted.get(id(owner), (None, None))
        if known is not None and cause is not None and cause.site.step != self._tracker.step:
            del self._corrupted[id(owner)]
            site = self._tracker.at(owner, "grad_accumulation", "backward")
            self._stale.setdefault(id(owner), (known, cause, site))
        if (entry := self._stale.get(id(owner))) and not _is_spoilt(entry[0](), entry[1]):
            del self._stale[id(owner)]

    def _report_stale(self, grads: Sequence[Tensor | None]) -> None:
        """It matters only once it is used: a GAN adds to its critic's old gradients, and then drops them."""
        used = {grad._memory for grad in grads if grad is not None}
        for key, (known, cause, site) in list(self._stale.items()):
            if _is_spoilt(owner := known(), cause) and owner._grad._memory in used:  # type: ignore[union-attr]
                del self._stale[key]
                message = say.stale(cause, self._tracker.dialect)
                self._report._add("stale_gradient", "error", site, message, once=True, time=cause.time + 1)

    # ---- Findings

    def _confirm(self, cause: Cause | None) -> None:
        if cause is None or cause.time < 0 or (cause.confirmed and cause.site.step < self._tracker.step):
            return
        cause.confirmed = True
        site, tracker, add = cause.site, self._tracker, functools.partial(self._report._add, time=cause.time)
        tracker.fate.overflowed = True
        if vanished := cause.explained():
            where = vanished.site._replace(step=site.step)
            add(
                "vanished_value",
                "error",
                where,
                lambda: ("error", say.vanished(cause, tracker)),
                by_line=True,
            )
        elif site.phase != "backward":
            kind, once = (
                "hidden_saturation" if cause.saturates else "forward_overflow",
                site.phase == "optimizer",
            )
            words = functools.partial(say.update if once else say.forward, cause, tracker)
            # The first micro-batch may have reported it, as unseen by the scaler.
            add(kind, "error", site, lambda: ("error", words()), once=once, reword=cause.skips)
        elif not (math.isfinite(cause.value) or cause.injected) and tracker.scale < 2.0**64:
            add("unscalable_gradient", "error", site, say.unscalable(cause, tracker))
        elif not self._penalty.found:  # which is the cause, and needs another cure
            if math.isfinite(cause.value) and not cause.injected and cause.dtype is float16:
                self._ranges.note_large(abs(cause.value), site)
            new = say.Search(cause, tracker, self._ranges)
            search = self._searches.setdefault(new.expected, new)
            search.add(cause)
            add("scale_search", new.expected, site, search.words, once=True)

    def on_scaler_end(self, overflow: bool) -> None:
        flagger, self._flagger, self._skipper = self._skipper, None, None
        if flagger is not None and overflow:
            flagger.skips = True
            self._confirm(flagger)
