"""The words of the findings about inf and NaN. Each sentence is built from what was seen in this run."""

import math

import numpy as np

from minitensor._common.adapters import Adapter
from minitensor.core.formats import Format, float16
from minitensor.core.rounding import Array, widen
from minitensor.device import Profile

from ._causes import Cause
from ._range import Ranges
from .tracker import Site, Tracker

UNSKIPPED = (
    "The optimizer steps on a gradient that holds inf or NaN, which spoils the weights. Unscaling only notes "
    "an overflow. Call scaler.step(optimizer), which skips such a step, in place of optimizer.step()."
)


def counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'' if count == 1 else 's'}"


def place(site: Site) -> str:
    return f"{site.op} in layer {site.layer}" if site.layer else f"{site.op} at line {site.line}"


def number(value: float) -> str:
    """Six digits, or all of them for a power of two, since a scale may be typed in again."""
    return f"{value:.0f}" if 1e6 <= value < 2.0**64 and math.log2(value) % 1 == 0 else f"{value:g}"


def _beyond(cause: Cause) -> str:
    return f"{number(cause.value)}, and {cause.dtype.name} ends at {cause.dtype.max:g}"


def _is_narrowed(cause: Cause) -> bool:
    return cause.matrix and cause.profile.matmul_dtype != "float32"


def is_silent(profile: Profile) -> bool:
    """Whether an overflow shows neither in the values nor in a flag."""
    return profile.saturates and not profile.float_status


def _on_saturation(cause: Cause) -> str:
    if not cause.saturates:
        return ""
    stores, fate = " This chip stores the largest number or 0 instead", cause.fate
    trains = fate.applied and cause.trains and not cause.only_read
    goes_on = f"so {'training' if trains else 'the run'} goes on with wrong values."
    if is_silent(cause.profile):
        return f"{stores}, and has no flag, {goes_on}"
    if cause.skips:
        return (
            f"{stores} and raises its flag. The scaler does not clear that between this op and its check, "
            "so the step is skipped and the scale falls for nothing."
        )
    if cause.erased:
        who = (
            "the scaler clears before backward"
            if cause.erased_by_scaler
            else f"line {cause.erased[1]} clears"
        )
        return f"{stores} and raises its flag, which {who}{'.' if fate.skipped else f', {goes_on}'}"
    return (
        f"{stores} and raises its flag. The step was then skipped."
        if fate.skipped
        else f"{stores}, {goes_on}"
    )


def forward(cause: Cause, tracker: Tracker) -> str:
    op, half, dialect = cause.site.op, cause.dtype.name, tracker.dialect
    otherwise = or_bfloat16(dialect, cause.profile)
    true = f"The true value is {_beyond(cause)}."
    no_scale = " No loss scale can help." * tracker.has_scaler
    if cause.injected:
        text = f"An overflow was injected into {op}."
    elif cause.inherited and cause.skips and cause.value == -math.inf:
        text = f"{op} was given -inf. If it is a mask, use -1e4."
    elif cause.inherited:
        text = (
            f"{op} gave {cause.value} from an input that already held inf or NaN. Check the data and the "
            "weights, and that no row of an attention mask hides everything."
        )
    elif cause.masks > 1:
        text = (
            f"Two masks are added, and their sum is beyond {half}, which ends at {cause.dtype.min:g}. Fill "
            "one mask with the other (masked_fill, or minimum) rather than adding them, and use a smaller "
            "value, such as half of that, so that the scores can be added too."
        )
    elif not math.isfinite(cause.value):
        text = (
            f"{op} gave {cause.value}, and would from these inputs in float32 too. Guard it against a zero "
            "or a negative input, with an epsilon or a floor."
        )
    elif cause.dtype.is_float8:
        text = f"{true} {scale_for_float8(cause.dtype)}"
    elif cause.of_gradient:
        text = f"{true} It comes from a gradient: unscale the gradients first, and do such sums in float32."
    elif cause.masks:
        what = "The value being cast is" if op == "cast" else "With the mask added, a score is"
        smaller = "-1e4" if cause.dtype is float16 else f"{cause.dtype.min / 2:.3g}"
        text = f"{what} {_beyond(cause)}. Give the mask a smaller value, such as {smaller}."
    elif cause.dtype.max > 1e38:
        text = f"{true}{no_scale} Rescale or clip the input."
    elif _is_narrowed(cause):
        text = f"{true}{no_scale}{narrow_matrices(cause.profile)}"
    elif op == "cast":
        text = (
            f"The value being cast is {_beyond(cause)}.{no_scale} "
            f"{'If it is a mask, use -1e4. ' * (cause.value < 0)}"
            f"Keep what uses it in float32 (minitensor prescribe finds the least){otherwise}."
            f"{narrow_matrices(cause.profile)}"
        )
    elif cause.site.layer is None and not dialect.has_op_lists:  # so there is nothing to prescribe
        text = f"{true}{no_scale} Keep this op in float32, by casting its inputs outside autocast{otherwise}."
    else:
        text = (
            f"{true}{no_scale} Keep this op or its layer in float32 (minitensor prescribe finds the least "
            f"that will do){otherwise}."
        )
    return text + _on_saturation(cause)


def vanished(cause: Cause, tracker: Tracker) -> str:
    assert cause.vanished is not None
    site, exact, rounded, dtype, constant = cause.vanished
    op, elsewhere = cause.site.op, f" at line {cause.site.line}" * (cause.site[4:6] != site[4:6])
    what = (
        f"the gradient of {op}{elsewhere} is" if cause.site.phase == "backward" else f"{op}{elsewhere} gives"
    )
    if exact == constant and np.float32(exact) == rounded:
        return (
            f"{exact!r} is {rounded:g} even in float32, so its epsilon is lost and {what} {cause.value}. Add "
            f"the epsilon after the subtraction, or use one of {dtype.eps:.0e} or more."
            f"{_on_saturation(cause)}"
        )
    then = f"so {what} {cause.value}, where float32 would stay finite."
    if constant is None:
        cure = f"Compute from here to the {op} in float32, or guard it with an epsilon of 1e-4 or more."
        if rounded:
            cure = f"Compute from here to the {op} in float32."
        return f"{exact:.9g} becomes {rounded:g} in {dtype.name}, {then} {cure}{_on_saturation(cause)}"
    least = (
        f"a bound at least {dtype.eps:.0e} away from {rounded:g}" if rounded else "an epsilon of 1e-4 or more"
    )
    what = "it" if math.isclose(constant, exact, rel_tol=1e-6) else f"{exact:.8g}"
    return (
        f"The epsilon or bound {constant:.8g} is lost in {dtype.name}: {what} rounds to {rounded:g}, "
        f"{then} Use {least}, or compute this in float32.{_on_saturation(cause)}"
    )


def update(cause: Cause, tracker: Tracker) -> str:
    scaler = " A scaler checks only gradients, so it cannot prevent that." * tracker.has_scaler
    return (
        f"The update took this weight out of the range of {cause.dtype.name}, which ends at "
        f"{cause.dtype.max:g}.{scaler} Lower the learning rate or clip the gradients, and check the "
        f"optimizer's epsilon.{_on_saturation(cause)}"
    )


def unscalable(cause: Cause, tracker: Tracker) -> str:
    no_scale = ", so no loss scale can make it finite" * tracker.has_scaler
    if cause.inherited:
        return (
            f"The derivative of {cause.site.op} gave {cause.value} because it was handed an inf or NaN that "
            f"no op made{no_scale}. Check any hook or hand-written backward just after this op, and the "
            "op's own inputs."
        )
    return (
        f"The gradient of {cause.site.op} is {cause.value} before any rounding{no_scale}. Keep its input "
        "away from the singular point, as in sqrt(x + 1e-6)."
    )


def cleared(cause: Cause) -> str:
    return (
        f"This line clears the float status, after the gradient of {place(cause.site)} had saturated and "
        "raised it. So the overflow went unseen, and the step was applied with a wrong gradient. Clear it "
        "once for each step, before the first micro-batch, and read it after the last."
    )


class Search:
    """Gradients that overflow because the loss scale is too high, and what became of their steps."""

    def __init__(self, cause: Cause, tracker: Tracker, ranges: Ranges) -> None:
        self._first, self._tracker, self._ranges = cause, tracker, ranges
        self._scale, self._dynamic = tracker.scale, tracker.dynamic and not is_silent(cause.profile)
        self._fate, self._applied, self._skipped = cause.fate, False, 0
        self._bound = self._room(cause)
        self.expected = "error" if not self._dynamic else "info" if self._bound >= 1 else "warning"

    def _room(self, cause: Cause) -> float:
        ratio = cause.dtype.max / abs(cause.value) if math.isfinite(cause.value) else 0.5
        return 2.0 ** math.floor(math.log2(self._tracker.scale * min(ratio, 0.999)))

    def add(self, cause: Cause) -> None:
        self._bound = min(self._bound, self._room(cause))
        if cause.fate is not self._fate:
            self._applied, self._skipped = self._outcomes()
            self._fate = cause.fate

    def _outcomes(self) -> tuple[bool, int]:
        fate = self._fate
        return self._applied or (fate.applied and not fate.skipped), self._skipped + fate.skipped

    def words(self) -> tuple[str, str]:
        cause, tracker, (applied, skipped) = self._first, self._tracker, self._outcomes()
        bound, scaled = min(self._bound, self._ranges.high()), cause.fate.scale is not None
        at = f", at loss scale {number(self._scale)}" * scaled
        what = (
            "Accumulated gradients add up to"
            if cause.site.op == "grad_accumulation"
            else "A gradient reached"
        )
        text = f"{what} {_beyond(cause) if math.isfinite(cause.value) else 'beyond float32'}{at}."
        safe = f" The largest safe scale is at most {number(bound)}."
        if cause.injected:
            text, safe = f"An overflow was injected{at}.", ""
        elif not scaled:
            safe = f" The loss, with any factor that the script adds, must shrink {number(1 / bound)} times."
        if cause.site.op == "grad_accumulation":
            safe += f" {tracker.dialect.accumulate_wide}."

        if is_silent(cause.profile):
            return (
                "error",
                f"{text}{safe} This chip shows no inf and has no flag, so no scaler can tell: "
                "fix a lower scale.",
            )
        if cause.fate.forced:
            return "error", f"{text}{safe} The step was applied all the same."
        if applied and (self._dynamic or cause.erased):
            return "error", f"{text}{safe} The overflow went unseen, and the step was applied all the same."
        if not scaled and skipped and not applied:
            return "info", f"{text}{safe} The script skipped that step, as it should."
        if scaled and self._bound < 1:
            cure = (
                f".{narrow_matrices(cause.profile)}"
                if _is_narrowed(cause)
                else ", or keep this op in float32."
            )
            return (
                self.expected,
                f"{text}{safe} The gradient is too large even unscaled: shrink the loss{cure}",
            )
        if not self._dynamic:
            outcome = "The step was applied with it" if applied else "Nothing here will lower the scale"
            return "error", f"{text}{safe} {outcome}: {tracker.dialect.scale_dynamically}."
        if tracker.restarts and skipped:
            return "info", f"{text}{safe} The scalers skipped {counted(skipped, 'step')} in all."
        if not skipped or not tracker.applied or bound < 1:
            return "info", f"{text}{safe} The scaler skips such steps and lowers the scale."
        steps = counted(skipped, "step")
        if tracker.last_applied_scale == bound and not cause.injected:
            return "info", (
                f"{text} The scaler skipped {steps} and found the largest safe scale, {number(bound)}. That "
                "is harmless; begin at that scale to save the skips."
            )
        return "info", f"{text}{safe} The scaler skipped {steps} and lowered the scale, which is harmless."


def stale(cause: Cause, dialect: Adapter) -> str:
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
        "No scaler can undo that, and it shows only in eval mode. Cure the overflow, then "
        "restore the statistics from a checkpoint."
    )


def or_bfloat16(dialect: Adapter, profile: Profile) -> str:
    """The end of a sentence of advice, where there is such a way out."""
    return ", or use bfloat16" if profile.bfloat16 and dialect.has_bfloat16 else ""


def scale_for_float8(dtype: Format) -> str:
    return f"Before the cast, divide the tensor by a scale: its largest size over {dtype.max:g}."


def narrow_matrices(profile: Profile) -> str:
    """A further sentence, on a chip where keeping a matrix product in float32 is no cure."""
    if profile.matmul_dtype == "float32":
        return ""
    return (
        f" This chip runs even float32 matmul and convolution in {profile.matmul_dtype}, so their inputs and "
        "results must be made small enough: normalize the data, or divide an input before the product."
    )
