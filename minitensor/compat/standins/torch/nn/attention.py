"""Choosing among attention kernels, which has no effect: there is one."""

import contextlib
import enum
from collections.abc import Iterator
from typing import Any

SDPBackend = enum.Enum(
    "SDPBackend", "ERROR MATH FLASH_ATTENTION EFFICIENT_ATTENTION CUDNN_ATTENTION OVERRIDEABLE", start=-1
)


@contextlib.contextmanager
def sdpa_kernel(backends: Any, set_priority: bool = False) -> Iterator[None]:
    """A `with` block or decorator that has no effect."""
    yield
