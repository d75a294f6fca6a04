"""The three ops on the float status. Only a device that saturates ever reports anything through them."""

import numpy as np
from torch import Tensor

from minitensor.amp.loss_scale import goes_by_flag
from minitensor.core.formats import float32
from minitensor.core.mutation import overwrite
from minitensor.core.tensor import describe
from minitensor.device import Device

from ._chips import is_first_generation

_LENGTH = 8


def is_raised(device: Device) -> bool:
    """The flag, as torch_npu sees it."""
    return goes_by_flag(device) and device.overflowed


def _device_of(op: str, tensor: Tensor, mode: int = 0) -> Device:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{op}: expected a Tensor, got {type(tensor).__name__}")
    if not tensor.is_npu:
        raise RuntimeError(f"{op}: expected a tensor on an NPU, got one on {tensor.device}; call .npu()")
    if mode not in (0, 1):
        raise RuntimeError(f"{op}: mode must be 0 or 1, got {mode!r}")
    return tensor._device


def npu_alloc_float_status(input: Tensor) -> Tensor:
    """A new status tensor, eight float32 zeros, on the device of `input`."""
    return Tensor._wrap(np.zeros(_LENGTH, np.float32), _device_of("npu_alloc_float_status", input))


def npu_get_float_status(input: Tensor, mode: int = 0) -> Tensor:
    """Eight ones if the flag is raised, and otherwise zeros. Reading does not clear it.

    A 910A writes them into `input`, a status tensor, and returns that. Later chips return a new int32
    tensor. Mode 1 is a separate debug status, which nothing raises here.
    """
    device = _device_of("npu_get_float_status", input, mode)
    status = np.full(_LENGTH, mode == 0 and is_raised(device), np.int32)
    if not is_first_generation(device.profile):
        return Tensor._wrap(status, device)
    if input._format is not float32 or input.shape != (_LENGTH,):
        raise RuntimeError(
            f"npu_get_float_status: {device} writes into a float32[{_LENGTH}] tensor, got {describe(input)}; "
            "make one with npu_alloc_float_status"
        )
    overwrite(input, status)
    return input


def npu_clear_float_status(input: Tensor, mode: int = 0) -> Tensor:
    """Lower the flag of the device that `input` is on, and return a new status tensor."""
    device = _device_of("npu_clear_float_status", input, mode)
    if mode == 0:
        device.overflowed = False
    return npu_alloc_float_status(input)
