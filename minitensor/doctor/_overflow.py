"""Finding the first cause of an inf or a NaN.

A result that is not finite, from inputs that were, is a cause. It is tagged onto the result's memory,
and whatever goes bad through that tensor inherits the tag, so nothing downstream is blamed. A saturating
device shows no inf, so there every descendant inherits it, for the rest of the step.
"""

import math
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minitensor.core.formats import FORMAT_OF, Format, as_format
from minitensor.core.graph import Leaf
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call, Observer
from minitensor.core.rounding import Array, all_finite, round_to, widen
from minitensor.core.tensor import Memory, Tensor
from minitensor.device import Device, Profile, devices

from . import _messages as say
from ._history import History
from ._report import Finding, Report
from .tracker import Site, Tracker


@dataclass
class Cause:
    site: Site
    time: int
    value: float  # the true one; not finite if no float could hold it
    dtype: Format
    profile: Profile
    saturates: bool = False
    matrix: bool = False
    inherited: bool = False  # an input was not finite already, for no reason that we saw
    injected: bool = False
    of_gradient: bool = False  # the user computed it from a `.grad`, between backward and the update
    skips: bool = False  # it raised the flag after the scaler had cleared it, and so cost the step


def _worst(exact: Array, dtype: Format) -> float | None:
    """The largest finite value that `dtype` cannot hold."""
    lost = exact[np.isfinite(exact) & ~np.isfinite(widen(round_to(exact, dtype)))]
    return float(lost[np.abs(lost).argmax()]) if lost.size else None


def _holds_minimum(array: Array, dtype: Format) -> bool:
    """Whether it holds `finfo.min` of its own dtype or of `dtype`, as a mask does on purpose."""
    own = FORMAT_OF[array.dtype]
    return own.is_float and any((widen(array) == each.min).any() for each in (own, dtype))


def _had_finite_inputs(call: Call) -> bool:
    numbers = [x for x in (*call.inputs, *call.attrs.values()) if isinstance(x, float)]
    arrays = [x._array for x in call.inputs if isinstance(x, Tensor)]
    return all(map(all_finite, arrays)) and all(map(math.isfinite, numbers))


class Overflows(Observer):
    def __init__(self, tracker: Tracker, report: Report, history: History) -> None:
        self._tracker, self._report, self._history = tracker, report, history
        self._causes: weakref.WeakKeyDictionary[Memory, Cause] = weakref.WeakKeyDictionary()
        self._latest: tuple[str, weakref.ref[Array], Cause | None] | None = None  # of the last op
        self._corrupted: dict[int, tuple[weakref.ref[Tensor], Cause]] = {}  # by the id of a gradient's owner
        self._search: tuple[Finding, Cause, float] | None = None
        self._formula: list[Call] = []  # the steps of the derivative that is about to be rounded
        self._flagger: Cause | None = None  # the first forward op to raise the flag since it was last clear
        self._skipper: Cause | None = None  # the same, once a scaler has come to read the flag
        self._overflows_before: dict[Device, int] = {}  # the latest optimizer's step

    def _cause_among(self, values: Iterable[Any]) -> Cause | None:
        found = []
        for x in values if self._causes else ():
            if isinstance(x, Tensor) and (cause := self._causes.get(x._memory)):
                still = cause.site.step == self._tracker.step if cause.saturates else not all_finite(x._array)
                found += [cause] if still else []
        return min(found, key=lambda cause: cause.time) if found else None

    # ---- Causes

    def on_op(self, call: Call) -> None:
        out = call.outputs[0]
        if not out._format.is_float:
            return
        cause, unrounded = self._cause_among(call.inputs), call.op.moves or current_mode().derivative_of
        # A step of a derivative raises the flag only where the matrix unit has narrowed it.
        if (call.flagged or not unrounded) and not (cause and cause.saturates):
            cause = (cause or self._new_cause(call)) if call.overflowed() else None
        if cause is not None:
            self._causes.update({each._memory: cause for each in call.results})
            self._spoil(current_mode().node, cause)
        self._latest = call.op.name, weakref.ref(out._array), cause
        if current_mode().derivative_of:
            self._formula.append(call)
        elif self._formula:
            self._formula.clear()

    def _new_cause(self, call: Call) -> Cause | None:
        out, site, exact = call.outputs[0], self._tracker.site(call.op), call.exact()
        dtype, arrays = out._format, [x._array for x in call.inputs if isinstance(x, Tensor)]
        inherited = not _had_finite_inputs(call)
        value = _worst(exact, dtype)
        if value is None and call.op.matrix and not inherited and all_finite(exact):
            dtype = as_format(
                out._device.profile.matmul_dtype
            )  # it is the chip's matrix unit that overflowed
            value = next(filter(None, (_worst(widen(each), dtype) for each in (*arrays, exact))), None)
        if value is None and not inherited and not call.op.matrix:
            value = _worst(call.exact(np.float64), dtype)
        if value is not None and site.layer is not None:
            self._history.count(site, np.array([value]))
        profile = out._device.profile
        cause = Cause(site, next(self._report._clock), 0.0, dtype, profile, profile.saturates, call.op.matrix)
        cause.value = value or float(next(iter(exact[~np.isfinite(exact)]), np.nan))
        cause.inherited, cause.injected = inherited and value is None, value is None and all_finite(exact)
        if site.phase == "backward":  # the rounding only passes on what a step of the formula made, or met
            first = next((step for step in self._formula if step.overflowed()), None)
            cause.inherited &= first is None or not _had_finite_inputs(first)
        else:
            cause.of_gradient = self._tracker.scaling and any(map(self._tracker.is_gradient, call.inputs))
            if cause.saturates:
                self._flagger = self._flagger or cause
            if weights := self._bad_weights(call):
                self._causes.update({weight._memory: cause for weight in weights})
            elif cause.inherited and not cause.injected and not np.isnan(exact).any():
                return None  # an inf that the user put there, such as a mask
        # The rest may do no harm: a NaN can be masked out, and so can a mask that slips from the minimum.
        slipped = cause.value < 0 and any(_holds_minimum(each, dtype) for each in arrays)
        certain = (
            value is not None and not slipped if site.phase == "forward" else site.op == "grad_accumulation"
        )
        if certain or (cause.saturates and not slipped):
            self._confirm(cause)
        return cause

    def _bad_weights(self, call: Call) -> list[Tensor]:
        trained = [x for x in call.inputs if isinstance(x, Tensor) and isinstance(x._node, Leaf)]
        return [x for x in trained if not all_finite(x._array) and self._tracker.owner(x)]

    def on_constant(self, exact: Array, rounded: Array) -> None:
        if not all_finite(rounded) and (value := _worst(widen(exact), dtype := FORMAT_OF[rounded.dtype])):
            site = self._tracker.here("cast")
            self._confirm(Cause(site, next(self._report._clock), value, dtype, self._tracker.profile))

    def on_write(self, tensor: Tensor, values: Array | None) -> None:
        if values is None or self._latest is None:
            return
        op, result, cause = self._latest
        statistics = op == "batch_norm" and values is not result()
        if (
            statistics
            and (not all_finite(values) or (cause and cause.saturates))
            and tensor._memory not in self._causes
        ):
            self._confirm(cause)
            site = self._tracker.here(op)
            self._report._add("poisoned_buffer", "error", site, say.poisoned(values), once=True)
            cause = cause or Cause(site, -1, math.nan, tensor._format, tensor._device.profile)
        elif statistics:
            return
        if cause is not None and (statistics or values is result()):
            self._causes[tensor._memory] = cause
        elif (self._tracker.scaling or current_mode().node) and not all_finite(values):
            # A spoilt gradient, copied into a buffer or averaged. Its cause is reported where it arose.
            site = self._tracker.here("grad_accumulation", "backward")
            self._causes[tensor._memory] = Cause(site, -1, math.nan, tensor._format, tensor._device.profile)
        elif self._causes and getattr(tensor._array.base, "size", 0) <= tensor._array.size:  # not just a part
            self._causes.pop(tensor._memory, None)

    def on_step(self, optimizer: Any) -> None:
        self._overflows_before = {device: device.overflows for device in devices.values()}

    def on_update(self, optimizer: Any, parameter: Tensor) -> None:
        if (cause := self._cause_among([parameter._grad])) and not cause.saturates:
            self._causes[parameter._memory] = cause
        elif cause is None and self._left_its_range(parameter) and not self._cause_among([parameter]):
            site = self._tracker.at_update(optimizer, parameter)
            profile, time = parameter._device.profile, next(self._report._clock)
            cause = Cause(site, time, math.nan, parameter._format, profile, profile.saturates)
            self._causes[parameter._memory] = cause
            self._confirm(cause)
        if self._tracker.dynamic:  # APEX checks only the new part of a gradient, and steps on the sum
            self._check_stale(parameter)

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
        self._flagger = self._flagger if loss._device.overflowed else None
        self.on_backward([loss])

    def on_unscale(self, grads: Sequence[Tensor], scale: float) -> None:
        self._skipper = self._skipper or self._flagger

    def on_backward(self, outputs: Sequence[Tensor]) -> None:
        if (cause := self._cause_among(outputs)) and not cause.saturates:
            self._confirm(cause)

    def on_read(self, tensor: Tensor) -> None:
        if (cause := self._cause_among([tensor])) and np.isnan(widen(tensor._array)).any():
            self._confirm(cause)

    def on_exit(self, layer: Any, result: Any) -> None:
        if isinstance(result, Tensor) and not self._tracker.depth():
            self.on_read(result)

    def on_gradients(self, arrived: dict[Any, Tensor]) -> None:
        if self._corrupted and not self._tracker.dialect.checks_each_backward:
            for node in arrived:
                if isinstance(node, Leaf) and (owner := node.tensor()) is not None:
                    self._check_stale(owner)
        for node, grad in arrived.items() if self._causes else ():
            self.on_backward([grad])
            self._spoil(node, self._cause_among([grad]))

    def _spoil(self, node: Any, cause: Cause | None) -> None:
        if cause is None or not isinstance(node, Leaf) or (owner := node.tensor()) is None:
            return
        # A saturated gradient is known only by not being zero, and APEX's is checked after the next is added.
        if not cause.saturates or (
            cause.site.phase == "backward" and not self._tracker.dialect.checks_each_backward
        ):
            self._corrupted[id(owner)] = weakref.ref(owner), cause

    def _check_stale(self, owner: Tensor) -> None:
        """A gradient that an earlier step spoilt must have been cleared before it is added to."""
        known, cause = self._corrupted.get(id(owner), (None, None))
        if known is None or cause is None or cause.site.step == self._tracker.step:
            return
        del self._corrupted[id(owner)]
        if known() is not owner or owner._grad is None:
            return
        if widen(owner._grad._array).any() if cause.saturates else not all_finite(owner._grad._array):
            site = self._tracker.at(owner, "grad_accumulation", "backward")
            message = say.stale(cause, self._tracker.dialect)
            self._report._add("stale_gradient", "error", site, message, once=True)

    # ---- Findings

    def _confirm(self, cause: Cause | None) -> None:
        if cause is None or cause.time < 0 or cause.site.step < self._tracker.step:
            return
        site, scale, once = cause.site, self._tracker.scale, False
        if site.phase != "backward":
            kind, severity = "hidden_saturation" if cause.saturates else "forward_overflow", "error"
            once = site.phase == "optimizer"
            message = say.update(cause) if once else say.forward(cause, self._tracker.dialect)
        elif not (math.isfinite(cause.value) or cause.injected) and scale < 2.0**64:
            kind, severity, message = "unscalable_gradient", "error", say.unscalable(cause)
        else:
            searching = self._tracker.dynamic and not say.is_silent(cause.profile)
            harmless = "info" if say.headroom(cause, scale) >= 1 else "warning"
            kind, severity, once = "scale_search", harmless if searching else "error", True
            message = say.scale_search(cause, scale, searching, self._tracker.dialect)
        finding = self._report._add(kind, severity, site, message, once=once, time=cause.time)
        if cause.skips:  # the first micro-batch may have reported it, as unseen by the scaler
            finding.message = message
        if severity == "info" and finding.step == site.step and self._search is None:
            self._search = finding, cause, scale

    def on_scaler_end(self, overflow: bool) -> None:
        flagger, self._flagger, self._skipper = self._skipper, None, None
        if flagger is not None and overflow:
            flagger.skips = True
            self._confirm(flagger)
        if self._search is not None and not overflow:
            (finding, cause, scale), self._search = self._search, None
            if self._tracker.scale <= say.headroom(cause, scale):  # or else only the batch has changed
                finding.message = say.settled(cause, scale, self._tracker.scale)
