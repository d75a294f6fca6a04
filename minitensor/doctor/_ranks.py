"""Ranks whose weights or loss scales have parted."""

import hashlib
from typing import Any

from minitensor import _world
from minitensor._errors import users_line
from minitensor.core.rounding import comparable_bytes
from minitensor.core.tensor import Tensor

from ._messages import number
from ._report import Check, Report
from .tracker import Tracker


class Ranks(Check):
    """Compares the ranks when the diagnosis ends, which is a collective: they must all be diagnosing."""

    def __init__(self, tracker: Tracker, report: Report) -> None:
        super().__init__(tracker, report)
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
