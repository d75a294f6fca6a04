"""Paddle's Tensor. Methods that mirror a function, such as `x.sum()`, are declared in `methods.py`."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn, Self, SupportsIndex, overload

import numpy as np

from minitensor import ops
from minitensor._common.conversion import as_bits, from_bits, to_array
from minitensor._common.tensor import TensorBase
from minitensor._errors import UpstreamWarning, warn
from minitensor.core import graph, mutation
from minitensor.core.backward import callers_policy, propagate
from minitensor.core.basics import as_type, on_device
from minitensor.core.formats import DTypeLike, Format, as_format, float32
from minitensor.core.mode import switch
from minitensor.core.rounding import Array
from minitensor.core.tensor import check_supported, describe
from minitensor.device import Device, DeviceLike, Place, of_kind, resolve
from minitensor.ops.arguments import api, check_tensor

from .conversion import parse_destination
from .dense import Beneath
from .dtypes import PADDLE, DType
from .methods import Methods
from .missing import MISSING
from .printing import format_values

_serial = itertools.count()


class Size(list[int]):
    """A shape: a list that also equals the tuple of its lengths."""

    def numel(self) -> int:
        """The number of elements."""
        return math.prod(self)

    @overload
    def __getitem__(self, index: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> "Size": ...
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


class Count(int):
    """`x.size` is the number of elements, and `x.size(0)` is torch's way to a length."""

    shape: Size

    def __call__(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]


def _run_hook(hook: Callable[[Any], Any], grad: Any) -> Any:
    before = grad._format, grad._device
    with switch(policy=callers_policy()):  # as in Paddle, an `auto_cast` around `backward` holds in hooks
        result = hook(grad)
    if isinstance(result, TensorBase) and (result._format, result._device) != before:
        warn(
            f"a gradient hook turned {before[0].name} on {before[1]} into {result._format.name} on "
            f"{result._device}. It is turned back here, but Paddle raises.",
            UpstreamWarning,
        )
    return result


class Tensor(Methods, Beneath, TensorBase):
    """An array on a simulated device, which can record how it was computed. Make one with `to_tensor`."""

    _dialect = PADDLE
    persistable = False
    _name: str | None = None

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
    def dtype(self) -> DType:
        """The element type."""
        return DType._of(self._format)

    @property
    def shape(self) -> Size:
        """The length of each axis."""
        return Size(self._array.shape)

    @property
    def size(self) -> Count:
        """The number of elements. Called, it gives the shape, or with an axis one length."""
        count = Count(self._array.size)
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

    @property
    def is_cuda(self) -> bool:
        """Whether it is on a GPU."""
        return self.place.is_gpu_place()

    def stride(self, dim: int | None = None) -> Any:
        """How many elements apart in memory neighbours are, along each axis or along one."""
        strides = [step // self._array.itemsize for step in self._array.strides]
        return strides if dim is None else strides[dim]

    strides = property(stride)

    @property
    def inplace_version(self) -> int:
        """How often its memory has been written to, through it or through a view."""
        return self._memory.version

    def is_contiguous(self) -> bool:
        """Whether the elements lie in memory in row-major order, with no gaps."""
        return self._array.flags.c_contiguous

    if not TYPE_CHECKING:  # a type checker would let it excuse every misspelt name

        def __getattr__(self, name: str) -> NoReturn:
            if name.startswith("_"):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            raise AttributeError(MISSING.explain(f"paddle.Tensor.{name}"))

    def __repr__(self) -> str:
        return (
            f"Tensor(shape={list(self.shape)}, dtype={self._format}, place={self.place}, "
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

    @property
    def grad(self) -> Any:
        """The gradient that `backward` has accumulated, or None."""
        return self._grad

    @grad.setter
    def grad(self, grad: "Tensor | None") -> None:
        if grad is not None:
            check_tensor("grad", grad)
            if grad.shape != self.shape or not grad._format.is_float:
                raise ValueError(f"grad: {describe(grad)} cannot be the gradient of {describe(self)}")
            grad = self._like(to_array(grad, self._grad_format or self._format))
        self._grad = grad

    def _grad_ivar(self) -> Any:
        return self._grad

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
        return graph.add_hook(self, functools.partial(_run_hook, hook))

    def retain_grads(self) -> None:
        """Have `backward` fill `grad` although this is no leaf."""
        self._retain_grad()

    retain_grad = retain_grads

    # ---- Values

    def numpy(self) -> Array:
        """A copy for NumPy. As in Paddle, bfloat16 and float8 come as bits: `np.asarray` gives values."""
        return as_bits(np.array(self._read(), order="C"))

    @api()
    def set_value(self, value: Any) -> None:
        """Overwrite the values with an array or tensor of the same shape, outside the graph."""
        array = to_array(from_bits(value, self._format), self._format, self._dialect.clamped)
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
        return as_type(self, as_format(dtype))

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

    def _converted(self, dtype: Format | None, device: Device | None) -> Any:
        dtype = dtype or self._format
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
