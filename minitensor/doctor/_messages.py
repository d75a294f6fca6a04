"""The words of the findings about inf and NaN: what happened, with the true value, and what to do."""

import math
from typing import TYPE_CHECKING

import numpy as np

from minitensor._common.adapters import Adapter
from minitensor.core.rounding import Array, widen
from minitensor.device import Profile

if TYPE_CHECKING:
    from ._overflow import Cause


def number(value: float) -> str:
    """Six digits, or all of them for a whole number that a person could read, such as a scale."""
    return f"{value:.0f}" if 1e6 <= abs(value) < 1e9 and value % 1 == 0 else f"{value:g}"


def _beyond(cause: "Cause") -> str:
    return f"{number(cause.value)}, and {cause.dtype.name} ends at {cause.dtype.max:g}"


def _is_narrowed(cause: "Cause") -> bool:
    return cause.matrix and cause.profile.matmul_dtype != "float32"


def is_silent(profile: Profile) -> bool:
    """Whether an overflow shows neither in the values nor in a flag."""
    return profile.saturates and not profile.float_status


def _on_saturation(cause: "Cause") -> str:
    stores = " This chip stores the largest number or 0 instead"
    if not cause.saturates:
        return ""
    if is_silent(cause.profile):
        return f"{stores}, and has no flag, so training goes on with wrong values."
    if cause.skips:
        return (
            f"{stores} and raises its flag. The scaler does not clear that between this op and its check, "
            "so the step is skipped and the scale falls for nothing."
        )
    return (
        f"{stores} and raises its flag, which a scaler clears before backward, so training goes on with "
        "wrong values."
    )


def forward(cause: "Cause", dialect: Adapter) -> str:
    op, half = cause.site.op, cause.dtype.name
    otherwise = or_bfloat16(dialect, cause.profile)
    if cause.injected:
        text = f"An overflow was injected into {op}."
    elif cause.inherited and cause.skips and cause.value == -math.inf:
        text = f"{op} was given -inf. If it is a mask, use -1e4."
    elif cause.inherited:
        text = (
            f"{op} gave {cause.value} from an input that already held inf or NaN. Check the data and the "
            "weights, and that no row of an attention mask hides everything."
        )
    elif not math.isfinite(cause.value):
        text = (
            f"{op} gave {cause.value}, as it would from these inputs in any precision. Guard it against a "
            "zero or a negative input, and note that float16 rounds an epsilon under 3e-08 to zero."
        )
    elif cause.of_gradient:
        text = (
            f"The true value is {_beyond(cause)}. It comes from a gradient: unscale the gradients first, "
            "and do such sums in float32."
        )
    elif not cause.dtype.is_narrow or half == "bfloat16":
        text = f"The true value is {_beyond(cause)}. No loss scale can help: rescale or clip the input."
    elif _is_narrowed(cause):
        text = f"The true value is {_beyond(cause)}. No loss scale can help.{narrow_matrices(cause.profile)}"
    elif op == "cast":
        text = (
            f"The value being cast is {_beyond(cause)}. No loss scale can help. If it is a mask, use -1e4; "
            f"otherwise keep what uses it in float32 ({dialect.prescribe} finds the least){otherwise}."
            f"{narrow_matrices(cause.profile)}"
        )
    else:
        text = (
            f"The true value is {_beyond(cause)}. No loss scale can help. Keep this op or its layer in "
            f"float32 ({dialect.prescribe} finds the least that will do){otherwise}."
        )
    return text + _on_saturation(cause)


def update(cause: "Cause") -> str:
    return (
        f"The update took this weight out of the range of {cause.dtype.name}, which ends at "
        f"{cause.dtype.max:g}. A scaler checks only gradients, so it cannot prevent that. Lower the "
        f"learning rate or clip the gradients, and check the optimizer's epsilon.{_on_saturation(cause)}"
    )


def unscalable(cause: "Cause") -> str:
    if cause.inherited:
        return (
            f"The derivative of {cause.site.op} gave {cause.value} because it was handed an inf or NaN that "
            "no op made, so no loss scale can help. Check any hook or hand-written backward just after this "
            "op, and the op's own inputs."
        )
    return (
        f"The gradient of {cause.site.op} is {cause.value} before any rounding, so no loss scale can make it "
        "finite. Keep its input away from the singular point, as in sqrt(x + 1e-6)."
    )


def _overflowed(cause: "Cause", scale: float) -> str:
    if cause.injected:
        return f"An overflow was injected at loss scale {number(scale)}."
    what = "Accumulated gradients add up to" if cause.site.op == "grad_accumulation" else "A gradient reached"
    size = _beyond(cause) if math.isfinite(cause.value) else "beyond float32"
    return f"{what} {size}" + (f", at loss scale {number(scale)}." if scale != 1 else ".")


def headroom(cause: "Cause", scale: float) -> float:
    ratio = cause.dtype.max / abs(cause.value) if math.isfinite(cause.value) else 0.5
    return 2.0 ** math.floor(math.log2(scale * ratio))


def scale_search(cause: "Cause", scale: float, searching: bool, dialect: Adapter) -> str:
    text = f"{_overflowed(cause, scale)} The largest safe scale is at most {number(headroom(cause, scale))}."
    if cause.site.op == "grad_accumulation":
        text += f" {dialect.accumulate_wide}."
    if headroom(cause, scale) < 1:
        cure = (
            f".{narrow_matrices(cause.profile)}" if _is_narrowed(cause) else ", or keep this op in float32."
        )
        return f"{text} The gradient is too large even unscaled: shrink the loss{cure}"
    if is_silent(cause.profile):
        return f"{text} This chip shows no inf and has no flag, so no scaler can tell: fix a lower scale."
    if searching:
        return f"{text} The scaler skips such steps and lowers the scale, which is harmless."
    return f"{text} Nothing here will lower the scale: {dialect.scale_dynamically}."


def settled(cause: "Cause", scale: float, safe: float) -> str:
    return (
        f"{_overflowed(cause, scale)} The scaler skipped steps until it found the largest safe scale, "
        f"{number(safe)}. That is harmless; begin at that scale to save the skips."
    )


def stale(cause: "Cause", dialect: Adapter) -> str:
    origin = cause.site
    if cause.saturates:
        return (
            f"A gradient still holds what {origin.op} saturated at step {origin.step}. It is finite and "
            "raises no flag, so the optimizer will apply it. Clear the gradients after skipped steps as "
            f"well, with {dialect.clear_gradients}."
        )
    return (
        f"A gradient still holds the inf or NaN that {origin.op} made at step {origin.step}, so every later "
        "step is spoilt too. Clear the gradients after skipped steps as well, with "
        f"{dialect.clear_gradients}: multiplying by 0 keeps a NaN."
    )


def poisoned(values: Array) -> str:
    wide = widen(values).ravel()
    return (
        f"BatchNorm's running statistics took in an overflow, and now hold {wide[np.abs(wide).argmax()]:g}. "
        "Skipping the step does not undo that, and it shows only in eval mode. Cure the overflow, then "
        "restore the statistics from a checkpoint."
    )


def or_bfloat16(dialect: Adapter, profile: Profile) -> str:
    """The end of a sentence of advice, where there is such a way out."""
    return ", or use bfloat16" if profile.bfloat16 and dialect.has_bfloat16 else ""


def narrow_matrices(profile: Profile) -> str:
    """A further sentence, on a chip where keeping a matrix product in float32 is no cure."""
    if profile.matmul_dtype == "float32":
        return ""
    return (
        f" This chip runs even float32 matmul and convolution in {profile.matmul_dtype}, so their inputs and "
        "results must be scaled to fit."
    )
