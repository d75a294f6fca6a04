"""Paddle's process-wide flags, and its question about graph mode."""

import copy
import functools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from minitensor._errors import one_of
from minitensor.amp.debugging import DebugMode, TensorCheckerConfig, enable_tensor_checker, statistics
from minitensor.amp.debugging.numerics import checker_config
from minitensor.device import SWITCH_DEFAULTS, DeviceLike, get_switch, set_device, set_switch

_CHECK, _LEVEL, _COUNT = "FLAGS_check_nan_inf", "FLAGS_check_nan_inf_level", "FLAGS_low_precision_op_list"
_TF32 = {"FLAGS_cublas_allow_tf32": ("matmul",), "FLAGS_cudnn_allow_tf32": ("conv", "rnn")}
_flags: dict[str, Any] = {_LEVEL: 0}  # those that have been set


@functools.cache
def _defaults() -> dict[str, Any]:
    """As `python -m oracle.recorder` found them in Paddle."""
    return json.loads(Path(__file__).with_name("flags.json").read_text(encoding="utf-8"))


def _parsed(text: str, default: Any) -> Any:
    return text.lower() in ("1", "t", "true", "y", "yes") if type(default) is bool else type(default)(text)


def set_flags(flags: Mapping[str, Any]) -> None:
    """Set flags by name. All are kept, but only five have an effect.

    `FLAGS_check_nan_inf` runs the tensor checker, and `FLAGS_check_nan_inf_level` is its `DebugMode`.
    `FLAGS_low_precision_op_list` counts ops, for `base.core.get_low_precision_op_list`.
    `FLAGS_cublas_allow_tf32` and `FLAGS_cudnn_allow_tf32` let a chip with TF32 use it, for matmul and for
    convolution. Like any flag, they can also be set in the environment.
    """
    if not isinstance(flags, Mapping):
        raise TypeError(f"set_flags: expected a dict, got {flags!r}")
    for name in flags:
        if not str(name).startswith("FLAGS_"):
            raise ValueError(f"set_flags: a flag's name begins with FLAGS_, got {name!r}")
        if name in _TF32:
            one_of("set_flags", name, flags[name], (True, False))
    if _CHECK in flags or _LEVEL in flags:
        merged = get_flags([_CHECK, _LEVEL]) | dict(flags)
        config = copy.copy(checker_config() or TensorCheckerConfig(True))
        config.enable, config.debug_mode = bool(merged[_CHECK]), DebugMode(merged[_LEVEL])
        config.debug_step = None
        enable_tensor_checker(config)
    if _COUNT in flags:
        statistics.set_counting(bool(flags[_COUNT]))
    for name in flags.keys() & _TF32:
        for switch in _TF32[name]:
            set_switch("tf32", switch, bool(flags[name]))
    _flags.update(flags)


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """The values of flags, by name: as they were set, or else as in the environment, or Paddle's defaults."""
    config, values = checker_config(), {}
    known = _flags | {_CHECK: config is not None, _COUNT: int(statistics.is_counting())}
    known |= {name: get_switch("tf32", switches[0]) for name, switches in _TF32.items()}
    if config is not None:
        known[_LEVEL] = config.debug_mode.value
    for name in [flags] if isinstance(flags, str) else flags:
        if name in known:
            values[name] = known[name]
        elif name not in _defaults():
            raise ValueError(f"get_flags: Paddle has no flag {name!r}, and none of that name has been set")
        else:
            default = _defaults()[name]
            values[name] = _parsed(os.environ[name], default) if os.environ.get(name) else default
    return values


def in_dynamic_mode() -> bool:
    """True: every op runs when it is called."""
    return True


def disable_signal_handler() -> None:
    """No effect: minitensor installs none."""


def disable_static(place: DeviceLike = None) -> None:
    """There is no static mode to leave. If `place` is given, it becomes the current device."""
    set_device(place)


set_flags({n: _parsed(os.environ[n], _defaults()[n]) for n in (_CHECK, _LEVEL, _COUNT) if os.environ.get(n)})
SWITCH_DEFAULTS.update(
    {("tf32", each): _parsed(os.environ[n], False) for n in _TF32 if os.environ.get(n) for each in _TF32[n]}
)
