"""Mistakes in the training loop rather than in the numbers: clipping too early, and ranks that part."""

import hashlib
import weakref
from collections.abc import Sequence
from typing import Any

from minitensor import _world
from minitensor.core.graph import Leaf
from minitensor.core.observers import Call, Observer
from minitensor.core.tensor import Tensor

from ._messages import number
from ._report import Report
from ._tracker import Tracker

_CLIPPING = ("squared_l2_norm", "clip")  # every way of clipping begins with one of these


class EarlyClipping(Observer):
    def __init__(self, tracker: Tracker, report: Report) -> None:
        self._tracker, self._report = tracker, report
        self._scaled: dict[Leaf, None] = {}  # those whose gradients still carry the scale

    def on_gradients(self, arrived: dict[Any, Tensor]) -> None:
        if self._tracker.scaling and self._tracker.scale != 1:
            self._scaled |= dict.fromkeys(node for node in arrived if isinstance(node, Leaf))

    def on_unscale(self, grads: Sequence[Tensor], scale: float) -> None:
        done = {id(grad) for grad in grads}
        self._scaled = {
            leaf: None for leaf in self._scaled if id(getattr(leaf.tensor(), "_grad", 0)) not in done
        }

    def on_scaler_end(self, overflow: bool) -> None:
        self._scaled.clear()

    def on_op(self, call: Call) -> None:
        for leaf in self._scaled if call.op.name in _CLIPPING else ():
            owner, x = leaf.tensor(), call.inputs[0]
            if (
                owner is not None
                and owner._grad is not None
                and owner._grad._memory is getattr(x, "_memory", 0)
            ):
                scale = number(self._tracker.scale)
                message = (
                    f"These gradients are still multiplied by the loss scale, {scale}, so the limit is in "
                    f"effect {scale} times too small. Call scaler.unscale_(optimizer) before clipping."
                )
                site = self._tracker.at(owner, "clip", "optimizer")
                self._report._add("clip_before_unscale", "error", site, message, once=True)
                return


class Ranks(Observer):
    """Compares the ranks when the diagnosis ends, which is a collective: they must all be diagnosing."""

    def __init__(self, tracker: Tracker, report: Report) -> None:
        self._tracker, self._report = tracker, report
        self._models: weakref.WeakKeyDictionary[Any, Any] = tracker.models
        self._kept: list[Any] = []  # a script's model may be gone by the time that its diagnosis ends
        self._scale = 1.0

    def on_scale(self, loss: Tensor, scale: float, dynamic: bool) -> None:
        self._scale = scale

    def on_gradients(self, arrived: dict[Any, Tensor]) -> None:
        self._kept = list(self._models)

    def compare(self) -> None:
        weights = [
            pair for model in self._kept for pair in model.named_parameters() if pair[1]._requires_grad
        ]
        digests = [hashlib.sha256(each._array.tobytes()).hexdigest() for _, each in weights]
        scales, everyones = zip(
            *_world.gathered((self._scale, digests), "the end of diagnose()"), strict=True
        )
        if len(set(scales)) > 1:
            self._parted(None, f"The ranks' loss scales have parted: {', '.join(map(number, scales))}.")
        for (name, weight), versions in zip(weights, zip(*everyones, strict=False), strict=False):
            if others := [str(rank) for rank, version in enumerate(versions) if version != versions[0]]:
                self._parted(
                    weight, f"The weights have parted: {name} on rank {', '.join(others)} is not rank 0's."
                )
                return

    def _parted(self, weight: Tensor | None, what: str) -> None:
        advice = (
            " Every rank must take and skip the same steps on the same gradients: wrap the model in "
            "DataParallel, leave no_sync() before the last backward, and load the same checkpoint everywhere."
        )
        site = self._tracker.at(
            weight, "update_loss_scaling" if weight is None else "all_reduce", "optimizer"
        )
        self._report._add("rank_divergence", "error", site, what + advice)
