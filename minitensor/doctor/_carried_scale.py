"""Which gradients carry the loss scale: each must carry it when it is unscaled, and not when it is used."""

import math
import weakref
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from minitensor.core.graph import Leaf
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call
from minitensor.core.rounding import Array, largest_size, widen
from minitensor.core.tensor import Memory, Tensor

from ._messages import number
from ._report import Check, Report
from .tracker import Site, Tracker, memory_of

RESCALING = ("elementwise_mul", "elementwise_div", "scale", "div_scale")
_CLIPPING = ("squared_l2_norm", "clip")  # every way of clipping begins with one of these
_LARGE = 16  # a factor from which on a script may be scaling by hand
_LEAST_LIMIT = 0.01  # nobody means to clip to a smaller norm


def _grad_memory(leaf: Leaf) -> Memory | None:
    grad = getattr(leaf.tensor(), "_grad", None)
    return None if grad is None or grad._cleared else memory_of(grad)


def numbers_in(values: Sequence[Any]) -> list[float]:
    """The sizes of the plain numbers and lone values among an op's arguments, but for zeros."""
    plain = [widen(x._array).item() if isinstance(x, Tensor) and x._array.size == 1 else x for x in values]
    return [abs(x) for x in plain if isinstance(x, int | float) and x]


class _Shrunk(NamedTuple):
    """A scaled gradient that the script has multiplied by a small factor."""

    leaf: Leaf
    site: Site
    factor: float
    largest: float  # of the product, by which to tell whether it became the gradient


class CarriedScales(Check):
    """A gradient that the script divides or overwrites is no longer followed: it may unscale by hand."""

    def __init__(self, tracker: Tracker, report: Report) -> None:
        super().__init__(tracker, report)
        # Scaled losses and what is made of them: True if by the scaler, False if perhaps by hand.
        self._losses: weakref.WeakKeyDictionary[Memory, bool] = weakref.WeakKeyDictionary()
        self._about_to_scale: Memory | None = None
        self._scaled_pass = False
        self._plain_pass: Site | None = None  # the backward pass under way, if its loss was not scaled
        self._scaled: dict[Any, float] = {}  # by leaf
        self._plain: dict[Any, Site] = {}  # the leaves that such a pass has added to
        self._averaged: Array | None = None  # a gradient times a small factor, which keeps its scale
        self._leaves: dict[Any, list[Leaf]] | None = None  # one flat buffer may serve many
        self._shrunk: _Shrunk | None = None  # the first since the scaler last unscaled
        self._shrunk_before = 0.0, 0.0  # the factor of the time before, and the norm that it left

    def _owners(self, x: Any) -> list[Leaf]:
        if self._leaves is None:
            self._leaves = {}
            for leaf in self._scaled | self._plain:
                self._leaves.setdefault(_grad_memory(leaf), []).append(leaf)
        memory = memory_of(x) if isinstance(x, Tensor) else 0
        return [leaf for leaf in self._leaves.get(memory, ()) if _grad_memory(leaf) is memory]

    def _forget(self, x: Any) -> None:
        for leaf in self._owners(x):
            self._scaled.pop(leaf, None)
            self._plain.pop(leaf, None)

    def on_scale(self, loss: Tensor, scale: float, dynamic: bool) -> None:
        self._about_to_scale = loss._memory

    def on_op(self, call: Call) -> None:
        name, out = call.op.name, call.outputs[0]
        if out._node is not None and (self._about_to_scale or name in RESCALING or self._losses):
            self._follow_loss(call)
        if (self._scaled or self._plain) and name in _CLIPPING + RESCALING and not current_mode().node:
            for x in filter(self._owners, call.inputs):
                sizes = numbers_in([*(y for y in call.inputs if y is not x), *call.attrs.values()])
                if name in _CLIPPING:
                    self._check_clipping(x)
                elif sizes and all(1 / _LARGE < each < _LARGE for each in sizes):
                    self._averaged = out._array
                else:
                    self._note_shrinking(call, x, sizes)
                    self._forget(x)

    def _note_shrinking(self, call: Call, x: Any, sizes: list[float]) -> None:
        leaf, factor = self._owners(x)[0], math.prod(sizes) ** (-1 if "div" in call.op.name else 1)
        if (
            leaf in self._scaled
            and factor < 1
            and (not self._shrunk or self._shrunk.site.step < self._tracker.step)
        ):
            site = self._tracker.here(call.op.name, "optimizer")
            self._shrunk = _Shrunk(leaf, site, factor, largest_size(call.outputs[0]._array))

    def _check_shrunk(self, it: _Shrunk, grads: Collection[Tensor], scale: float) -> None:
        """A small factor may only average. It does not if it is the scale's, or holds the norm at a limit."""
        grad = getattr(it.leaf.tensor(), "_grad", None)
        if grad is None or largest_size(grad._array) != it.largest:
            return
        norm = math.sqrt(sum(np.square(widen(each._array), dtype=float).sum() for each in grads))
        (factor_before, norm_before), self._shrunk_before = self._shrunk_before, (it.factor, norm)
        if not 0 < norm < _LEAST_LIMIT * scale:
            return
        if math.isclose(it.factor * scale, 1, rel_tol=1e-6):
            message = (
                f"This divides the gradients by {number(scale)}, which is the loss scale, and then the "
                f"scaler does so again, which leaves a norm of {norm / scale:.3g}. Do not divide here."
            )
            self._report._add("wrong_scale", "error", it.site, message, by_line=True)
        elif it.factor != factor_before and math.isclose(norm, norm_before, rel_tol=1e-5):
            self._report_clipping(it.site, scale)

    def _follow_loss(self, call: Call) -> None:
        out, memories = call.outputs[0], [x._memory for x in call.inputs if isinstance(x, Tensor)]
        known = [self._losses[each] for each in memories if each in self._losses]
        known += [True] * (self._about_to_scale in memories)
        self._about_to_scale = None
        if call.op.name in RESCALING and out._array.size == 1:
            constants = [x for x in (*call.inputs, *call.attrs.values()) if not getattr(x, "_node", None)]
            if any((1 / x if "div" in call.op.name else x) >= _LARGE for x in numbers_in(constants)):
                known += [False] * (not known)
        if known:
            self._losses[out._memory] = any(known)

    def on_backward(self, outputs: Sequence[Tensor], seeded: bool) -> None:
        if current_mode().node is None:  # or else it recomputes a part of another
            known = [self._losses[each._memory] for each in outputs if each._memory in self._losses]
            self._scaled_pass = any(known)
            self._plain_pass = None if known or seeded else self._tracker.here("", "backward")

    def on_delivery(self, leaves: Collection[Any]) -> None:
        tracker, self._leaves = self._tracker, None
        for leaf in leaves:
            if _grad_memory(leaf) is None:
                self._scaled.pop(leaf, None)
                self._plain.pop(leaf, None)
            if self._scaled_pass and tracker.scaling and tracker.scale != 1:
                self._scaled[leaf] = tracker.scale
            elif self._plain_pass is not None and tracker.has_scaler:
                self._plain[leaf] = self._plain_pass

    def on_write(self, tensor: Tensor, values: Array | None) -> None:
        averaged, self._averaged = self._averaged is values is not None, None
        if (self._scaled or self._plain) and not (averaged or current_mode().node):
            self._forget(tensor)

    def on_read(self, tensor: Tensor) -> None:
        self.on_write(tensor, None)

    def on_unscale(self, grads: Sequence[Tensor], scale: float) -> None:
        self._leaves = None
        if (shrunk := self._shrunk) is not None:
            self._shrunk = None
            self._check_shrunk(shrunk, grads, scale)
        for grad in {each._memory: each for each in grads}.values():
            for site in filter(None, map(self._plain.get, self._owners(grad) if scale != 1 else ())):
                message = (
                    f"This backward pass starts from a loss that was not scaled, yet the scaler divides its "
                    f"gradients by {number(scale)}, so they count for next to nothing. Call backward() on "
                    "the scaled loss."
                )
                self._report._add("wrong_scale", "error", site, message, by_line=True)
            self._forget(grad)

    def on_scaler_end(self, overflow: bool) -> None:
        # APEX unscales into the master weights, and leaves the model's own half gradients as they are.
        aside = self._tracker.dialect.checks_each_backward
        self._scaled = {leaf: by for leaf, by in self._scaled.items() if aside and leaf.dtype.is_narrow}
        self._plain.clear()
        self._losses.clear()
        self._leaves = None  # a fused optimizer may have moved them into its flat buffer

    def on_update(self, optimizer: Any, parameter: Tensor) -> None:
        self._plain.pop(parameter._node, None)
        by = self._scaled.get(parameter._node)
        if by and self._tracker.scaling and self._owners(parameter._grad):
            message = (
                "The optimizer steps on gradients that are still multiplied by the loss scale, "
                f"{number(by)}, and that nothing has checked for overflow. Step it through the scaler: "
                "scaler.step(optimizer), then scaler.update()."
            )
            site = self._tracker.at_update(optimizer, parameter)
            self._report._add("wrong_scale", "error", site, message, by_line=True)

    def _check_clipping(self, x: Any) -> None:
        for leaf in self._owners(x):
            if by := self._scaled.get(leaf):
                return self._report_clipping(self._tracker.at(leaf.tensor(), "clip", "optimizer"), by)

    def _report_clipping(self, site: Site, by: float) -> None:
        message = (
            f"These gradients are still multiplied by the loss scale, {number(by)}, so the limit is in "
            f"effect {number(by)} times too small. {self._tracker.dialect.clip_unscaled}."
        )
        self._report._add("clip_before_unscale", "error", site, message, once=True)
