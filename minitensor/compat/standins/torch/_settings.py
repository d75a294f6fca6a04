"""Switches for the whole process."""

import os

from minitensor._errors import one_of
from minitensor.device import is_deterministic, set_deterministic

__all__ = [
    "are_deterministic_algorithms_enabled", "get_float32_matmul_precision", "get_num_threads",
    "set_float32_matmul_precision", "set_num_threads", "use_deterministic_algorithms",
]  # fmt: skip

_kept = {"precision": "highest", "threads": os.cpu_count() or 1}


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Have every device add in a fixed order, or not. Every op can, so `warn_only` has no effect."""
    if not isinstance(mode, bool):
        raise TypeError(f"use_deterministic_algorithms: mode must be a bool, got {type(mode).__name__}")
    set_deterministic(mode)


def are_deterministic_algorithms_enabled() -> bool:
    """Whether every device adds in a fixed order."""
    return is_deterministic()


def set_float32_matmul_precision(precision: str) -> None:
    """No effect but on the getter: the profile decides."""
    choices = "highest", "high", "medium"
    _kept["precision"] = one_of("set_float32_matmul_precision", "precision", precision, choices)


def get_float32_matmul_precision() -> object:
    """What was last set."""
    return _kept["precision"]


def set_num_threads(threads: int, /) -> None:
    """No effect but on the getter: no result depends on the number of threads."""
    _kept["threads"] = threads


def get_num_threads() -> object:
    """What was last set, or the number of processors."""
    return _kept["threads"]
