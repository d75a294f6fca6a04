"""Mistakes in the training loop rather than in the numbers: clipping too early, and ranks that part."""

import hashlib
from collections.abc import Sequence
from typing import Any

from minitensor import _world
from minitensor.core.graph import Leaf
from minitensor.core.observers import Call, Observer
from minitensor.core.rounding import comparable_bytes
from minitensor.core.tensor import Memory, Tensor

from ._messages import number
from ._report import Report
from .tracker import Tracker, users_line

_CLIPPING = ("squared_l2_norm", "clip")  # every way of clipping begins with one of these


class EarlyClipping(Observer):
    def __init__(self, tracker: Tracker, report: Report) -> None:
        self._tracker, self._report = tracker, report
        self._scaled: dict[Leaf, float] = {}  # those whose gradients still carry a scale

    def on_gradients(self, arrived: dict[Any, Tensor]) -> None:
        for node in arrived:
            if isinstance(node, Leaf) and self._tracker.scaling and self._tracker.scale != 1:
                self._scaled[node] = self._tracker.scale
            else:
                self._scaled.pop(node, None)

    def on_unscale(self, grads: Sequence[Tensor], scale: float) -> None:
        done = {grad._memory for grad in grads}  # one flat buffer may hold many
        self._scaled = {leaf: by for leaf, by in self._scaled.items() if _grad_memory(leaf) not in done}

    def on_scaler_end(self, overflow: bool) -> None:
        # APEX unscales into the master weights, and leaves the model's own half gradients as they are.
        aside = self._tracker.dialect.checks_each_backward
        self._scaled = {leaf: by for leaf, by in self._scaled.items() if aside and leaf.dtype.is_narrow}

    def on_op(self, call: Call) -> None:
        for leaf, by in self._scaled.items() if call.op.name in _CLIPPING else ():
            if _grad_memory(leaf) is getattr(call.inputs[0], "_memory", 0):
                message = (
                    f"These gradients are still multiplied by the loss scale, {number(by)}, so the limit "
                    f"is in effect {number(by)} times too small. {self._tracker.dialect.clip_unscaled}."
                )
                site = self._tracker.at(leaf.tensor(), "clip", "optimizer")
                self._report._add("clip_before_unscale", "error", site, message, once=True)
                return


def _grad_memory(leaf: Leaf) -> Memory | None:
    owner = leaf.tensor()
    return None if owner is None or owner._grad is None else owner._grad._memory


class Ranks(Observer):
    """Compares the ranks when the diagnosis ends, which is a collective: they must all be diagnosing."""

    def __init__(self, tracker: Tracker, report: Report) -> None:
        self._tracker, self._report = tracker, report
        self._trained: list[Any] = []  # held, since a script's model may be gone when its diagnosis ends
        self._scale = 1.0
        self._together = False  # a script may have ended its process group by then, too
        self._line = users_line()  # of the latest backward pass

    def on_scale(self, loss: Tensor, scale: float, dynamic: bool) -> None:
        self._scale = scale

    def on_gradients(self, arrived: dict[Any, Tensor]) -> None:
        self._together |= _world.joined()
        self._line = users_line()
        for model in list(self._tracker.models):  # one that a rank only evaluates is its own affair
            if model not in self._trained and any(each._node in arrived for each in model.parameters()):
                self._trained.append(model)

    def _weights(self) -> dict[tuple[int, str, str], Tensor]:
        """Those that every rank should have the same, by model and name."""
        return {
            (position, type(model).__name__, name): weight
            for position, model in enumerate(self._trained)
            for name, weight in model.named_parameters()
            if weight._requires_grad
            and not getattr(weight, "no_sync", False)
            and name.removeprefix("module.") not in getattr(model, "parameters_to_ignore", ())
        }

    def compare(self) -> None:
        if not (self._together or _world.joined()):
            return
        weights = self._weights()
        digests = {key: hashlib.sha256(comparable_bytes(x._array)).hexdigest() for key, x in weights.items()}
        with _world.rejoined():
            answers = _world.gathered((self._scale, digests), "the end of diagnose()")
        scales, everyones = zip(*answers, strict=True)
        if len(set(scales)) > 1:
            self._parted(None, f"The ranks' loss scales have parted: {', '.join(map(number, scales))}.")
        for key, first in everyones[0].items():
            if others := [str(rank) for rank, each in enumerate(everyones) if each.get(key, first) != first]:
                what = f"The weights have parted: {key[2]} on rank {', '.join(others)} is not rank 0's."
                self._parted(weights.get(key), what)
                return

    def _parted(self, weight: Tensor | None, what: str) -> None:
        advice = (
            " Every rank must take and skip the same steps on the same gradients: wrap the model in "
            f"{self._tracker.dialect.wrapper}, leave no_sync() before the last backward, and load the same "
            "checkpoint everywhere."
        )
        op = "update_loss_scaling" if weight is None else "all_reduce"
        site = self._tracker.at(weight, op, "optimizer")
        site = site._replace(file=self._line[0], line=self._line[1], step=self._report._history.steps() - 1)
        self._report._add("rank_divergence", "error", site, what + advice)
