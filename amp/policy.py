"""Paddle's cast policy: which dtype each op runs in. The dispatcher asks once for each kind of call."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

from minitensor.core.formats import Format, bfloat16, float16, float32
from minitensor.core.mode import Plans
from minitensor.core.tensor import Operand, Tensor
from minitensor.device import Device

CASTABLE = (float16, bfloat16, float32)  # float64, integers and bools are never cast

# Their kernels take float32 parameters beside a half input, so only the first input counts.
_NORMS = ("batch_norm", "layer_norm")

# It outlives its block: Paddle's scaler looks at it later, to switch itself off after bfloat16.
last_dtype = ContextVar("minitensor_last_amp_dtype", default="float16")

# The ops that `prescribe` is trying on the black list of every block.
forced_black = ContextVar("minitensor_forced_black", default=frozenset[str]())


@dataclass(frozen=True)
class Policy:
    """What one `auto_cast` block does."""

    level: str
    dtype: Format
    white: frozenset[str]
    black: frozenset[str]
    promote: bool
    plans: Plans = field(default_factory=Plans, init=False, repr=False, compare=False)

    def choose(self, op: str, inputs: Sequence[Operand], device: Device) -> tuple[Format, str]:
        """The dtype that an op runs in, and the reason."""
        half, profile = self.dtype, device.profile
        if not profile.amp or (half is bfloat16 and not profile.bfloat16):
            return float32, "the device has no such AMP"
        if (op, half.name) in profile.missing_kernels:
            return float32, "the device has no half kernel"
        if op in self.white:
            return half, "white list"
        if op in self.black:
            return float32, "black list"
        if self.level == "OD":
            return float32, "OD casts only the white list"
        if not self.promote:
            return half, "promotion is off"
        for x in inputs[:1] if op in _NORMS else inputs:
            if isinstance(x, Tensor) and x._format is float32:
                return float32, "an input is float32"
        return half, "no input is float32"

    def input_formats(self, op: str, inputs: Sequence[Operand], device: Device) -> Sequence[Format | None]:
        """The dtype to cast each input to, or None to leave it."""
        target = self.choose(op, inputs, device)[0]
        chosen = inputs[:1] if op in _NORMS and target is not float32 else inputs
        return [target if isinstance(x, Tensor) and x._format in CASTABLE else None for x in chosen]
