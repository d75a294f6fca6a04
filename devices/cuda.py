"""Paddle's questions about GPUs (`paddle.device.cuda`), answered for the simulated ones."""

from . import _resources
from ._registry import DeviceLike, of_kind, resolve

# isort: off
from ._resources import (
    Event, Stream, current_stream, empty_cache, get_device_capability, get_device_properties,
    max_memory_allocated, max_memory_reserved, memory_allocated, memory_reserved, reset_max_memory_allocated,
    reset_max_memory_reserved, stream_guard,
)  # fmt: skip

__all__ = [
    "Event", "Stream", "current_stream", "device_count", "empty_cache", "get_device_capability",
    "get_device_name", "get_device_properties", "max_memory_allocated", "max_memory_reserved",
    "memory_allocated", "memory_reserved", "reset_max_memory_allocated", "reset_max_memory_reserved",
    "stream_guard", "synchronize",
]  # fmt: skip


def device_count() -> int:
    """How many GPUs there are; none while the current device is of another type."""
    profile = resolve(None).profile
    return profile.count if profile.kind == "gpu" else 0


def get_device_name(device: int | DeviceLike = None) -> str:
    """The name of a GPU's profile, marked as simulated."""
    return _resources.get_device_name(of_kind("gpu", device))


def synchronize(device: int | DeviceLike = None) -> None:
    """No effect: every op has finished when it returns."""
    of_kind("gpu", device)
