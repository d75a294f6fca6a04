"""The core Tensor: an array, its device, and its place in the graph."""

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from minitensor.device._registry import Device

from .dtypes import ALL, BY_NUMPY, DType, bfloat16
from .rounding import Array

if TYPE_CHECKING:
    from .graph import Node

    class _Open(Any):
        """Every tensor belongs to a dialect's subclass, which adds the operators and methods."""

        __eq__: Any
        __ne__: Any
        __hash__: Any
        __lt__: Any
        __le__: Any
        __gt__: Any
        __ge__: Any
        __mul__: Any
        __rsub__: Any
        __truediv__: Any

else:
    _Open = object


class Memory:
    """Shared by a tensor and its views, so that a write through one is noticed by all."""

    version = 0  # writes of any kind
    rewrites = 0  # writes that the graph recorded


class Tensor(_Open):
    """What the engine needs of a tensor. Each dialect, such as Paddle's, has a subclass."""

    _dialect: ClassVar[type["Tensor"]]  # the class that results get: a Parameter's are plain Tensors

    _array: Array
    _device: Device
    _memory: Memory
    _requires_grad = False
    _node: "Node | None" = None  # where this tensor's gradient goes
    _grad: "Tensor | None" = None
    _grad_dtype: DType | None = None  # what `_grad` accumulates in, if not the tensor's own dtype
    _zeroed: tuple[Memory, int] | None = None  # the version at which a gradient was cleared: no need to add
    _view: "tuple[weakref.ref[Tensor], int] | None" = None  # its base, and `rewrites` when it was taken

    @classmethod
    def _wrap(cls, array: Array, device: Device, memory: Memory | None = None) -> Self:
        """A tensor that holds `array` itself, not a copy."""
        if not device.profile.bfloat16:
            check_supported(BY_NUMPY[array.dtype], device)
        tensor = object.__new__(cls)
        tensor._array, tensor._device, tensor._memory = array, device, memory or Memory()
        return tensor

    def _like(self, array: Array) -> "Tensor":
        """A constant of this tensor's dialect, on its device."""
        return self._dialect._wrap(array, self._device)

    def _detached(self) -> "Tensor":
        """The same memory, outside the graph."""
        return self._dialect._wrap(self._array, self._device, self._memory)

    def _check_devices(self, inputs: Sequence["Operand"]) -> None:
        """An op's inputs are on several devices, which a dialect may refuse."""

    def _reworded(self, error: Exception) -> Exception:
        """The error of an op, as this dialect would raise it."""
        return error

    @property
    def dtype(self) -> DType:
        """The element type."""
        return BY_NUMPY[self._array.dtype]

    @property
    def shape(self) -> Sequence[int]:
        """The length of each axis."""
        return self._array.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._array.ndim


Number = bool | int | float
Operand = Tensor | Number | None


def check_supported(dtype: DType, device: Device) -> None:
    """Raise if the device cannot hold tensors of this dtype."""
    if dtype is bfloat16 and not device.profile.bfloat16:
        names = ", ".join(each._name for each in ALL if each is not dtype)
        raise TypeError(f"{device} does not support bfloat16; its dtypes are {names}")


def describe(value: Operand) -> str:
    """An operand as an error message shows it, such as float16[2, 3]."""
    return f"{value.dtype._name}{list(value.shape)}" if isinstance(value, Tensor) else repr(value)


# glibc gives large freed blocks back to the system, so each step would fault its activations in anew, at ten
# times the cost of filling them. Having seen a block of nearly 32 MiB freed, it keeps them for reuse.
np.empty(31 << 20, np.uint8)
