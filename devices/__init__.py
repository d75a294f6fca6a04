"""Simulated devices (`paddle.device`). Every one of them runs on the host's CPU."""

from ._place import CPUPlace, CUDAPlace, Place
from ._profile import Profile
from ._registry import get_device, profiles, set_device

__all__ = ["CPUPlace", "CUDAPlace", "Place", "Profile", "get_device", "profiles", "set_device"]
