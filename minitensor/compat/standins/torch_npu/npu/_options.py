"""The NPU's settings. All are accepted, but only the deterministic level has an effect."""

from types import SimpleNamespace
from typing import Any

from minitensor._errors import one_of, warn
from minitensor.device import is_deterministic, set_deterministic

__all__ = [
    "aclnn", "config", "conv", "is_jit_compile_false", "matmul", "set_compile_mode",
    "set_deterministic_level", "set_option",
]  # fmt: skip

# HF32's width is not published, so float32 products are never rounded to it.
matmul = SimpleNamespace(allow_hf32=False)
conv = SimpleNamespace(allow_hf32=True)
aclnn = SimpleNamespace(allow_hf32=True)
config = SimpleNamespace(allow_internal_format=False)

_jit_compile = False


def set_option(option: dict[str, Any]) -> None:
    """No effect. The profile decides what `ACL_PRECISION_MODE` would."""
    if not isinstance(option, dict):
        raise TypeError(f"npu option must be a dict, got {type(option).__name__}")


def set_compile_mode(jit_compile: bool = False) -> None:
    """No effect, but on `is_jit_compile_false`."""
    global _jit_compile
    _jit_compile = bool(jit_compile)


def is_jit_compile_false() -> bool:
    """Whether `set_compile_mode` has left compiling off."""
    return not _jit_compile


def set_deterministic_level(level: int) -> None:
    """Turn the deterministic switch off with 0, or on with 1, 2 or 3, which are all the same here."""
    enabled = one_of("set_deterministic_level", "level", level, range(4)) > 0
    if enabled != is_deterministic():
        warn(f"deterministic level {level} also sets torch.use_deterministic_algorithms({enabled})")
        set_deterministic(enabled)
