"""A prescription for one step: the least that must stay in float32."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from minitensor._errors import one_of
from minitensor.amp.policy import forced_black
from minitensor.core.observers import notify
from minitensor.core.random import get_state, set_state
from minitensor.core.tensor import Tensor
from minitensor.device import deterministic, devices

from . import _recipes
from ._diagnose import diagnose
from ._report import Finding
from .search import OPS_CODE, TOO_NARROW, Stop, Survey, layers_around, search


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


def _look_at(result: Any) -> None:
    """A NaN counts once it is read, and a step's result is there to be read."""
    if isinstance(result, Tensor):
        notify("on_read", result)
    elif isinstance(result, dict | list | tuple):
        for item in result.values() if isinstance(result, dict) else result:
            _look_at(item)


class _Trial(Survey):
    """One run with some ops in float32, or with a recipe for layers, after which the model is as it was."""

    def __init__(self, step: Callable[[], Any], ops: Sequence[str], code: str, shadow: bool) -> None:
        super().__init__()
        self._code, self._undo, self._shadow = code, contextlib.ExitStack(), shadow
        self._seen: set[int] = set()
        self.misfit = False
        self._undo.callback(set_state, get_state())
        self._undo.callback(forced_black.reset, forced_black.set(frozenset(ops)))
        for device in devices.values():
            self._undo.callback(setattr, device, "overflowed", device.overflowed)
        with (
            self._undo,
            deterministic(),
            diagnose(shadow=shadow, ranks=False) as report,
            self,
            contextlib.suppress(Stop),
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
        return finding.kind in TOO_NARROW or (finding.kind == "precision_loss" and self._shadow)

    def treat(self, model: Any) -> None:
        if self._code:
            _recipes.apply(self._code, model, self._undo.callback)

    def met(self, tensor: Tensor) -> None:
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
                self.met(tensor)

    def on_unscale(self, grads: Sequence[Tensor], scale: float) -> None:
        raise Stop  # before it can change a weight, an optimizer or a scaler

    def on_step(self, optimizer: Any) -> None:
        raise Stop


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
    first = _Trial(step, (), "", shadow)
    if first.idle:
        raise ValueError("prescribe: step() ran no op. It must run the forward pass itself, at every call")
    if by == "ops" and not first.dialect.has_op_lists:
        raise ValueError(
            f"prescribe: {first.dialect.package} has no custom_black_list to put ops on; use by='layers'"
        )
    ways = [OPS_CODE] if by != "layers" and first.dialect.has_op_lists else []
    ways += first.dialect.recipes(first.half_weights) if by != "ops" else []

    def code(way: str, chosen: Sequence[str]) -> str:
        return way.format(layers=sorted(chosen), ops=sorted(chosen), **first.facts)

    def run(way: str, chosen: Sequence[str]) -> _Trial:
        return _Trial(step, *((chosen, "") if way is OPS_CODE else ((), code(way, chosen))), shadow)

    def suspects(way: str, trial: _Trial) -> list[str]:
        return (trial.ops_behind if way is OPS_CODE else layers_around)(trial.trouble[0])

    cures = [
        (way, *found)
        for way in (ways if first.trouble else ())
        if (found := search(functools.partial(run, way), first, functools.partial(suspects, way)))
    ]
    result = Prescription([], [], not first.trouble, "", first.trouble)
    if cures:
        way, chosen, _ = max(cures, key=lambda cure: cure[2].half_work)
        ops, layers = (sorted(chosen), []) if way is OPS_CODE else ([], sorted(chosen))
        result = Prescription(ops, layers, True, code(way, chosen), first.trouble)
    print(result)
    return result
