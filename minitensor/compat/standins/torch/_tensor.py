"""torch's Tensor. Methods that mirror a function, such as `x.sum()`, are added in `_methods.py`."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from minitensor._common.tensor import TensorBase
from minitensor._errors import warn
from minitensor.core import graph, mutation
from minitensor.core.formats import bfloat16
from minitensor.core.observers import notify
from minitensor.core.rounding import Array
from minitensor.core.tensor import Tensor as AnyTensor
from minitensor.core.tensor import describe
from minitensor.device import Device
from minitensor.ops.annotations import KINDS
from minitensor.ops.arguments import axis_of
from minitensor.ops.joining import unbind

from . import _device
from ._calls import plain
from ._dtypes import TORCH, DType, dtype_of, scalar_type
from ._missing import explain, lacks
from ._printing import GradFn, grad_fn_of, show
from ._views import copy_sharing, follow_base


class Size(tuple[int, ...]):
    """A shape."""

    def numel(self) -> int:
        """The number of elements."""
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        item = tuple.__getitem__(self, index)
        return Size(item) if isinstance(index, slice) else item

    def __add__(self, other: Any) -> "Size":
        return Size(tuple.__add__(self, other))

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


class Tensor(TensorBase):
    """An array on a simulated device, which can record how it was computed. Make one with `torch.tensor`."""

    _dialect = TORCH
    _retains_latest = True
    is_sparse = is_sparse_csr = is_quantized = is_nested = is_mkldnn = False
    is_mps = is_xpu = is_xla = is_ipu = is_mtia = is_maia = is_vulkan = False

    def __new__(cls, *data: Any, device: _device.DeviceLike = None) -> Self:
        """The same memory as a tensor; or in the default dtype, data or zeros from lengths."""
        from ._creation import legacy

        source = legacy(data, None, device)
        return graph.attach(cls._make_subclass(cls, source), graph.edge_to(source))

    @staticmethod
    def _make_subclass(cls: Any, data: "Tensor", require_grad: bool = False) -> Any:
        """A leaf of the class `cls` on the memory of `data`. The `__new__` of a subclass calls this."""
        if inspect.ismethod(getattr(cls, "__torch_function__", None)):
            warn(f"{cls.__name__}.__torch_function__ is never called here. {explain('that protocol')}")
        return cls._wrap(data._array, data._device, data._memory).requires_grad_(require_grad)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        raise AttributeError(explain(f"Tensor.{name}", dir(type(self))))

    def _common_device(self, tensors: Sequence[Any]) -> Device:
        _device.check_same_device(tensors)
        return super()._common_device(tensors)

    def _as_base(self) -> Callable[[], Self]:
        return lambda: self

    def _stale_view_edge(self) -> graph.Node | None:
        return follow_base(self)

    # ---- What it is

    @property
    def dtype(self) -> DType:
        """The element type."""
        return dtype_of(self._format)

    @property
    def shape(self) -> Size:
        """The length of each axis."""
        return Size(self._array.shape)

    def size(self, dim: int | None = None) -> Any:
        """The shape, or the length of one axis."""
        return self.shape if dim is None else self._array.shape[self._axis(dim)]

    @plain
    def _axis(self, dim: int) -> int:
        return axis_of(dim, self.ndim)

    def numel(self) -> int:
        """The number of elements."""
        return self._array.size

    nelement = numel

    @property
    def nbytes(self) -> int:
        """Bytes for all the elements."""
        return self._array.nbytes

    def stride(self, dim: int | None = None) -> Any:
        """How many elements apart in memory neighbours are, along each axis or along one."""
        strides = tuple(step // self._array.itemsize for step in self._array.strides)
        return strides if dim is None else strides[self._axis(dim)]

    @property
    def _version(self) -> int:
        return self._memory.version

    @property
    def device(self) -> _device.device:
        """The device that it is on."""
        return _device.public(self._device)

    def get_device(self) -> int:
        """The index of its device, or -1 on the host."""
        return -1 if self.is_cpu or self.is_meta else self._device.place._index

    @property
    def is_cpu(self) -> bool:
        """Whether it is on the host."""
        return self._device.profile.kind == "cpu"

    @property
    def is_cuda(self) -> bool:
        """Whether it is on what "cuda" stands for."""
        return self._device.profile.kind == _device.KINDS["cuda"]

    @property
    def is_npu(self) -> bool:
        """Whether it is on an NPU."""
        return self._device.profile.kind == "npu"

    @property
    def is_meta(self) -> bool:
        """Whether it has a shape and a dtype, but no values."""
        return self._device is _device.META

    def _read(self) -> Array:
        if self._device is _device.META:
            raise NotImplementedError(
                "Cannot copy out of meta tensor; no data! For a module, use to_empty()."
            )
        return super()._read()

    def __repr__(self) -> str:
        return show(self)

    # ---- Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow to it."""
        if self._view is not None and self._view[1] != self._memory.rewrites:
            follow_base(self)
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        if requires_grad and not self._format.is_float:
            raise RuntimeError(
                f"only Tensors of floating point dtype can require gradients, got {self.dtype}"
            )
        if not requires_grad and not self.is_leaf:
            raise RuntimeError("you can only change requires_grad flags of leaf variables; use detach()")
        self._requires_grad = bool(requires_grad)
        if self.is_leaf and requires_grad:
            self._view = None  # the history starts here, whatever memory it shares

    @property
    def grad_fn(self) -> GradFn | None:
        """The recorded op that made it, or None."""
        return grad_fn_of(self._node) if self.requires_grad and not self.is_leaf else None

    @property
    def grad(self) -> Any:
        """The gradient that `backward` has accumulated, or None."""
        if self._grad is None and not self.is_leaf and not self.retains_grad:
            warn(
                "The .grad attribute of a Tensor that is not a leaf Tensor is being accessed. "
                "Call retain_grad() on it first."
            )
        return self._grad

    @grad.setter
    def grad(self, grad: "Tensor | None") -> None:
        if grad is not None and not isinstance(grad, Tensor):
            raise TypeError(f"assigned grad expected to be a Tensor or None, got {type(grad).__name__}")
        if grad is not None and (grad.shape, grad._format, grad._device) != (
            self.shape,
            self._format,
            self._device,
        ):
            raise RuntimeError(
                f"attempting to assign a gradient, {describe(grad)} on {grad.device}, to a tensor that is "
                f"{describe(self)} on {self.device}; the size, dtype and device must be the same"
            )
        self._grad = grad

    @grad.deleter
    def grad(self) -> None:
        self._grad = None

    @property
    def grad_dtype(self) -> DType:
        """The dtype of `grad`, which here is always the tensor's own."""
        return self.dtype

    @grad_dtype.setter
    def grad_dtype(self, dtype: DType | None) -> None:
        if dtype != self.dtype:
            raise lacks("a grad_dtype other than the tensor's own")

    def backward(
        self,
        gradient: "Tensor | None" = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        """Add this tensor's gradient to the `grad` of every leaf that it depends on, or only of `inputs`."""
        from .autograd import backward

        backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    def register_hook(self, hook: Callable[[Any], Any]) -> graph.HookHandle:
        """Call `hook` with this tensor's gradient. What it returns, unless None, replaces the gradient."""
        if not self._requires_grad:
            raise RuntimeError("cannot register a hook on a tensor that doesn't require gradient")
        return graph.add_hook(self, hook)

    def retain_grad(self) -> None:
        """Have `backward` fill `grad` although this is no leaf."""
        if not self._requires_grad:
            raise RuntimeError("can't retain_grad on Tensor that has requires_grad=False")
        self._retain_grad()

    @property
    def retains_grad(self) -> bool:
        """Whether `retain_grad` has been called on it."""
        return self._node is not None and self._node.retainer is not None

    # ---- Values

    @property
    def data(self) -> "Tensor":
        """The same memory, where no write is noticed by the graph. Assigning gives it another's memory."""
        data = self._like(self._array)
        data._memory.source = self._memory.source or self._memory
        return data

    @data.setter
    def data(self, other: "Tensor") -> None:
        if not isinstance(other, Tensor):
            raise TypeError(f"Variable data has to be a tensor, but got {type(other).__name__}")
        if self._requires_grad and not other._format.is_float:
            raise RuntimeError("data set to a tensor that requires gradients must be floating point")
        if (other.shape, other._format, other._device) == (self.shape, self._format, self._device):
            if other._array is not self._array:  # as it is after `x.data -= y`
                notify("on_write", self, other._array)
            self._array, self._view = other._array, None  # it keeps its place in the graph
        elif self.is_leaf:
            mutation.share(self, other.data)
        else:
            raise RuntimeError(f"data: {describe(other)} does not fit the history of {describe(self)}")

    def numpy(self, *, force: bool = False) -> Array:
        """An array that shares the memory. `force` stands for `detach().cpu()` first."""
        if self._format is bfloat16 or self._format.is_float8:
            raise TypeError(f"Got unsupported ScalarType {scalar_type(self._format)}; use float() first")
        if not self.is_cpu and not force:
            raise TypeError(
                f"can't convert {self.device} device type tensor to numpy. "
                "Use Tensor.cpu() to copy the tensor to host memory first."
            )
        if self._requires_grad and mutation.current_mode().grad_enabled and not force:
            raise RuntimeError(
                "Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead."
            )
        return self._read().view() if self.is_cpu else self._read().copy()

    def __iter__(self) -> Iterator[Any]:
        return iter(unbind(self)) if self._requires_grad and self.ndim else super().__iter__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __array_wrap__(self, array: Array, context: Any = None, return_scalar: bool = False) -> "Tensor":
        return self._like(np.asarray(array))

    def _only(self, wanted: str) -> Any:
        if self._array.size != 1 and wanted == "bool":
            amount = "more than one value" if self._array.size else "no values"
            raise RuntimeError(f"Boolean value of Tensor with {amount} is ambiguous")
        if self._array.size != 1 and wanted == "a Python number":
            raise RuntimeError(f"a Tensor with {self._array.size} elements cannot be converted to Scalar")
        return super()._only(wanted)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if not self.is_leaf:
            raise RuntimeError("Only Tensors created explicitly by the user (graph leaves) support deepcopy")
        memo[id(self._array)], memory = copy_sharing(self._array, memo)
        twin = super().__deepcopy__(memo)
        twin._memory = memory
        return twin


KINDS[Tensor] = KINDS[AnyTensor]  # so that errors name an argument that should have been one
Size.__module__ = Tensor.__module__ = "torch"
