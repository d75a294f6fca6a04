"""Which devices exist, and which one new tensors are made on."""

from ._place import Place
from ._profile import BUILT_IN, GPU, Profile


class Device:
    """One simulated chip. There is one object for each profile and index, so `is` compares them."""

    def __init__(self, profile: Profile, index: int) -> None:
        self.profile = profile
        self.place = Place(profile.kind, index)

    def __str__(self) -> str:
        label = self.place._label
        return label if self.profile.name == self.profile.kind else f"{label} ({self.profile.name})"


DeviceLike = str | Place | Profile | Device | None

_profiles = {profile.name: profile for profile in BUILT_IN}
_devices: dict[tuple[Profile, int], Device] = {}


def profiles() -> dict[str, Profile]:
    """Every known profile, by name."""
    return dict(_profiles)


def resolve(device: DeviceLike) -> Device:
    """The device that a user means by "gpu", "gpu:1", a place or a profile. None is the current one."""
    if device is None:
        return _current
    if isinstance(device, Device):
        return device
    text = device._label if isinstance(device, Place) else device
    if not isinstance(text, str):
        raise TypeError(f"a device is a string such as 'gpu:0' or a Place, got {device!r}")
    name, _, index = text.lower().partition(":")
    profile = _profiles.get("gpu" if name == "cuda" else name)
    if profile is None:
        raise ValueError(f"unknown device {text!r}; choose from {', '.join(_profiles)}")
    if index and not (index.isdecimal() and int(index) < profile.count):
        raise ValueError(f"there is no device {text!r}; the index runs from 0 to {profile.count - 1}")
    return _device(profile, int(index or 0))


def _device(profile: Profile, index: int) -> Device:
    return _devices.setdefault((profile, index), Device(profile, index))


_current = _device(GPU, 0)


def set_device(device: DeviceLike) -> Place:
    """Make new tensors on `device` from now on: "cpu", "gpu" or "gpu:1". Return its place."""
    global _current
    _current = resolve(device)
    return _current.place


def get_device() -> str:
    """The current device, such as "gpu:0"."""
    return _current.place._label
