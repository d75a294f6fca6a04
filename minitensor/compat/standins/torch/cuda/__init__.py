"""The simulated GPU, which is there while the current profile is one."""

from .._accelerator import Accelerator
from .._device import DeviceLike, of_type
from .._missing import getattr_of
from . import amp

globals().update(Accelerator("cuda").namespace())


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    """That of the first GPUs with what the profile has: (8, 0) with bfloat16, and (7, 0) without."""
    return (8, 0) if of_type("cuda", device).profile.bfloat16 else (7, 0)


__getattr__ = getattr_of(__name__)
