"""Paddle's cast policy: which dtype each op runs in. The dispatcher asks it before every op."""

from collections.abc import Sequence
from dataclasses import dataclass

from minitensor.core.dtypes import DType, bfloat16, float16, float32
from minitensor.core.tensor import Operand, Tensor
from minitensor.device._registry import Device

CASTABLE = (float16, bfloat16, float32)  # float64, integers and bools are never cast

# Their kernels take float32 parameters beside a half input, so only the first input counts.
_NORMS = ("batch_norm", "layer_norm")


@dataclass(frozen=True)
class Policy:
    """What one `auto_cast` block does."""

    level: str
    dtype: DType
    white: frozenset[str]
    black: frozenset[str]
    promote: bool

    def choose(self, op: str, inputs: Sequence[Operand], device: Device) -> tuple[DType, str]:
        """The dtype that an op runs in, and the reason."""
        half, profile = self.dtype, device.profile
        if not profile.amp or (half is bfloat16 and not profile.bfloat16):
            return float32, "the device has no such AMP"
        if (op, half._name) in profile.missing_kernels:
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
            if isinstance(x, Tensor) and x.dtype is float32:
                return float32, "an input is float32"
        return half, "no input is float32"

    def input_dtypes(self, op: str, inputs: Sequence[Operand], device: Device) -> Sequence[DType | None]:
        """The dtype to cast each input to, or None to leave it."""
        target = self.choose(op, inputs, device)[0]
        return cast_all(inputs[:1] if op in _NORMS and target is not float32 else inputs, target)


def cast_all(inputs: Sequence[Operand], target: DType) -> Sequence[DType | None]:
    """`target` for each input that AMP may cast and that has another dtype; nothing, if there is none."""
    targets = [
        target if isinstance(x, Tensor) and (dtype := x.dtype) is not target and dtype in CASTABLE else None
        for x in inputs
    ]
    return targets if target in targets else ()
