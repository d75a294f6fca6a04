"""Paddle's process-wide flags, and its question about graph mode."""

from collections.abc import Mapping, Sequence
from typing import Any

from minitensor.amp.debugging import TensorCheckerConfig, enable_tensor_checker
from minitensor.device import DeviceLike, set_device

_CHECK, _LEVEL = "FLAGS_check_nan_inf", "FLAGS_check_nan_inf_level"
_flags: dict[str, Any] = {_CHECK: False, _LEVEL: 0, "FLAGS_cudnn_deterministic": False}


def set_flags(flags: Mapping[str, Any]) -> None:
    """`FLAGS_check_nan_inf` and its `_level` run the tensor checker. Others are kept, and have no effect."""
    if not isinstance(flags, Mapping):
        raise TypeError(f"set_flags: expected a dict, got {flags!r}")
    for name in flags:
        if not str(name).startswith("FLAGS_"):
            raise ValueError(f"set_flags: a flag's name begins with FLAGS_, got {name!r}")
    merged = _flags | dict(flags)
    if _CHECK in flags or _LEVEL in flags:
        enable_tensor_checker(TensorCheckerConfig(bool(merged[_CHECK]), merged[_LEVEL]))
    _flags.update(flags)


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """The values of flags that were set, by name."""
    names = [flags] if isinstance(flags, str) else list(flags)
    if unknown := [name for name in names if name not in _flags]:
        raise ValueError(f"get_flags: {unknown[0]} has not been set; there are {', '.join(_flags)}")
    return {name: _flags[name] for name in names}


def in_dynamic_mode() -> bool:
    """True: every op runs when it is called."""
    return True


def disable_static(place: DeviceLike = None) -> None:
    """There is no static mode to leave. If `place` is given, it becomes the current device."""
    set_device(place)
