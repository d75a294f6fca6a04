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

from minitensor.core.dtypes import BY_NUMPY, DType, as_dtype, finfo
from minitensor.core.graph import Leaf
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call, Observer
from minitensor.core.rounding import Array, all_finite, round_to, widen
from minitensor.core.tensor import Memory, Tensor

from . import _messages as say
from ._history import History
from ._report import Finding, Report
from ._tracker import Site, Tracker


@dataclass
class Cause:
    site: Site
    time: int
    value: float  # the true one; not finite if no float could hold it
    dtype: DType
    saturates: bool
    inherited: bool = False  # an input was not finite already, for no reason that we saw
    injected: bool = False


def _worst(exact: Array, dtype: DType) -> float | None:
    """The largest finite value that `dtype` cannot hold."""
    lost = exact[np.isfinite(exact) & ~np.isfinite(widen(round_to(exact, dtype)))]
    return float(lost[np.abs(lost).argmax()]) if lost.size else None


class Overflows(Observer):
    def __init__(self, tracker: Tracker, report: Report, history: History) -> None:
        self._tracker, self._report, self._history = tracker, report, history
        self._causes: weakref.WeakKeyDictionary[Memory, Cause] = weakref.WeakKeyDictionary()
        self._latest: tuple[str, weakref.ref[Array], Cause | None] | None = None  # of the last op
        self._leaves: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._checked = 0  # the last step at which their gradients were looked at
        self._search: tuple[Finding, Cause, float] | None = None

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
        if not out.dtype._is_float:
            return
        cause, unrounded = self._cause_among(call.inputs), call.op.moves or current_mode().fused
        if not unrounded and not (cause and cause.saturates):
            cause = (cause or self._new_cause(call)) if call.overflowed() else None
        if cause is not None:
            self._causes[out._memory] = cause
        self._latest = call.op.name, weakref.ref(out._array), cause

    def _new_cause(self, call: Call) -> Cause | None:
        out, site, exact = call.outputs[0], self._tracker.site(call.op), call.exact()
        dtype, arrays = out.dtype, [x._array for x in call.inputs if isinstance(x, Tensor)]
        numbers = [x for x in (*call.inputs, *call.attrs.values()) if isinstance(x, float)]
        inherited = not (all(map(all_finite, arrays)) and all(map(math.isfinite, numbers)))
        value = _worst(exact, dtype)
        if value is None and call.op.matrix and not inherited and all_finite(exact):
            dtype = as_dtype(out._device.profile.matmul_dtype)  # it is the chip's matrix unit that overflowed
            value = next(filter(None, (_worst(widen(each), dtype) for each in (*arrays, exact))), None)
        if value is None and not inherited and not call.op.matrix:
            value = _worst(call.exact(np.float64), dtype)
        if (
            value is None
            and inherited
            and not all_finite(exact)
            and site.phase == "forward"
            and not np.isnan(exact).any()
        ):
            return None  # an inf that the user put there, such as a mask
        if value is not None and site.layer is not None:
            self._history.count(site, np.array([value]))
        cause = Cause(site, next(self._report._clock), 0.0, dtype, out._device.profile.saturates)
        cause.value = value or float(next(iter(exact[~np.isfinite(exact)]), np.nan))
        cause.inherited, cause.injected = inherited and value is None, value is None and all_finite(exact)
        # The rest may do no harm: a NaN can be masked out, and so can a mask that slips from the minimum.
        slipped = cause.value < 0 and any(widen(each).min(initial=0) <= finfo(dtype).min for each in arrays)
        certain = (
            value is not None and not slipped if site.phase == "forward" else site.op == "grad_accumulation"
        )
        if certain or (cause.saturates and not slipped):
            self._confirm(cause)
        return cause

    def on_constant(self, exact: Array, rounded: Array) -> None:
        if not all_finite(rounded) and (value := _worst(widen(exact), dtype := BY_NUMPY[rounded.dtype])):
            self._confirm(Cause(self._tracker.here("cast"), next(self._report._clock), value, dtype, False))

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
            cause = cause or Cause(site, -1, math.nan, tensor.dtype, False)
        elif statistics:
            return
        if cause is not None and (statistics or values is result()):
            self._causes[tensor._memory] = cause
        elif self._causes:
            self._causes.pop(tensor._memory, None)

    def on_update(self, optimizer: Any, parameter: Tensor) -> None:
        if (cause := self._cause_among([parameter._grad])) and not cause.saturates:
            self._causes[parameter._memory] = cause

    # ---- Where a cause is seen to matter

    def on_scale(self, loss: Tensor, scale: float, dynamic: bool) -> None:
        self.on_backward([loss])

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
        self._stale_check()
        for node, grad in arrived.items() if self._causes else ():
            self.on_backward([grad])
            if isinstance(node, Leaf) and (tensor := node.tensor()) is not None:
                self._leaves[id(tensor)] = tensor

    def _stale_check(self) -> None:
        """At the first backward pass of a step, every gradient left from an earlier one must be finite."""
        if self._checked == self._tracker.step:
            return
        self._checked = self._tracker.step
        for leaf in list(self._leaves.values()) if self._causes else ():
            if (cause := self._cause_among([leaf._grad])) and not cause.saturates:
                site = self._tracker.at(leaf, "grad_accumulation", "backward")
                self._report._add("stale_gradient", "error", site, say.stale(cause.site), once=True)
                return

    # ---- Findings

    def _confirm(self, cause: Cause | None) -> None:
        if cause is None or cause.time < 0 or cause.site.step < self._tracker.step:
            return
        site, scale, once = cause.site, self._tracker.scale, False
        if site.phase == "forward":
            kind, severity = "hidden_saturation" if cause.saturates else "forward_overflow", "error"
            message = say.forward(cause)
        elif not (math.isfinite(cause.value) or cause.injected) and scale < 2.0**64:
            kind, severity, message = "unscalable_gradient", "error", say.unscalable(cause)
        else:
            searching = self._tracker.scaling and self._tracker.dynamic
            harmless = "info" if say.headroom(cause, scale) >= 1 else "warning"
            kind, severity, once = "scale_search", harmless if searching else "error", True
            message = say.scale_search(cause, scale, searching)
        finding = self._report._add(kind, severity, site, message, once=once, time=cause.time)
        if severity == "info" and finding.step == site.step and self._search is None:
            self._search = finding, cause, scale

    def on_scaler_end(self, overflow: bool) -> None:
        if self._search is not None and not overflow:
            finding, cause, scale = self._search
            finding.message, self._search = say.settled(cause, scale, self._tracker.scale), None
