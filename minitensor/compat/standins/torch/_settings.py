"""Switches for the whole process."""

import os

from minitensor._errors import one_of
from minitensor.device import is_deterministic, set_deterministic

from . import _tf32

__all__ = [
    "are_deterministic_algorithms_enabled", "get_float32_matmul_precision", "get_num_threads",
    "is_deterministic_algorithms_warn_only_enabled",
    "set_float32_matmul_precision", "set_num_threads", "use_deterministic_algorithms",
]  # fmt: skip

_kept = {"warn_only": False, "threads": os.cpu_count() or 1}


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Have every device add in a fixed order, or not. Every op can, so `warn_only` has no effect."""
    if not isinstance(mode, bool):
        raise TypeError(f"use_deterministic_algorithms: mode must be a bool, got {type(mode).__name__}")
    set_deterministic(mode)
    _kept["warn_only"] = warn_only


def are_deterministic_algorithms_enabled() -> bool:
    """Whether every device adds in a fixed order."""
    return is_deterministic()


def is_deterministic_algorithms_warn_only_enabled() -> object:
    """The `warn_only` that was last given."""
    return _kept["warn_only"]


def set_float32_matmul_precision(precision: str) -> None:
    """With "high" or "medium", float32 matrix products run in TF32 on a chip that has it."""
    choices = "highest", "high", "medium"
    _tf32.set_matmul_precision(one_of("set_float32_matmul_precision", "precision", precision, choices))


def get_float32_matmul_precision() -> object:
    """What was last set."""
    name = _tf32.state()["matmul_precision"]
    return (
        ("medium" if name == "medium" else "high")
        if _tf32.allowed(name != "highest", "matmul")
        else "highest"
    )


def set_num_threads(threads: int, /) -> None:
    """No effect but on the getter: no result depends on the number of threads."""
    _kept["threads"] = threads


def get_num_threads() -> object:
    """What was last set, or the number of processors."""
    return _kept["threads"]
