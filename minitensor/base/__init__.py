"""The parts of Paddle's framework layer that scripts reach for (`paddle.base`)."""

from . import core, param_attr
from ._flags import disable_signal_handler, disable_static, get_flags, in_dynamic_mode, set_flags

__all__ = [
    "core", "disable_signal_handler", "disable_static", "get_flags", "in_dynamic_mode", "param_attr",
    "set_flags",
]  # fmt: skip
