"""The core Tensor: an array, its device, and its place in the graph."""

import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np

from minitensor.device import Device

from .dialect import Dialect
from .formats import FORMAT_OF, Format, bfloat16
from .rounding import Array

if TYPE_CHECKING:
    from .graph import Node


TENSOR_CLASSES: set[type] = set()  # `type(x) in` this is the quickest way to ask, for code that every op runs


class Memory:
    """Shared by a tensor and its views, so that a write through one is noticed by all."""

    version = 0  # writes of any kind
    rewrites = 0  # writes that the graph recorded
    source: "Memory | None" = None  # of the same values, if this one counts their writes apart


class Tensor:
    """What the engine needs of a tensor. Each dialect has a subclass, which adds operators and methods."""

    _dialect: ClassVar[Dialect]
    _plain: ClassVar[type[Any]]  # the class that results get: a Parameter's are plain Tensors

    _array: Array
    _device: Device
    _memory: Memory
    _requires_grad = False
    _node: "Node | None" = None  # where this tensor's gradient goes
    _grad: Any = None  # a tensor of its dialect
    _grad_format: Format | None = None  # what `_grad` accumulates in, if not the tensor's own dtype
    _retains_latest = False  # whether a retained gradient is that of the values after an in-place op
    _cleared = False  # a gradient that was filled with zeros, and may still hold nothing else
    _view: "tuple[Callable[[], Any], int] | None" = None  # its base, and `rewrites` when it was taken

    def __init_subclass__(cls) -> None:
        TENSOR_CLASSES.add(cls)

    @classmethod
    def _wrap(cls, array: Array, device: Device, memory: Memory | None = None) -> Self:
        """A tensor that holds `array` itself, not a copy."""
        if not device.profile.bfloat16:
            check_supported(FORMAT_OF[array.dtype], device)
        tensor = object.__new__(cls)
        tensor._array, tensor._device, tensor._memory = array, device, memory or Memory()
        return tensor

    def _like(self, array: Array) -> Self:
        """A constant of this tensor's dialect, on its device."""
        return self._plain._wrap(array, self._device)

    def _detached(self) -> Self:
        """The same memory, outside the graph."""
        return self._plain._wrap(self._array, self._device, self._memory)

    def _common_device(self, tensors: Sequence["Tensor"]) -> Device:
        """Where an op on these tensors runs. An input on the host is copied to the accelerator."""
        first, *others = {x._device: None for x in tensors if not x._device.place.is_cpu_place()} or [
            self._device
        ]
        if others:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but found {first} and {others[0]}; "
                "move one with .to(other.place)"
            )
        return first

    def _as_base(self) -> "Callable[[], Tensor | None]":
        """How a view refers to this tensor. Once it is gone, a write to the view needs to tell no one."""
        return weakref.ref(self)

    def _stale_view_edge(self) -> "Node | None":
        """A new node for a view whose memory has had a recorded write, if the dialect can make one."""
        return None

    @property
    def _format(self) -> Format:
        return FORMAT_OF[self._array.dtype]

    @property
    def shape(self) -> Sequence[int]:
        """The length of each axis."""
        return self._array.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._array.ndim


T = TypeVar("T", bound=Tensor)
Number = bool | int | float
Operand = Tensor | Number | None


def check_supported(dtype: Format, device: Device) -> None:
    """Raise if the device cannot hold tensors of this dtype."""
    if dtype is bfloat16 and not device.profile.bfloat16:
        names = ", ".join(each.name for each in FORMAT_OF.values() if each is not dtype)
        raise TypeError(f"{device} does not support bfloat16; its dtypes are {names}")


def describe(value: Operand) -> str:
    """An operand as an error message shows it, such as float16[2, 3]."""
    return f"{value._format.name}{list(value.shape)}" if isinstance(value, Tensor) else repr(value)


# glibc gives large freed blocks back to the system, so each step would fault its activations in anew, at ten
# times the cost of filling them. Having seen a block of nearly 32 MiB freed, it keeps them for reuse.
np.empty(31 << 20, np.uint8)
