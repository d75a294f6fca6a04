"""Updates that round away outside an optimizer: a moving average, a running sum, a hand-written step.

Each is a value that goes round a loop and comes back to the same addition. A few of its elements are
followed in float32 too, to see whether the real ones move as far as they should.
"""

import weakref
from typing import Any, NamedTuple

import numpy as np

from minitensor._errors import users_frame
from minitensor.core.formats import Format
from minitensor.core.graph import Leaf
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call
from minitensor.core.rounding import Array, ignore_float_errors, widen
from minitensor.core.tensor import Memory, Tensor

from ._history import sample
from ._replay import Recent, Step
from ._report import Check, Report
from .tracker import Tracker, is_a_part, memory_of

_ADDING = frozenset({"elementwise_add", "elementwise_sub", "lerp", "scale"})
_ELEMENTWISE = _ADDING | {"elementwise_mul", "elementwise_div", "div_scale", "cast", "assign", "set_value"}
_SCATTERING = frozenset({"index_add", "index_put", "put_along_axis", "scatter", "scatter_nd_add"})
_ROUNDS = 8
_FOLLOWED = 256


class _Trail(NamedTuple):
    place: Any  # of the addition
    turn: int  # the forward pass in which it was last there
    rounds: int = 0
    narrow: Format | None = None  # the half that it has been through
    start: Any = None
    exact: Any = None
    change_of: weakref.ref[Memory] | None = None  # the sum whose real change in one round this is


class Accumulations(Check):
    def __init__(self, tracker: Tracker, report: Report, recent: Recent) -> None:
        super().__init__(tracker, report)
        self._recent = recent
        self._undecayed: weakref.WeakKeyDictionary[Memory, int] = weakref.WeakKeyDictionary()  # times running
        self._stuck: weakref.WeakKeyDictionary[Memory, int] = weakref.WeakKeyDictionary()  # likewise
        self._trails: weakref.WeakKeyDictionary[Memory, _Trail] = weakref.WeakKeyDictionary()
        self._moving: tuple[_Trail, tuple[int, ...]] | None = None  # what a write may be about to store

    def on_op(self, call: Call) -> None:
        self._moving = None
        if call.op.name not in _ELEMENTWISE:
            return
        out, node, inside = call.outputs[0], current_mode().node, self._tracker.depth()
        if (node and type(node) is not Leaf) or (inside and out._node) or not out._format.is_float:
            return
        if call.op.name == "set_value":
            return self._copy(*call.inputs[:2])
        shape = out._array.shape
        tensors = [x for x in call.inputs if isinstance(x, Tensor) and x._array.shape == shape]
        trails = {id(x): trail for x in tensors if (trail := self._trails.get(memory_of(x)))}
        place = None
        if call.op.name in _ADDING:
            if trails and self._compensates(call, tensors, [*trails.values()]):
                return
            place = id(node) if node else ((frame := users_frame()).f_code, frame.f_lasti)
        carrier = next((x for x in tensors if id(x) in trails and trails[id(x)].place == place), None)
        if carrier is not None:
            trail = trails[id(carrier)]
            if not inside or trail.turn != self._tracker.passes:  # a residual stream comes round too
                trail = trails[id(carrier)] = self._came_round(call, trail, carrier)
        elif place is not None and not (tensors and id(tensors[0]) in trails):
            trail = _Trail(place, self._tracker.passes)
        elif trails:
            trail = next(iter(trails.values()))
        else:
            return
        if trail.start is not None:
            trail = trail._replace(exact=self._follow(call, trails, trail.start))
        if out._format.is_narrow and trail.narrow is None:
            trail = trail._replace(narrow=out._format)
        self._trails[out._memory], self._moving = trail, (trail, shape)

    def _compensates(self, call: Call, tensors: list[Tensor], trails: list[_Trail]) -> bool:
        """Kahan's sum takes its old value from its new one, and adds that in later. So it loses nothing."""
        for trail in trails:
            if trail.change_of and (memory := trail.change_of()):
                self._trails.pop(memory, None)
        one, other, out = trails[0], trails[-1], call.outputs[0]
        if call.op.name != "elementwise_sub" or one.start is not other.start or one.start is None:
            return False
        if one.rounds == other.rounds:
            return False
        new = tensors[0] if one.rounds > other.rounds else tensors[-1]
        trail = self._trails[out._memory] = _Trail((), 0, change_of=weakref.ref(memory_of(new)))
        self._moving = trail, out._array.shape
        return True

    def _copy(self, target: Any, value: Any) -> None:
        """`copy_` and `x[:] = y` announce their write before they have its values."""
        self.on_read(value)
        self.on_write(target, value._array)

    @ignore_float_errors
    def _follow(self, call: Call, trails: dict[int, _Trail], start: Array) -> Array:
        def followed(x: Any) -> Any:
            if id(x) in trails and trails[id(x)].start is start:
                return trails[id(x)].exact
            shape = call.outputs[0]._array.shape
            return sample(np.broadcast_to(x._array, shape), _FOLLOWED) if isinstance(x, Tensor) else x

        return call.rerun([*map(followed, call.inputs)])[0]

    @ignore_float_errors
    def _came_round(self, call: Call, trail: _Trail, x: Tensor) -> _Trail:
        trail = trail._replace(turn=self._tracker.passes, rounds=trail.rounds + 1)
        if trail.narrow is None or (trail.start is not None and trail.rounds < _ROUNDS):
            return trail
        now = sample(x._array, _FOLLOWED)
        if trail.start is not None:
            moved, wanted = np.abs(now - trail.start), np.abs(trail.exact - trail.start)
            if moved.sum() < wanted.sum() / 2 and wanted.sum() > 2.0**-20 * np.abs(now).sum():
                site = self._tracker.site(call.op)
                self._report._add(
                    "lost_update",
                    "warning",
                    site,
                    f"This {trail.narrow.name} value is added to again and again, but "
                    f"{1 - moved.sum() / wanted.sum():.0%} of the change rounds away: a typical one is "
                    f"{wanted.mean() / _ROUNDS:.3g}, on a value of {np.abs(now).mean():.3g}. "
                    + (
                        f"{self._tracker.dialect.accumulate_wide}."
                        if site.op == "grad_accumulation"
                        else "Keep a running average, a sum or a weight that you update yourself in float32."
                    ),
                    by_line=True,
                )
        return trail._replace(rounds=0, start=now, exact=now)

    def on_read(self, tensor: Tensor) -> None:
        trail = self._trails.get(memory_of(tensor))
        self._moving = (trail, tensor._array.shape) if trail else None

    def _check_in_place(self, tensor: Tensor, values: Array) -> None:
        """If the values are the latest op's result on this very tensor, see whether it changed anything."""
        step = self._recent.maker_of(values)
        if not (step and step.op and any(x is tensor._array for x in step.arrays)):
            return
        name = step.op.name
        if name in ("elementwise_mul", "scale"):
            self._check_decay(step, tensor, values)
        large = self._tracker.largest >= 2 / tensor._format.eps  # below that, adding 1 always counts
        if large and (name in _SCATTERING or (is_a_part(tensor) and name in _ADDING)):
            self._check_tally(step, tensor, values)

    def _check_decay(self, step: Step, tensor: Tensor, values: Array) -> None:
        """A factor just under 1 changes no half, whatever else moves it."""
        factors = [x for x in (*step.arrays, *step.attrs.values()) if isinstance(x, float) and 0.5 < x < 1]
        if not factors:
            return
        before, memory = sample(tensor._array, _FOLLOWED), memory_of(tensor)
        lost = before.any() and np.array_equal(before, sample(values, _FOLLOWED))
        times = self._undecayed[memory] = self._undecayed.get(memory, 0) + 1 if lost else 0
        if times >= _ROUNDS:
            message = (
                f"This {tensor._format.name} value is multiplied by {factors[0]:.9g} again and again, but "
                "each product rounds back to it, so it never decays. Keep it in float32."
            )
            self._report._add("lost_update", "warning", step.site, message, by_line=True)

    def _check_tally(self, step: Step, tensor: Tensor, values: Array) -> None:
        """No trail follows a count that is kept in some elements of a tensor, as in `hits[label] += 1`."""
        before, memory = widen(tensor._array), memory_of(tensor)
        lost = np.array_equal(before, widen(values)) and before[step.exact({}) - before >= 1]
        stuck = np.max(lost, initial=0)  # a mask, which is negative, may swallow what it likes
        times = self._stuck[memory] = self._stuck.get(memory, 0) + 1 if stuck else 0
        if times >= _ROUNDS:
            message = (
                f"This {tensor._format.name} value is added to again and again, but has stopped at "
                f"{stuck:g}: each sum rounds back to it. Keep counts and sums in float32 or as integers."
            )
            self._report._add("lost_update", "warning", step.site, message, by_line=True)

    def on_write(self, tensor: Tensor, values: Array | None) -> None:
        if tensor._format.is_narrow and values is not None:
            self._check_in_place(tensor, values)
        moving, self._moving = self._moving, None
        if moving and values is not None and moving[1] == values.shape == tensor._array.shape:
            narrow = tensor._format if tensor._format.is_narrow else moving[0].narrow
            self._trails[memory_of(tensor)] = moving[0]._replace(narrow=narrow)
        elif self._trails:
            self._trails.pop(memory_of(tensor), None)
