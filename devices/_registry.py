"""Which devices exist, and which one new tensors are made on."""

import os
from dataclasses import dataclass
from typing import Any

from minitensor._errors import users_line

from ._blocks import Setting
from ._matrix_unit import SHORT_FLOATS, Adder, MatrixUnit
from ._place import Place
from ._profile import BUILT_IN, Profile


class Device:
    """One simulated chip. There is one object for each profile and index, so `is` compares them."""

    def __init__(self, profile: Profile, index: int) -> None:
        self.profile = profile
        self.place = Place(profile.kind, index)
        self.place._profile = profile
        self.checks_results = profile.saturates or profile.float_status  # whether results must be looked at
        self.matrix_unit = MatrixUnit(profile.matmul_dtype)  # with ordered sums, as a reference
        self.overflows = 0  # how often it was raised, which tells an observer which op did it
        self.cleared_at = ("", 0)  # the user's file and line that last lowered it

    def unit_for(self, operands: str, switch: str) -> MatrixUnit:
        """The matrix unit as an op on this format uses it, under that switch for short floats."""
        profile = self.profile
        short = profile.short_float32 if operands == profile.matmul_dtype == "float32" else None
        numbers = dict(profile.tensor_cores).get(short or operands.partition("_")[0])
        adder = Adder(*numbers) if numbers else None
        return MatrixUnit(profile.matmul_dtype, operands, adder, SHORT_FLOATS.get(short or ""), switch)

    @property
    def overflowed(self) -> bool:
        """The float status."""
        return self in machine.get().flagged

    @overflowed.setter
    def overflowed(self, raised: bool) -> None:
        if self.overflowed and not raised:
            self.cleared_at = users_line()
        (machine.get().flagged.add if raised else machine.get().flagged.discard)(self)

    def __str__(self) -> str:
        label = self.place._label
        return label if self.profile.name == self.profile.kind else f"{label} ({self.profile.name})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _device, (self.profile, self.place._index)


DeviceLike = str | Place | Profile | Device | None

_profiles = {profile.name: profile for profile in BUILT_IN}
devices: dict[tuple[Profile, int], Device] = {}


@dataclass
class Machine:
    """What `simulate` gives each block afresh."""

    current: Device
    installed: dict[str, Profile]  # the chip that a bare "npu" means
    flagged: set[Device]  # those whose float status is raised


machine = Setting(Machine(Device(BUILT_IN[0], 0), {each.kind: each for each in reversed(BUILT_IN)}, set()))


def profiles() -> dict[str, Profile]:
    """Every known profile, by name."""
    return dict(_profiles)


def register(profile: Profile) -> Profile:
    """Make a profile known by its name, to `set_device`, `simulate` and the rest. Return it.

    It stays known until the process ends, and no different profile can take its name.

    >>> _ = paddle.device.register(paddle.device.Profile("mychip", kind="tpu"))
    >>> paddle.set_device("mychip:1")
    Place(tpu:1)
    """
    if not isinstance(profile, Profile):
        raise TypeError(f"register: expected a Profile, got {profile!r}")
    if profile.name not in _profiles and profile.name in {each.kind for each in _profiles.values()}:
        raise ValueError(f"register: {profile.name!r} already means a type of place; pick a new name")
    if _profiles.setdefault(profile.name, profile) != profile:
        raise ValueError(f"register: a different profile is already called {profile.name!r}; pick a new name")
    return profile


def kinds() -> dict[str, Profile]:
    """The profile that each type of place stands for."""
    return {profile.kind: profile for profile in reversed(_profiles.values())} | machine.get().installed


def resolve(device: DeviceLike) -> Device:
    """The device that a user means by "npu", "npu:1", "ascend910a", a place or a profile.

    None is the current one.
    """
    if device is None:
        return machine.get().current
    if isinstance(device, Device):
        return device
    if isinstance(device, Profile):
        return _device(device, 0)
    if isinstance(device, Place) and device._profile is not None:
        return _device(device._profile, device._index)
    text = device._label if isinstance(device, Place) else device
    if not isinstance(text, str):
        raise TypeError(f"a device is a string such as 'gpu:0', a Place or a Profile, got {device!r}")
    name, colon, index = text.partition(":")
    known = _profiles | kinds()
    profile = known.get(name) or known.get(name.lower().replace("cuda", "gpu"))
    if profile is None:
        raise ValueError(f"unknown device {text!r}; choose from {', '.join(known)}")
    if not colon:  # Paddle's launcher gives each rank its own
        index = os.environ.get(f"FLAGS_selected_{profile.kind}s", "").partition(",")[0] or "0"
    if not (index.isdecimal() and int(index) < profile.count):
        raise ValueError(f"there is no device '{name}:{index}'; the index runs from 0 to {profile.count - 1}")
    return _device(profile, int(index))


def by_name(device: DeviceLike) -> Device:
    """`resolve` where a profile is asked for: "gpu" is then that one, and not the GPU chosen last."""
    found = resolve(device)
    return (
        _device(_profiles.get(device, found.profile), found.place._index)
        if isinstance(device, str)
        else found
    )


def of_kind(kind: str, index: int | DeviceLike = None) -> Device:
    """What `.npu(index)` means: with no index, the current device if it is of that kind."""
    if index is None:
        return current if (current := resolve(None)).profile.kind == kind else resolve(kind)
    device = resolve(f"{kind}:{index}" if isinstance(index, int) else index)
    if device.profile.kind != kind:
        raise ValueError(f"Expected a {kind} device, but got: {device.place._label}")
    return device


def _device(profile: Profile, index: int) -> Device:
    return devices.get((profile, index)) or devices.setdefault((profile, index), Device(profile, index))


def set_device(device: DeviceLike) -> Place:
    """Make new tensors on `device` from now on, and return its place. `simulate` does so for one block.

    Args:
        device: A type such as "cpu", "gpu" or "npu", or a name from `profiles()`, with an optional index as
            in "npu:1"; or a place or a `Profile`. "npu" means the NPU chosen last, at first "ascend910b",
            and "gpu" the GPU chosen last.

    The 910A has no bfloat16:

    >>> paddle.set_device("npu:1"), paddle.amp.is_bfloat16_supported("npu")
    (Place(npu:1), True)
    >>> paddle.set_device("ascend910a"), paddle.amp.is_bfloat16_supported("npu")
    (Place(npu:0), False)
    """
    chosen, it = resolve(device), machine.get()
    it.current, it.installed[chosen.profile.kind] = chosen, chosen.profile
    return chosen.place


def get_device(input: Any = None) -> Any:
    """The current device, such as "gpu:0". Given a tensor, the index of its device, or -1 for the CPU."""
    if input is None:
        return resolve(None).place._label
    if not isinstance(device := getattr(input, "_device", None), Device):
        raise TypeError(f"get_device: input must be a Tensor or None, got {type(input).__name__}")
    return -1 if device.place.is_cpu_place() else device.place._index


try:
    set_device(os.environ.get("MINITENSOR_DEVICE") or "gpu")
except ValueError as error:
    raise ValueError(f"MINITENSOR_DEVICE: {error}") from None
