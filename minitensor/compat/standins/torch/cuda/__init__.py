"""The simulated GPU, which is there while the current profile is one."""

from types import SimpleNamespace

from minitensor import device as simulated

from .._accelerator import Accelerator
from .._device import DeviceLike, of_type
from . import amp

_gpu = Accelerator("cuda")
globals().update(_gpu.namespace())


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    """The profile's, such as (9, 0) for "h100", and (8, 0) for the plain "gpu"."""
    return simulated.get_device_capability(of_type("cuda", device))


def get_device_properties(device: DeviceLike = None) -> SimpleNamespace:
    """The device's `name`, its capability as `major` and `minor`, and a nominal `total_memory`."""
    properties = _gpu.get_device_properties(device)
    properties.major, properties.minor = get_device_capability(device)
    return properties


def is_tf32_supported() -> bool:
    """Whether there is a GPU of capability 8 or more. Of those, the plain "gpu" does not simulate TF32."""
    return _gpu.is_available() and get_device_capability() >= (8, 0)
