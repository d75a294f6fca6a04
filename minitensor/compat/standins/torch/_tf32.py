"""torch's two sets of switches for TF32: `allow_tf32`, and the newer `fp32_precision`.

The newer are a tree, in which "none" means "as the parent says". They decide, and the older set them.
"""

import os
import sys
from types import ModuleType
from typing import Any

from minitensor._common.placeholders import KeepsItsNames
from minitensor._errors import UpstreamWarning, warn
from minitensor.device import SWITCH_DEFAULTS, chosen_switches, set_switch

_PARENTS = {"matmul": "cuda", "conv": "cuda", "rnn": "cuda", "cuda": "all"}
_DEFAULTS = {
    "all": "none", "cuda": "none", "matmul": "none", "conv": "default", "rnn": "default",
    "matmul_precision": "highest", "cudnn_tf32": True, "cudnn_enabled": True,
}  # fmt: skip

if os.environ.get("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE") == "1":
    _DEFAULTS |= {"matmul": "tf32", "matmul_precision": "high"}
    SWITCH_DEFAULTS["tf32", "matmul"] = True


def state() -> dict[str, Any]:
    """It is kept with the engine's switches, so that whatever resets those resets it too."""
    chosen = chosen_switches.get()
    return {name: chosen.get(("torch", name), default) for name, default in _DEFAULTS.items()}


def change(**changes: Any) -> None:
    chosen_switches.set(chosen_switches.get() | {("torch", name): value for name, value in changes.items()})
    for switch in "matmul", "conv", "rnn":  # without cuDNN, everything is cuBLAS's
        set_switch("tf32", switch, precision(switch if state()["cudnn_enabled"] else "matmul") == "tf32")


def precision(node: str) -> str:
    own = state()[node]
    if own not in ("none", "default") or node == "all":
        return own
    inherited = precision(_PARENTS[node])
    return "tf32" if own == "default" and inherited == "none" else inherited.replace("bf16", "none")


def fp32_precision(node: str) -> property:
    def choose(_: object, value: str) -> None:
        choices = "none", "ieee", "tf32", *["bf16"] * (node == "all")
        if value not in choices:
            raise RuntimeError(f"fp32_precision must be one of {', '.join(choices)}, got {value!r}")
        change(**{node: value})

    return property(lambda _: precision(node), choose, doc='"tf32", "ieee", or "none" to follow its parent.')


def allowed(older: bool, *nodes: str) -> bool:
    """What an older getter answers, where its own setting says `older`."""
    answers = [precision(node) == "tf32" for node in nodes]
    if set(answers) != {older}:
        warn(
            "TF32 was set through fp32_precision and is read through the older switches; real torch raises",
            UpstreamWarning,
        )
    return all(answers)


def set_matmul_precision(name: str) -> None:
    change(matmul_precision=name, matmul="ieee" if name == "highest" else "tf32")


def checked_bool(name: str, value: bool) -> bool:
    if not isinstance(value, bool):
        raise RuntimeError(f"{name} expects a bool, but got {type(value).__name__}")
    return value


def give_properties(module: str, **properties: property) -> None:
    """Have a module act when these attributes of it are set."""

    def names(self: ModuleType) -> list[str]:
        return [*vars(self), *properties]

    sys.modules[module].__class__ = type("module", (KeepsItsNames,), {**properties, "__dir__": names})
