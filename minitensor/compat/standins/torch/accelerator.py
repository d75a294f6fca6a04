"""The device of the current profile, whatever its type."""

from typing import Any

from minitensor import device as simulated

from . import _device
from ._accelerator import Accelerator


def current_accelerator(check_available: bool = False) -> Any:
    """The type of the current profile's device, or None under `cpu` or, if checked, when it is hidden."""
    current = simulated.resolve(None)
    if current is _device.HOST or (check_available and not _device.is_available(current.profile.kind)):
        return None
    return _device.device(_device.public(current).type)


def is_available() -> bool:
    """Whether the current profile has an accelerator that the environment does not hide."""
    return current_accelerator(check_available=True) is not None


def device_count() -> int:
    """How many such devices the simulated machine has."""
    return Accelerator(current_accelerator().type).device_count() if is_available() else 0


def current_device_index() -> int:
    """The index that the bare device type stands for."""
    return Accelerator(_type()).current_device()


def set_device_index(device: _device.DeviceLike, /) -> None:
    """Choose the index that the bare device type stands for."""
    Accelerator(_type()).set_device(device)


def synchronize(device: _device.DeviceLike = None, /) -> None:
    """No effect: ops run at once."""


def _type() -> str:
    if not is_available():
        raise RuntimeError("Cannot access accelerator device when none is available.")
    return current_accelerator().type
