"""Borders. `padding` is one width, or two for each axis from the last back."""

from typing import Any, ClassVar

from ..._tensor import Tensor
from .. import functional as F
from .module import Module
from .utils import _ntuple

__all__ = [
    "CircularPad1d", "CircularPad2d", "ConstantPad1d", "ConstantPad2d", "ReflectionPad1d", "ReflectionPad2d",
    "ReplicationPad1d", "ReplicationPad2d", "ZeroPad1d", "ZeroPad2d",
]  # fmt: skip


class _Pad(Module):
    _rank: ClassVar[int]
    _mode: ClassVar[str]
    value = 0.0

    def __init__(self, padding: Any) -> None:
        super().__init__()
        self.padding = _ntuple(2 * self._rank)(padding)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode, self.value)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPad(_Pad):
    def __init__(self, padding: Any, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


def _family(name: str, mode: str, base: type = _Pad) -> list[Any]:
    members = {
        "__doc__": f"`functional.pad` in mode {mode!r} as a layer.",
        "__module__": __name__,
        "_mode": mode,
    }
    return [type(f"{name}Pad{rank}d", (base,), members | {"_rank": rank}) for rank in (1, 2)]


ZeroPad1d, ZeroPad2d = _family("Zero", "constant")
ConstantPad1d, ConstantPad2d = _family("Constant", "constant", _ConstantPad)
ReflectionPad1d, ReflectionPad2d = _family("Reflection", "reflect")
ReplicationPad1d, ReplicationPad2d = _family("Replication", "replicate")
CircularPad1d, CircularPad2d = _family("Circular", "circular")
