"""The four optimization levels, and the rules for overriding what they choose."""

import contextlib
from dataclasses import dataclass, fields, replace
from typing import Any

from torch import dtype as DType
from torch import float16, float32

from minitensor.amp.loss_scale import as_float32


@dataclass(frozen=True)
class Properties:
    """What `initialize` settled on."""

    enabled: bool = False
    opt_level: str | None = None
    cast_model_type: Any = None
    patch_torch_functions: bool = False
    keep_batchnorm_fp32: bool | None = None
    master_weights: bool | None = None
    loss_scale: float | str = 1.0
    combine_grad: bool | None = None
    combine_ddp: bool | None = None
    ddp_replica_count: int = 4
    check_combined_tensors: bool | None = None
    user_cast_preferred: bool | None = None

    def __str__(self) -> str:
        return "\n".join(f"{field.name:22} : {getattr(self, field.name)}" for field in fields(self))


LEVELS = {
    "O0": Properties(True, "O0", float32, False, None, False, 1.0),
    "O1": Properties(True, "O1", None, True, None, None, "dynamic"),
    "O2": Properties(True, "O2", float16, False, True, True, "dynamic"),
    "O3": Properties(True, "O3", float16, False, False, False, 1.0),
}
SUMMARIES = {
    "O0": "Pure FP32 training.",
    "O1": "FP32 weights, with automatic casts around functions.",
    "O2": "FP16 training with FP32 batchnorm and FP32 master weights.",
    "O3": "Pure FP16 training.",
}


def properties_of(opt_level: str, **overrides: Any) -> Properties:
    """A level's properties, with the overrides that are not None. Raise if they do not go together."""
    if not isinstance(opt_level, str) or opt_level not in LEVELS:
        raise RuntimeError(
            f"Unexpected optimization level {opt_level}. Options are 'O0', 'O1', 'O2', 'O3', "
            "each the letter O and a digit."
        )
    given = {name: value for name, value in overrides.items() if value is not None}
    if "keep_batchnorm_fp32" in given:
        given["keep_batchnorm_fp32"] = _as_bool(given["keep_batchnorm_fp32"])
    if given.get("loss_scale", "dynamic") != "dynamic":
        given["loss_scale"] = usable_scale("loss_scale", given["loss_scale"])
    chosen = replace(LEVELS[opt_level], **given)
    if objection := _objection(chosen, given):
        raise RuntimeError(f"amp.initialize at {opt_level}: {objection}")
    return chosen


def usable_scale(argument: str, value: Any) -> float:
    """`value` as a float. Raise if no loss could be scaled by it."""
    with contextlib.suppress(TypeError, ValueError):
        if 0 < as_float32(float(value)) < float("inf"):
            return float(value)
    raise ValueError(f"amp.initialize: {argument} must be a positive float32 number, got {value!r}")


def _as_bool(value: Any) -> bool:
    if str(value) not in ("True", "False"):
        raise AssertionError(f"keep_batchnorm_fp32 must be a bool, 'True', 'False' or None, got {value!r}")
    return str(value) == "True"


def _objection(it: Properties, given: dict[str, Any]) -> str | None:
    level, dtype = it.opt_level, it.cast_model_type
    if dtype and not (isinstance(dtype, DType) and dtype.is_floating_point):
        return f"cast_model_type must be a floating torch.dtype, got {dtype!r}"
    if level == "O1":
        if dtype and dtype is not float32:
            return f"the weights stay float32, so cast_model_type cannot be {dtype}; use O2"
        for name in "keep_batchnorm_fp32", "master_weights":
            if name in given:
                return f"the weights stay float32, so {name} must be None, got {given[name]}"
    for name in "patch_torch_functions", "user_cast_preferred":
        if getattr(it, name) and level != "O1":
            return f"{name}=True needs O1"
    for name in "combine_grad", "check_combined_tensors":
        if getattr(it, name) and (reason := why_not_combined(it)):
            return f"{name} {reason}"
    if it.combine_ddp and not it.combine_grad:
        return "combine_ddp needs combine_grad=True"
    return None


def why_not_combined(it: Properties) -> str | None:
    """Why gradients cannot live in flat buffers, if they cannot."""
    if it.opt_level not in ("O1", "O2"):
        return "is only for O1 and O2"
    return "needs master weights under O2" if it.opt_level == "O2" and not it.master_weights else None
