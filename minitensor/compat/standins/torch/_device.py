"""`torch.device`, and the way between it and the engine's simulated devices."""

import importlib
import re
from collections import defaultdict
from typing import Any, Self

from minitensor import device as simulated
from minitensor._errors import UpstreamWarning, warn
from minitensor.device import Device

from . import _environment
from ._missing import lacks

HOST = simulated.resolve("cpu")
# Its tensors have a shape and a dtype. Their memory is zeros that nothing touches, and no script can read.
META = simulated.resolve(simulated.Profile("meta", kind="meta", count=1, amp=False, float_status=False))
KINDS = {"cuda": "gpu"}  # the engine's name for a device type, where it has another
# For a kind of device, the index that `set_device` made current.
chosen: defaultdict[str, simulated.Setting[int | None]] = defaultdict(lambda: simulated.Setting(None))
_ABSENT = ("hpu", "mps", "xla", "xpu")  # a script may name them, but nothing can be put there


class device:
    """A device type and perhaps an index. As a `with` block, it is where new tensors go."""

    type: str
    index: int | None

    def __init__(self, type: "str | int | device", index: int | None = None) -> None:
        if isinstance(type, int):
            type = f"{'npu' if simulated.resolve(None).profile.kind == 'npu' else 'cuda'}:{type}"
        if not isinstance(type, str | device):
            raise TypeError(
                f"a device is a string such as 'cuda:0', an index or a torch.device, got {type!r}"
            )
        text = str(type) if index is None else f"{type}:{index}"
        if not (match := re.fullmatch(r"([\w.+-]+)(?::(\d+))?", text)):
            raise RuntimeError(f"Invalid device string: {text!r}")
        known = [_type_of(kind) for kind in simulated.kinds()]
        if match[1] not in (*known, "meta", *_ABSENT):
            raise RuntimeError(
                f"Expected one of {', '.join(known)} device type at start of device string: {text}"
            )
        self.type, self.index = match[1], match[2] and int(match[2])  # type: ignore[assignment]

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __enter__(self) -> Self:
        _defaults.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        del _defaults[max(i for i, each in enumerate(_defaults) if each is self)]  # it may not be the last


device.__module__ = "torch"
DeviceLike = str | int | device | Device | None
_defaults: list[DeviceLike] = [HOST]


def _type_of(kind: str) -> str:
    return "cuda" if kind == "gpu" else kind


def is_installed(kind: str) -> bool:
    """Whether the simulated machine has this kind of device. Only one with a GPU profile has CUDA."""
    current = simulated.resolve(None).profile.kind
    return kind in ("cpu", current) or (kind != "gpu" and current != "cpu" and kind in simulated.kinds())


def count(kind: str) -> int:
    """How many devices of a kind the environment lets a script see."""
    if not is_installed(kind):
        return 0
    return _environment.visible_count(kind, simulated.of_kind(kind).profile.count)


def is_available(kind: str) -> bool:
    """Whether a script can use this kind of device."""
    return count(kind) > 0


def _use(kind: str, index: int | None) -> Device:
    """The device, in the float mode that the environment asks for. From now on, that is not read again."""
    variables = _environment.variables(kind)
    if kind == "npu" and not variables.keys().isdisjoint(_environment.FLOAT_MODE):
        importlib.import_module("torch_npu._chips").choose_float_mode(variables)
    found = simulated.of_kind(kind, index)
    if (name := _environment.VISIBLE.get(kind, "")) in variables and found.place._index >= (
        seen := count(kind)
    ):
        because = f"{name}={variables[name]!r} leaves {seen or 'none'} visible"
        if not seen:
            raise RuntimeError(
                f"No {_type_of(kind)} devices are available: {because}. Unset it, or use the CPU."
            )
        warn(f"{public(found)} is an invalid device ordinal on a real machine: {because}.", UpstreamWarning)
    _environment.at_first_use[kind] = variables
    return found


def resolve(where: DeviceLike) -> Device:
    """The engine's device for what a user gave. None is torch's default, not the engine's current one."""
    where = _defaults[-1] if where is None else where
    if isinstance(where, Device):
        return where
    assert where is not None
    named = where if isinstance(where, device) else device(where)
    kind = KINDS.get(named.type, named.type)
    if kind in ("cpu", "meta"):
        return HOST if kind == "cpu" else META
    if kind in _ABSENT:
        raise lacks(f"the device type {kind!r}")
    if not is_installed(kind):
        profile = simulated.resolve(None).profile
        transfer = ", or send 'cuda' to the NPU with TORCH_TRANSFER_TO_NPU=1" if profile.kind == "npu" else ""
        raise RuntimeError(
            f"There is no {named.type} device under the profile {profile.name!r}; "
            f"use `minitensor run --device {simulated.kinds()[kind].name}`{transfer}"
        )
    try:
        return _use(kind, chosen[kind].get() if named.index is None else named.index)
    except ValueError as error:
        raise RuntimeError(f"invalid device ordinal: {error}") from None


def of_type(type: str, where: DeviceLike = None) -> Device:
    """What `.cuda(where)` and `.npu(where)` mean."""
    found = resolve(device(type, where) if where is None or isinstance(where, int) else where)
    if found.profile.kind != KINDS.get(type, type):
        raise ValueError(f"Expected a {type} device, but got: {where}")
    return found


def public(where: Device) -> device:
    """The `torch.device` of one of the engine's."""
    named = object.__new__(device)
    named.type = _type_of(where.profile.kind)
    named.index = None if where is HOST or where is META else where.place._index
    return named


def set_default_device(device: DeviceLike) -> None:
    """Make new tensors on `device` from now on, or with None on the host."""
    resolve(device)
    _defaults[0] = HOST if device is None else device


def get_default_device() -> device:
    """Where new tensors are made."""
    return public(resolve(None))


def check_same_device(inputs: Any) -> None:
    """Raise if tensors are on several devices. A 0-d tensor on the host counts as a number."""
    found = {x._device: None for x in inputs if hasattr(x, "_device") and (x.ndim or x._device is not HOST)}
    if len(found) > 1:
        first, second, *_ = (public(each) for each in sorted(found, key=lambda each: each is HOST))
        both = {first.type, second.type} == {"cuda", "npu"}
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"{first} and {second}!" + " A library may have found both: name one with --device." * both
        )
