"""The methods that give a tensor another dtype, device or memory layout."""

from typing import Any

import numpy as np

from minitensor._errors import warn
from minitensor.core import basics
from minitensor.core.formats import Format, float32, float64, format_or_default
from minitensor.core.mode import is_grad_enabled
from minitensor.core.tensor import check_supported
from minitensor.device import Device

from ._calls import function
from ._casting import uncast
from ._device import HOST, META, DeviceLike, of_type, resolve
from ._dtypes import TYPE_NAMES, AnyDType, DType, checked, scalar_type
from ._tensor import Tensor


class memory_format:
    """An order of axes in memory. Asking for one has no effect, since it changes no value."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"


contiguous_format, preserve_format, channels_last, strided = map(
    memory_format, ("contiguous_format", "preserve_format", "channels_last", "strided")
)


def converted(x: Any, dtype: Format | None, device: Device | None) -> Tensor:
    """`x` in a dtype and on a device; `x` itself if it is so already. Gradients flow back."""
    dtype, device = dtype or x._format, device or x._device
    if dtype is float64 and x._format is not float64 and x.is_npu and device is x._device:
        warn("Device do not support double dtype now, dtype cast replace with float.")
        dtype = float32
    if dtype is x._format and device is x._device:
        return x
    check_supported(dtype, device)
    if device is META:
        blank = Tensor._wrap(np.zeros(x.shape, dtype.storage), META)
        return blank.requires_grad_(x.requires_grad and dtype.is_float and is_grad_enabled())
    if x._device is META:
        x._read()  # raises
    with uncast:
        return basics.on_device(basics.as_type(x, dtype), device)


def destination(*values: Any) -> tuple[Format | None, Device | None]:
    """Sort the arguments of `.to()` into a dtype and a device. A tensor stands for both."""
    dtype = device = None
    for value in values:
        if isinstance(value, Tensor):
            dtype, device = value._format, value._device
        elif isinstance(value, AnyDType | type):
            dtype = checked(value)
        elif value is not None and not isinstance(value, bool):
            device = resolve(value)
    return dtype, device


def to(
    input: Tensor,
    *args: Any,
    device: DeviceLike = None,
    dtype: DType | None = None,
    other: Tensor | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: memory_format | None = None,
) -> Tensor:
    """The tensor on a device, in a dtype, or both as another tensor has them. Blocking has no effect."""
    result = converted(input, *destination(*args, other, device, checked(dtype)))
    flags = [each for each in args if isinstance(each, bool)]  # non_blocking, then copy
    return basics.clone(result) if result is input and (copy or any(flags[1:])) else result


@function
def cpu(input: Tensor, memory_format: memory_format | None = None) -> Tensor:
    """The tensor on the host."""
    return converted(input, None, HOST)


def cuda(
    input: Tensor, device: DeviceLike = None, non_blocking: bool = False, memory_format: Any = None
) -> Tensor:
    """The tensor on a simulated GPU. `non_blocking` has no effect."""
    return converted(input, None, of_type("cuda", device))


def npu(
    input: Tensor, device: DeviceLike = None, non_blocking: bool = False, memory_format: Any = None
) -> Tensor:
    """The tensor on a simulated NPU. `non_blocking` has no effect."""
    return converted(input, None, of_type("npu", device))


def type_as(input: Tensor, other: Tensor) -> Tensor:
    """The tensor in the dtype of `other`, and on its type of device."""
    same_kind = input._device.profile.kind == other._device.profile.kind
    return converted(input, other._format, None if same_kind else other._device)


def type_name(dtype: Format, device_type: str) -> str:
    """A name such as "torch.cuda.HalfTensor"."""
    return f"torch.{'' if device_type == 'cpu' else f'{device_type}.'}{scalar_type(dtype)}Tensor"


def type_(input: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """The name of its type; or the tensor converted to a dtype, to a type or to a type's name."""
    if dtype is None:
        return type_name(input._format, input.device.type)
    if isinstance(dtype, AnyDType):
        return converted(input, checked(dtype), None)
    name = type_name(format_or_default(), "cpu") if dtype is Tensor else getattr(dtype, "_name", dtype)
    for device_type in "cpu", "cuda", "npu":
        for each in TYPE_NAMES:
            if type_name(each, device_type) == name:
                return converted(
                    input, each, None if input.device.type == device_type else resolve(device_type)
                )
    raise ValueError(f"invalid type: {dtype!r}")


def _cast_to(dtype: Format) -> Any:
    def method(input: Tensor, memory_format: memory_format | None = None) -> Tensor:
        return converted(input, dtype, None)

    method.__doc__ = f"The tensor as {dtype.name}."
    return method


def is_contiguous(input: Tensor, memory_format: memory_format = contiguous_format) -> bool:
    """Whether the elements lie in memory with no gaps, in row-major order or with the channels last."""
    if memory_format is channels_last:
        return input.ndim == 4 and input._array.transpose(0, 2, 3, 1).flags.c_contiguous
    return input._array.flags.c_contiguous


def contiguous(input: Tensor, memory_format: memory_format = contiguous_format) -> Tensor:
    """The tensor itself if its elements lie in row-major order with no gaps, and otherwise such a copy."""
    return input if input._array.flags.c_contiguous else basics.clone(input)


def pin_memory(input: Tensor) -> Tensor:
    """The tensor itself: the memory of every simulated device is the host's."""
    return input


def record_stream(input: Tensor, stream: Any) -> None:
    """No effect, as streams have none."""


METHODS = {name.lower(): _cast_to(dtype) for dtype, name in TYPE_NAMES.items()} | {"type": type_}
METHODS |= {
    each.__name__: each
    for each in (to, cpu, cuda, npu, type_as, is_contiguous, contiguous, pin_memory, record_stream)
}
