"""Paddle's Tensor. Methods that mirror a function, such as `x.sum()`, are added in `methods.py`."""

import itertools
import math
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from minitensor import ops
from minitensor._errors import UpstreamWarning, warn
from minitensor.core import graph, mutation
from minitensor.core.backward import accumulate, propagate
from minitensor.core.basics import as_type, on_device
from minitensor.core.dtypes import DType, DTypeLike, as_dtype, bfloat16, float32
from minitensor.core.rounding import Array
from minitensor.core.tensor import check_supported, describe
from minitensor.device import Place
from minitensor.device._registry import Device, DeviceLike, of_kind, resolve
from minitensor.ops.arguments import api, check_tensor

from .conversion import parse_destination, to_array
from .printing import format_values
from .values import TensorBase

_serial = itertools.count()


class Size(list[int]):
    """A shape: a list that also equals the tuple of its lengths."""

    def numel(self) -> int:
        """The number of elements."""
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return Size(item) if isinstance(index, slice) else item

    def __add__(self, other: Iterable[int]) -> "Size":  # type: ignore[override]
        return Size([*self, *other])

    def __radd__(self, other: Iterable[int]) -> "Size":
        return Size([*other, *self])

    def __eq__(self, other: object) -> bool:
        return super().__eq__(list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return super().__ne__(list(other) if isinstance(other, tuple) else other)

    def __repr__(self) -> str:
        return f"paddle.Size({list(self)})"


class _Count(int):
    """`x.size` is the number of elements, and `x.size(0)` is torch's way to a length."""

    shape: Size

    def __call__(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]


class Tensor(TensorBase):
    """An array on a simulated device, which can record how it was computed. Make one with `to_tensor`."""

    persistable = False
    _name: str | None = None
    _retainer: graph.HookHandle | None = None

    def __init__(self, *data: Any, place: DeviceLike = None) -> None:
        """A copy of an array or tensor, float32 from a list, or float32 zeros from lengths."""
        if all(type(each) is int for each in data):
            array = np.zeros(data or (0,), np.float32)
        elif len(data) == 1:
            array = to_array(data[0], float32 if isinstance(data[0], list | tuple) else None)
        else:
            raise TypeError("Tensor: expected one array, or lengths; see paddle.to_tensor for more")
        self.__dict__.update(vars(self._wrap(array, resolve(place))))

    # ---- What it is

    @property
    def shape(self) -> Size:
        """The length of each axis."""
        return Size(self._array.shape)

    @property
    def size(self) -> _Count:
        """The number of elements. Called, it gives the shape, or with an axis one length."""
        count = _Count(self._array.size)
        count.shape = self.shape
        return count

    @property
    def place(self) -> Place:
        """The device that it is on."""
        return self._device.place

    device = place

    @property
    def name(self) -> str:
        """A name that is unique in the process, unless it was set."""
        self._name = self._name or f"generated_tensor_{next(_serial)}"
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    @property
    def T(self) -> "Tensor":
        """A view with the axes reversed."""
        return ops.transpose(self, range(self.ndim)[::-1])

    @property
    def mT(self) -> "Tensor":
        """A view with the last two axes swapped."""
        return ops.swapaxes(self, -1, -2)

    def dim(self) -> int:
        """The number of axes."""
        return self.ndim

    ndimension = dim

    def element_size(self) -> int:
        """Bytes for each element."""
        return self._array.itemsize

    itemsize = property(element_size)

    @property
    def is_cuda(self) -> bool:
        """Whether it is on a GPU."""
        return self.place.is_gpu_place()

    def stride(self, dim: int | None = None) -> Any:
        """How many elements apart in memory neighbours are, along each axis or along one."""
        strides = [step // self._array.itemsize for step in self._array.strides]
        return strides if dim is None else strides[dim]

    strides = property(stride)

    def data_ptr(self) -> int:
        """The address of the first element."""
        return self._array.ctypes.data

    @property
    def inplace_version(self) -> int:
        """How often its memory has been written to, through it or through a view."""
        return self._memory.version

    def is_contiguous(self) -> bool:
        """Whether the elements lie in memory in row-major order, with no gaps."""
        return self._array.flags.c_contiguous

    def __repr__(self) -> str:
        return (
            f"Tensor(shape={list(self.shape)}, dtype={self.dtype._name}, place={self.place}, "
            f"stop_gradient={self.stop_gradient},\n       {format_values(self._real_values(), 7)})"
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = super().__deepcopy__(memo)
        twin._name = self._name and f"{self._name}_deepcopy_{next(_serial)}"  # optimizers need distinct names
        return twin

    # ---- Gradients

    @property
    def stop_gradient(self) -> bool:
        """Whether gradients stop here. Set it to False to have `backward` fill `grad`."""
        return not self._requires_grad

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self._requires_grad = not stop

    @property
    def requires_grad(self) -> bool:
        """The opposite of `stop_gradient`."""
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        self._requires_grad = bool(requires_grad)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad`, and return the tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded op made it. Only leaves keep their gradient, unless `retain_grads` asks."""
        return graph.is_leaf(self)

    @property
    def grad(self) -> Any:
        """The gradient that `backward` has accumulated, or None."""
        return self._grad

    @grad.setter
    def grad(self, grad: "Tensor | None") -> None:
        if grad is not None:
            check_tensor("grad", grad)
            if grad.shape != self.shape or not grad.dtype._is_float:
                raise ValueError(f"grad: {describe(grad)} cannot be the gradient of {describe(self)}")
            grad = self._like(to_array(grad, self._grad_dtype or self.dtype))
        self._grad = grad

    def gradient(self) -> Array | None:
        """The gradient as a NumPy array, or None."""
        return None if self._grad is None else self._grad.numpy()

    def backward(self, grad_tensor: "Tensor | None" = None, retain_graph: bool = False) -> None:
        """Add this tensor's gradient to the `grad` of every leaf that it depends on.

        `grad_tensor` is its own gradient, by default ones. The graph is freed unless `retain_graph`.
        """
        propagate([self], [grad_tensor], retain_graph=retain_graph)

    def clear_gradient(self, set_to_zero: bool = True) -> None:
        """Fill the gradient with zeros, or drop it."""
        mutation.clear_grad(self, set_to_zero)

    def clear_grad(self) -> None:
        """Fill the gradient with zeros."""
        self.clear_gradient()

    def register_hook(self, hook: Callable[[Any], Any]) -> graph.HookHandle:
        """Call `hook` with this tensor's gradient. What it returns, unless None, replaces the gradient."""
        if not callable(hook):
            raise TypeError(f"register_hook: hook must be a function, got {type(hook).__name__}")
        return graph.add_hook(self, hook)

    def retain_grads(self) -> None:
        """Have `backward` fill `grad` although this is no leaf."""
        if not self.is_leaf and self._retainer is None:
            me = weakref.ref(self)
            self._retainer = graph.add_hook(
                self, lambda grad: None if (it := me()) is None else accumulate(it, grad)
            )

    retain_grad = retain_grads

    def detach(self) -> "Tensor":
        """The same memory, outside the graph."""
        return self._detached()

    def detach_(self) -> Self:
        """Take this tensor out of the graph, and return it."""
        self._node, self._requires_grad, self._view = None, False, None
        return self

    # ---- Values

    def numpy(self) -> Array:
        """A copy as a NumPy array. As in Paddle, bfloat16 comes as uint16 bits: `np.asarray` gives values."""
        array = np.array(self._read(), order="C")
        return array.view(np.uint16) if self.dtype is bfloat16 else array

    @api()
    def set_value(self, value: Any) -> None:
        """Overwrite the values with an array or tensor of the same shape, outside the graph."""
        array = to_array(value, self.dtype)
        if array.shape != self._array.shape:
            raise ValueError(f"set_value: {self.name} has shape {list(self.shape)}, got {list(array.shape)}")
        mutation.overwrite(self, array)

    @property
    def data(self) -> "Tensor":
        """The same memory, outside the graph. Assigning gives this tensor another's memory."""
        return self.detach()

    @data.setter
    def data(self, other: "Tensor") -> None:
        check_tensor("data", other)
        mutation.share(self, other)

    # ---- Other dtypes and devices

    def astype(self, dtype: DTypeLike) -> "Tensor":
        """The values rounded to `dtype`; the tensor itself if it has that dtype."""
        return as_type(self, as_dtype(dtype))

    def to(
        self,
        *args: Any,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
        other: "Tensor | None" = None,
        blocking: bool | None = None,
        non_blocking: bool = False,
        copy: bool = False,
    ) -> "Tensor":
        """The tensor on a device, in a dtype, or both as another tensor has them. Blocking has no effect."""
        result = self._converted(*parse_destination(*args, other, device, dtype))
        return ops.clone(result) if copy and result is self else result

    def _converted(self, dtype: DType | None, device: Device | None) -> Any:
        dtype = dtype or self.dtype
        if device is None or device is self._device:
            return as_type(self, dtype)
        check_supported(dtype, device)
        source = self.detach() if self.is_leaf else self  # as in Paddle, the copy of a leaf is a leaf
        moved = on_device(as_type(source, dtype), device)
        if not moved.is_leaf:  # a copy that is only looked at is harmless, so wait for a gradient
            message = (
                f"a gradient flows through a move from {self._device} to {device}, but in Paddle the copy "
                "is a new leaf, and no gradient reaches what came before. Compute on one device."
            )
            graph.add_hook(moved, lambda grad: warn(message, UpstreamWarning))
        moved._requires_grad |= self._requires_grad and self.is_leaf
        return moved

    def cpu(self) -> "Tensor":
        """The tensor on the host."""
        return self._converted(None, resolve("cpu"))

    def cuda(self, device_id: int | DeviceLike = None, blocking: bool = True) -> "Tensor":
        """The tensor on a simulated GPU. `blocking` has no effect."""
        return self._converted(None, of_kind("gpu", device_id))

    def npu(self, device: int | DeviceLike = None, non_blocking: bool = False) -> "Tensor":
        """The tensor on a simulated NPU. `non_blocking` has no effect."""
        return self._converted(None, of_kind("npu", device))
