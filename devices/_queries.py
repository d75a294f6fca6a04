"""Paddle's questions about the machine, answered for the simulated one."""

import os

from ._registry import DeviceLike, kinds, resolve


def device_count(dev_type: str | None = None) -> int:
    """How many devices there are of a type, by default the current device's."""
    return resolve(dev_type).profile.count


def get_all_device_type() -> list[str]:
    """Every type of accelerator, and "cpu". If the user named a device, only its type and the current.

    Trainers take whichever plug-in they find, and would leave the device that they were started on.
    """
    if named := os.environ.get("MINITENSOR_DEVICE"):
        return sorted({resolve(each).profile.kind for each in ("cpu", named, None)})
    return sorted(kinds())


def get_all_custom_device_type() -> list[str]:
    """The types that Paddle would load as plug-ins, such as "npu"."""
    return [kind for kind in get_all_device_type() if kind not in ("cpu", "gpu")]


def _labels(types: list[str]) -> list[str]:
    return [f"{kind}:{i}" for kind in types if kind != "cpu" for i in range(device_count(kind))]


def get_available_device() -> list[str]:
    """Every accelerator, such as "gpu:0"."""
    return _labels(get_all_device_type())


def get_available_custom_device() -> list[str]:
    """Every plug-in device, such as "npu:0"."""
    return _labels(get_all_custom_device_type())


def is_compiled_with_cuda() -> bool:
    """True while the current device is a GPU, so that a script which probes for one stays where it is."""
    return resolve(None).place.is_gpu_place()


def is_compiled_with_custom_device(device_type: str) -> bool:
    """Whether there is a plug-in device of this type. There is an "npu", unless another was named."""
    return device_type in get_all_custom_device_type()


def is_compiled_with_rocm() -> bool:
    """False: that is not simulated."""
    return False


is_compiled_with_cinn = is_compiled_with_ipu = is_compiled_with_xpu = is_compiled_with_rocm


def is_compiled_with_distribute() -> bool:
    """True: ranks talk over MPI."""
    return True


def get_cudnn_version() -> int | None:
    """A nominal version while the current device is a GPU."""
    return 90501 if is_compiled_with_cuda() else None


def synchronize(device: DeviceLike = None) -> None:
    """Wait for the device, which never lags: every op has finished when it returns."""
    resolve(device)
