"""Searching for the least change that cures a run. A step and a whole script are searched alike."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from minitensor.core.mode import current_mode
from minitensor.core.observers import Call
from minitensor.core.tensor import Tensor

from ._report import Finding
from .tracker import Tracker

# What float32 in the right place may cure.
TOO_NARROW = ("forward_overflow", "hidden_saturation", "vanished_value", "unscalable_gradient")
OPS_CODE = "custom_black_list = {ops}  # pass it to auto_cast, beside what is on the list already"


class Stop(BaseException):
    """Ends a run early."""


class StepLimit(Tracker):
    """Stops a run after so many steps. Open it before the doctor, which then sees no more."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self._steps = steps

    def _next_step(self) -> None:
        if self.step + 1 >= self._steps:
            raise Stop
        super()._next_step()


def _terms(call: Call) -> int:
    """About how many multiplications each element of the result took."""
    x, weight, *_ = *call.inputs, None
    if not (call.op.matrix and isinstance(x, Tensor) and isinstance(weight, Tensor)):
        return 1
    if "flip_x" in call.attrs:
        return x._array.shape[-2 if call.attrs["flip_x"] and x._array.ndim > 1 else -1]
    return math.prod(weight._array.shape[1:])


class Survey(Tracker):
    """Notes what ran in half precision, since that is what could be kept in float32."""

    def __init__(self) -> None:
        super().__init__()
        self.half_weights = False
        self.work = self.half_work = 0
        self.facts = {"dtype": "float16", "device": "cuda"}  # for the recipes
        self._half_ops: list[str] = []  # in order of first use
        self._casts: list[tuple[Any, ...]] = []
        self._consumers: dict[tuple[Any, ...], str] = {}  # the op that each cast was for

    def on_enter(self, layer: Any) -> None:
        model = layer if self.depth() else self.model_of(layer)
        new = not self.depth() and model not in self.models
        super().on_enter(layer)
        for _, inner in model.named_modules() if new else [("", layer)]:
            for tensor in inner._own_tensors():
                self.half_weights |= tensor._format.is_narrow
                self.met(tensor)
        if new:
            self.treat(model)

    def met(self, tensor: Tensor) -> None:
        """A layer with this parameter or buffer is about to run."""

    def treat(self, model: Any) -> None:
        """A model is about to run for the first time."""

    def on_op(self, call: Call) -> None:
        super().on_op(call)
        if current_mode().node is not None:
            return
        out, name = call.outputs[0], call.op.name
        if name == "cast":
            site = self.site(call.op)
            self._casts.append((site.layer, site.file, site.line))
            return
        self._consumers |= {key: name for key in self._casts if out._format.is_narrow}
        self._casts.clear()
        self.work += (work := out._array.size * _terms(call))
        if out._format.is_narrow:
            self._half_ops += [] if name in self._half_ops else [name]
            self.half_work += work
            device = out._device.profile.kind.replace("gpu", "cuda")
            self.facts = {"dtype": out._format.name, "device": device}

    def ops_behind(self, finding: Finding) -> list[str]:
        """The op, then those before it: it may overflow only because one of them lost precision."""
        op: str | None = finding.op
        if op == "cast":
            op = self._consumers.get((finding.layer, finding.file, finding.line))
        ran = self._half_ops
        return [op, *reversed(ran[: ran.index(op)] if op in ran else ran)] if op else []


def layers_around(finding: Finding) -> list[str]:
    """Its layer, then each that holds that one."""
    parts = finding.layer.split(".") if finding.layer else []
    return [] if finding.layer is None else [".".join(parts[:count]) for count in range(len(parts), -1, -1)]


class Result(Protocol):
    @property
    def trouble(self) -> Sequence[Finding]: ...

    @property
    def misfit(self) -> bool:
        """Whether the changes made the run fail, as torch does when float32 meets a half weight."""


Change = TypeVar("Change")
R = TypeVar("R", bound=Result)


def search(
    run: Callable[[tuple[Change, ...]], R], result: R, suspects: Callable[[R], Iterable[Change]]
) -> tuple[tuple[Change, ...], R] | None:
    """Add a change until the run is healthy, then drop each one that it stays healthy without."""
    tried: list[Change] = []
    chosen: tuple[Change, ...] = ()
    while result.trouble:
        if not (untried := [each for each in suspects(result) if each not in tried]):
            return None
        tried.append(untried[0])
        if not (attempt := run((*chosen, untried[0]))).misfit:
            chosen, result = (*chosen, untried[0]), attempt
    for change in chosen[:-1]:  # the last one is what cured it
        rest = tuple(each for each in chosen if each != change)
        if not ((without := run(rest)).trouble or without.misfit):
            chosen, result = rest, without
    return chosen, result
