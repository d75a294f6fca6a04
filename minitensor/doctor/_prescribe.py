"""Searching for the least that must stay in float32."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from minitensor._errors import one_of
from minitensor._tensor import Tensor as PaddleTensor
from minitensor.amp._auto_cast import forced_black
from minitensor.amp._policy import cast_all
from minitensor.core.dtypes import DType, float32
from minitensor.core.mode import current_mode, switch
from minitensor.core.observers import Call
from minitensor.core.random import get_rng_state, set_rng_state
from minitensor.core.tensor import Operand, Tensor
from minitensor.device import deterministic
from minitensor.device._registry import Device, devices

from ._diagnose import diagnose
from ._report import Finding
from ._tracker import Tracker

_CURABLE = ("forward_overflow", "hidden_saturation", "unscalable_gradient", "precision_loss")

_PADDLE_CODE = """\
products = paddle.amp.white_list()["{dtype}"]["OD"]
for name, layer in model.named_sublayers(include_self=True):
    if name in {layers}:
        in_float32 = paddle.amp.auto_cast(custom_black_list=products, level="OD", dtype="{dtype}")
        layer.forward = in_float32(layer.forward)"""

_TORCH_CODE = """\
def in_float32(forward):
    def run(*args, **kwargs):
        args = [x.float() if torch.is_tensor(x) and x.is_floating_point() else x for x in args]
        with torch.autocast("{device}", enabled=False):
            return forward(*args, **kwargs)
    return run

for name, layer in model.named_modules():
    if name in {layers}:
        layer.float().forward = in_float32(layer.forward)"""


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


class _AllFloat32:
    def input_dtypes(self, op: str, inputs: Sequence[Operand], device: Device) -> Sequence[DType | None]:
        return cast_all(inputs, float32)


class _Stop(BaseException):
    """Ends a trial before it can change a weight, an optimizer or a scaler."""


class _Trial(Tracker):
    """One run with some ops and layers in float32, after which the model is as it was."""

    def __init__(self, step: Callable[[], Any], ops: set[str], layers: set[str], shadow: bool) -> None:
        super().__init__()
        self._float32_layers, self._undo = layers, contextlib.ExitStack()
        self._seen: set[int] = set()
        self._switches: list[contextlib.ExitStack] = []
        self._casts: list[tuple[Any, ...]] = []
        self.consumers: dict[tuple[Any, ...], str] = {}  # the op that each cast was for
        self.half_ops: list[str] = []  # in order of first use
        self.half_work, self.facts = 0, {"dtype": "float16", "device": "cuda", "paddle": True}
        self._undo.callback(set_rng_state, get_rng_state())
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
            step()
        self.trouble = [finding for finding in report.findings if finding.kind in _CURABLE]

    def on_enter(self, layer: Any) -> None:
        super().on_enter(layer)
        for tensor in layer._own_tensors():
            self._restore_later(tensor)
        self._switches.append(stack := contextlib.ExitStack())
        if self.here("").layer in self._float32_layers:
            stack.enter_context(switch(policy=_AllFloat32()))

    def on_exit(self, layer: Any, result: Any) -> None:
        super().on_exit(layer, result)
        self._switches.pop().close()

    def _restore_later(self, tensor: Tensor) -> None:
        if id(tensor) not in self._seen:
            self._seen.add(id(tensor))
            self._undo.callback(setattr, tensor, "_grad", tensor._grad)
            tensor._grad = None
            if not tensor._requires_grad:  # running statistics
                self._undo.callback(tensor._array.__setitem__, ..., tensor._array.copy())

    def on_gradients(self, arrived: dict[Any, Tensor]) -> None:
        for leaf in arrived:
            if (tensor := getattr(leaf, "tensor", lambda: None)()) is not None:
                self._restore_later(tensor)

    def on_op(self, call: Call) -> None:
        out, site = call.outputs[0], self.site(call.op)
        if current_mode().node is not None:
            return
        if call.op.name == "cast":
            self._casts.append((site.layer, site.file, site.line))
            return
        self.consumers |= {key: call.op.name for key in self._casts if out.dtype._is_half}
        self._casts.clear()
        if out.dtype._is_half:
            self.half_ops += [] if call.op.name in self.half_ops else [call.op.name]
            self.half_work += out._array.size * (100 if call.op.matrix else 1)
            device = out._device.profile.kind.replace("gpu", "cuda")
            self.facts = {"dtype": out.dtype._name, "device": device, "paddle": isinstance(out, PaddleTensor)}

    def on_unscale(self, grads: Sequence[Tensor], scale: float) -> None:
        raise _Stop

    def on_step(self, optimizer: Any) -> None:
        raise _Stop


def _suspects(trial: _Trial, by: str) -> list[str]:
    """What to try against the first cause, narrowest first."""
    first = trial.trouble[0]
    if by == "ops":
        op = trial.consumers.get((first.layer, first.file, first.line)) if first.op == "cast" else first.op
        ran = trial.half_ops  # an op may overflow only because one before it lost precision
        return [op, *reversed(ran[: ran.index(op)] if op in ran else ran)] if op else []
    parts = first.layer.split(".") if first.layer else []
    return [] if first.layer is None else [".".join(parts[:count]) for count in range(len(parts), -1, -1)]


def _search(run: Callable[[set[str]], _Trial], trial: _Trial, by: str) -> tuple[set[str], _Trial] | None:
    """Add a suspect until the step is healthy, then drop each one that it stays healthy without."""
    chosen: list[str] = []
    while trial.trouble:
        suspect = next((each for each in _suspects(trial, by) if each not in chosen), None)
        if suspect is None:
            return None
        chosen.append(suspect)
        trial = run(set(chosen))
    needed = set(chosen)
    for suspect in chosen[:-1]:  # the last one is what cured it
        if not (without := run(needed - {suspect})).trouble:
            needed, trial = needed - {suspect}, without
    return needed, trial


def prescribe(step: Callable[[], Any], *, by: str | None = None, shadow: bool = False) -> Prescription:
    """Find ops or layers to keep in float32 so that `step()` no longer overflows, and print the code.

    `step` runs a forward pass, with its own `auto_cast`, and may go on to backward. It is called many times,
    so it must use the same batch. It is stopped at its first unscale or optimizer step, and gradients,
    running statistics and the random stream are put back. No member of the answer can be left out.

    Args:
        by: "ops" or "layers". By default both are tried, and the one that leaves more work in half wins.
        shadow: Cure `precision_loss` findings too.
    """
    if not callable(step):
        raise TypeError(f"prescribe: expected a function that runs one step, got {type(step).__name__}")
    one_of("prescribe", "by", by, (None, "ops", "layers"))
    first = _Trial(step, set(), set(), shadow)
    runs = {
        "ops": lambda chosen: _Trial(step, chosen, set(), shadow),
        "layers": lambda chosen: _Trial(step, set(), chosen, shadow),
    }
    ways = [by] if by else list(runs) if first.facts["paddle"] else ["layers"]  # torch has no custom lists
    cures = [(way, *found) for way in ways if first.trouble and (found := _search(runs[way], first, way))]
    result = Prescription([], [], not first.trouble, "", first.trouble)
    if cures:
        way, chosen, _ = max(cures, key=lambda cure: cure[2].half_work)
        names = sorted(chosen)
        if way == "ops":
            code = f"custom_black_list = {names}  # pass it to auto_cast, beside what is on the list already"
        else:
            code = (_PADDLE_CODE if first.facts["paddle"] else _TORCH_CODE).format(
                layers=names, **first.facts
            )
        result = Prescription(
            names if way == "ops" else [], [] if way == "ops" else names, True, code, first.trouble
        )
    print(result)
    return result
