"""Searching for the least that must stay in float32."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from minitensor._errors import one_of
from minitensor.amp.policy import forced_black
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call, notify
from minitensor.core.random import get_state, set_state
from minitensor.core.tensor import Tensor
from minitensor.device import deterministic, devices

from . import _recipes
from ._diagnose import diagnose
from ._report import Finding
from .tracker import Tracker

_CURABLE = ("forward_overflow", "hidden_saturation", "unscalable_gradient", "precision_loss")
_OPS_CODE = "custom_black_list = {ops}  # pass it to auto_cast, beside what is on the list already"


@dataclass(frozen=True)
class Prescription:
    """What `prescribe` found.

    Attributes:
        ops: Names to add to `custom_black_list`.
        layers: Names of the layers to run in float32.
        confirmed: Whether the step was rerun with these, and was then healthy.
        code: What to paste.
        findings: The trouble in the step as it was.
    """

    ops: list[str]
    layers: list[str]
    confirmed: bool
    code: str
    findings: list[Finding]

    def __str__(self) -> str:
        if not self.findings:
            return "# This step is healthy: nothing more needs to stay in float32."
        if not self.confirmed:
            return f"No choice of ops or layers to keep in float32 cures this step.\n\n{self.findings[0]}"
        first = self.findings[0]
        return f"# Cures the {first.kind} of {first._where()}. Confirmed by rerunning.\n{self.code}"


class _Stop(BaseException):
    """Ends a trial before it can change a weight, an optimizer or a scaler."""


def _look_at(result: Any) -> None:
    """A NaN counts once it is read, and a step's result is there to be read."""
    if isinstance(result, Tensor):
        notify("on_read", result)
    elif isinstance(result, dict | list | tuple):
        for item in result.values() if isinstance(result, dict) else result:
            _look_at(item)


class _Trial(Tracker):
    """One run with some ops in float32, or with a recipe for layers, after which the model is as it was."""

    def __init__(self, step: Callable[[], Any], ops: set[str], code: str, shadow: bool) -> None:
        super().__init__()
        self._code, self._undo = code, contextlib.ExitStack()
        self._seen: set[int] = set()
        self.half_weights = self.misfit = False
        self._casts: list[tuple[Any, ...]] = []
        self.consumers: dict[tuple[Any, ...], str] = {}  # the op that each cast was for
        self.half_ops: list[str] = []  # in order of first use
        self.half_work, self.facts = 0, {"dtype": "float16", "device": "cuda"}
        self._undo.callback(set_state, get_state())
        self._undo.callback(forced_black.reset, forced_black.set(frozenset(ops)))
        for device in devices.values():
            self._undo.callback(setattr, device, "overflowed", device.overflowed)
        with (
            self._undo,
            deterministic(),
            diagnose(shadow=shadow, ranks=False) as report,
            self,
            contextlib.suppress(_Stop),
        ):
            try:
                _look_at(step())
            except RuntimeError:
                if not code:
                    raise
                self.misfit = True  # torch refuses a float32 result that meets a half weight
        self.idle = report._history.idle
        self.trouble = list(filter(self._may_be_cured, report.findings))

    def _may_be_cured(self, finding: Finding) -> bool:
        if finding.kind == "scale_search":  # only if the gradient is too large even unscaled
            return finding.severity == "warning" or (finding.severity == "error" and self.scale == 1)
        return finding.kind in _CURABLE

    def on_enter(self, layer: Any) -> None:
        new = not self.depth() and layer not in self.models
        super().on_enter(layer)
        for _, inner in layer.named_modules() if new else [("", layer)]:
            for tensor in inner._own_tensors():
                self.half_weights |= tensor._format.is_narrow
                self._restore_later(tensor)
        if new and self._code:
            _recipes.apply(self._code, layer, self._undo.callback)

    def _restore_later(self, tensor: Tensor) -> None:
        if id(tensor) not in self._seen:
            self._seen.add(id(tensor))
            self._undo.callback(setattr, tensor, "_grad", tensor._grad)
            # Running statistics change in place, and so may a gradient that lives in a flat buffer.
            if (kept := tensor._grad if tensor._requires_grad else tensor) is not None:
                self._undo.callback(kept._array.__setitem__, ..., kept._array.copy())
            tensor._grad = None

    def on_gradients(self, arrived: dict[Any, Tensor]) -> None:
        for leaf in arrived:
            if (tensor := getattr(leaf, "tensor", lambda: None)()) is not None:
                self._restore_later(tensor)

    def on_op(self, call: Call) -> None:
        super().on_op(call)
        out, site = call.outputs[0], self.site(call.op)
        if current_mode().node is not None:
            return
        if call.op.name == "cast":
            self._casts.append((site.layer, site.file, site.line))
            return
        self.consumers |= {key: call.op.name for key in self._casts if out._format.is_narrow}
        self._casts.clear()
        if out._format.is_narrow:
            self.half_ops += [] if call.op.name in self.half_ops else [call.op.name]
            self.half_work += out._array.size * (100 if call.op.matrix else 1)
            device = out._device.profile.kind.replace("gpu", "cuda")
            self.facts = {"dtype": out._format.name, "device": device}

    def on_unscale(self, grads: Sequence[Tensor], scale: float) -> None:
        raise _Stop

    def on_step(self, optimizer: Any) -> None:
        raise _Stop


def _suspects(trial: _Trial, by_ops: bool) -> list[str]:
    """What to try against the first cause, narrowest first."""
    first = trial.trouble[0]
    if by_ops:
        op = trial.consumers.get((first.layer, first.file, first.line)) if first.op == "cast" else first.op
        ran = trial.half_ops  # an op may overflow only because one before it lost precision
        return [op, *reversed(ran[: ran.index(op)] if op in ran else ran)] if op else []
    parts = first.layer.split(".") if first.layer else []
    return [] if first.layer is None else [".".join(parts[:count]) for count in range(len(parts), -1, -1)]


def _search(run: Callable[[set[str]], _Trial], trial: _Trial, by_ops: bool) -> tuple[set[str], _Trial] | None:
    """Add a suspect until the step is healthy, then drop each one that it stays healthy without."""
    chosen: list[str] = []
    while trial.trouble:
        suspect = next((each for each in _suspects(trial, by_ops) if each not in chosen), None)
        if suspect is None:
            return None
        chosen.append(suspect)
        if not (attempt := run(set(chosen))).misfit:
            trial = attempt
    needed = set(chosen)
    for suspect in chosen[:-1]:  # the last one is what cured it
        if not ((without := run(needed - {suspect})).trouble or without.misfit):
            needed, trial = needed - {suspect}, without
    return needed, trial


def prescribe(step: Callable[[], Any], *, by: str | None = None, shadow: bool = False) -> Prescription:
    """Find ops or layers to keep in float32 so that `step()` no longer overflows, and print the code.

    Return a `Prescription`. Each op or layer in it is needed: without it, the trouble came back.

    Args:
        step: Runs a forward pass, under its own `auto_cast`, and may go on to backward. It is called many
            times, so it must use the same batch. It is stopped at its first unscale or optimizer step, and
            gradients, running statistics and the random stream are put back.
        by: "ops" or "layers". By default both are tried, and the one that leaves more work in half wins.
            torch has no custom lists, so there it is always layers.
        shadow: Also cure results that are finite but far from float32's, as `diagnose` finds them.

    exp(12) is about 163,000, and float16 ends at 65504:

    >>> def step():
    ...     with paddle.amp.auto_cast(level="O2"):
    ...         return paddle.exp(paddle.full([1], 12, "float16"))
    >>> paddle.amp.prescribe(step, by="ops").ops
    # Cures the forward_overflow of exp, forward, step 0. Confirmed by rerunning.
    custom_black_list = ['exp']  # pass it to auto_cast, beside what is on the list already
    ['exp']
    """
    if not callable(step):
        raise TypeError(f"prescribe: expected a function that runs one step, got {type(step).__name__}")
    one_of("prescribe", "by", by, (None, "ops", "layers"))
    first = _Trial(step, set(), "", shadow)
    if first.idle:
        raise ValueError("prescribe: step() ran no op. It must run the forward pass itself, at every call")
    if by == "ops" and not first.dialect.has_op_lists:
        raise ValueError(
            f"prescribe: {first.dialect.package} has no custom_black_list to put ops on; use by='layers'"
        )
    ways = [_OPS_CODE] if by != "layers" and first.dialect.has_op_lists else []
    ways += first.dialect.recipes(first.half_weights) if by != "ops" else []

    def code(way: str, chosen: set[str]) -> str:
        return way.format(layers=sorted(chosen), ops=sorted(chosen), **first.facts)

    def run(way: str, chosen: set[str]) -> _Trial:
        return _Trial(step, *((chosen, "") if way is _OPS_CODE else (set(), code(way, chosen))), shadow)

    cures = [
        (way, *found)
        for way in (ways if first.trouble else ())
        if (found := _search(functools.partial(run, way), first, by_ops=way is _OPS_CODE))
    ]
    result = Prescription([], [], not first.trouble, "", first.trouble)
    if cures:
        way, chosen, _ = max(cures, key=lambda cure: cure[2].half_work)
        ops, layers = (sorted(chosen), []) if way is _OPS_CODE else ([], sorted(chosen))
        result = Prescription(ops, layers, True, code(way, chosen), first.trouble)
    print(result)
    return result
