"""float8, TF32 and HF32. They are coarse on purpose, so only what goes beyond their rounding is reported."""

from collections import Counter
from typing import Any

import numpy as np

from minitensor.core.formats import FORMAT_OF, float32
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call
from minitensor.core.rounding import Array, ignore_float_errors, widen
from minitensor.core.tensor import Tensor
from minitensor.device import chosen_switches

from ._messages import scale_for_float8
from ._report import Check, Report
from .coverage import short_float_of
from .tracker import Site, Tracker

_FLUSHED = 0.25  # of the sum of sizes
_FEW_TERMS = 4  # as when points are turned or projected, or positions meet frequencies
_OFF_BY = 0.05  # of a pixel, a metre or a radian. Activations are too small to be this far off.


class Float8Ranges(Check):
    """A cast to float8 may saturate or flush, and leave no inf and no flag."""

    def on_op(self, call: Call) -> None:
        if call.outputs[0]._format.is_float8 and not call.op.moves:
            self._compare(self._tracker.site(call.op), call.exact(), call.outputs[0]._array)

    def on_constant(self, exact: Array, rounded: Array) -> None:
        if FORMAT_OF[rounded.dtype].is_float8:
            self._compare(self._tracker.here("cast"), exact, rounded)

    def _compare(self, site: Site, exact: Array, rounded: Array) -> None:
        dtype, kept = FORMAT_OF[rounded.dtype], widen(rounded)
        sizes = np.abs(
            np.where(np.isfinite(widen(exact)) & np.isfinite(kept), widen(exact), 0.0), dtype=float
        )
        largest, cure = sizes.max(initial=0), scale_for_float8(dtype)
        if largest > dtype.max * (1 + dtype.eps):
            message = (
                f"Values reach {largest:g}, and {dtype.name} ends at {dtype.max:g}. That is stored instead, "
                f"with no inf to show it. {cure} If saturation is meant, clamp first."
            )
            # A scale from earlier steps is often a little too high.
            severity = "error" if largest > 2 * dtype.max else "warning"
            self._report._add("float8_overflow", severity, site, message, by_line=True)
        elif (lost := sizes[kept == 0]).sum() > _FLUSHED * sizes.sum():
            message = (
                f"{np.count_nonzero(lost) / np.count_nonzero(sizes):.0%} of these values become 0 in "
                f"{dtype.name}, since even the largest is only {largest:.3g}. {cure}"
            )
            self._report._add("float8_underflow", "warning", site, message, by_line=True)


class ShortFloats(Check):
    """A layer does not mind TF32 or HF32. Coordinates and positions do."""

    def __init__(self, tracker: Tracker, report: Report) -> None:
        super().__init__(tracker, report)
        self._looks: Counter[tuple[str, int]] = Counter()
        self._told = False

    def on_op(self, call: Call) -> None:
        out = call.outputs[0]
        if not call.op.matrix or out._format is not float32 or current_mode().node is not None:
            return
        profile = out._device.profile
        if short := short_float_of(call):
            self._check_error(call, short.upper())
        elif not self._told and profile.name == "gpu" and _asked_for_tf32(call.op.switch):
            self._told = True
            message = (
                "The script allows TF32, which the plain gpu does not have, so float32 products are more "
                "exact here than on an A100 or later. To test them, use --device a100 or h100."
            )
            self._report._add("not_simulated", "info", self._tracker.site(call.op), message)

    @ignore_float_errors
    def _check_error(self, call: Call, short: str) -> None:
        tensors: Any = [x for x in call.inputs if isinstance(x, Tensor)]
        if call.op.switch != "matmul" or not call.op.takes_unit or any(map(self._tracker.owner, tensors)):
            return
        first = tensors[1 if "alpha" in call.attrs else 0]._array  # addmm begins with its addend
        if first.shape[-2 if call.attrs.get("flip_x") and first.ndim > 1 else -1] > _FEW_TERMS:
            return
        site = self._tracker.site(call.op)
        self._looks[line := (site.file, site.line)] += 1
        if self._looks[line] > 16 and self._looks[line] % 16:
            return
        exact, found = call.exact().ravel(), call.outputs[0]._array.ravel()
        errors = np.nan_to_num(np.abs(found - exact), posinf=0)
        if errors.max(initial=0) > _OFF_BY:
            worst = errors.argmax()
            switch = (
                "torch.npu.matmul.allow_hf32"
                if short == "HF32"
                else "torch.backends.cuda.matmul.allow_tf32, or Paddle's FLAGS_cublas_allow_tf32,"
            )
            message = (
                f"This float32 product runs in {short}, which keeps 3 or 4 digits of each input: it has "
                f"{found[worst]:g} where float32 gives {exact[worst]:g}. For coordinates or positions, turn "
                f"{switch} off around this line, or write it as multiplications and a sum."
            )
            self._report._add("short_float", "warning", site, message, by_line=True)


def _asked_for_tf32(switch: str) -> bool:
    """Convolution has it by default, which is no news."""
    return switch == "matmul" and chosen_switches.get().get(("tf32", switch), False)
