"""Paddle's questions about GPUs (`paddle.device.cuda`), answered for the simulated ones."""

from ._registry import DeviceLike, of_kind, resolve

__all__ = ["device_count", "empty_cache", "get_device_name", "synchronize"]


def device_count() -> int:
    """How many GPUs there are; none while the current device is of another type."""
    profile = resolve(None).profile
    return profile.count if profile.kind == "gpu" else 0


def get_device_name(device: int | DeviceLike = None) -> str:
    """The name of the device's profile, marked as simulated."""
    return f"simulated {of_kind('gpu', device).profile.name}"


def synchronize(device: int | DeviceLike = None) -> None:
    """No effect: every op has finished when it returns."""
    of_kind("gpu", device)


def empty_cache() -> None:
    """No effect: there is no cache of device memory."""
