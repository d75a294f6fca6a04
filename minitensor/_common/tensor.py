"""What the tensors of every dialect have in common."""

import copy
import weakref
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from minitensor.core import graph
from minitensor.core.observers import notify, observers
from minitensor.core.rounding import Array, widen
from minitensor.core.tensor import Tensor
from minitensor.ops.operators import Operators
from minitensor.ops.typing import Tensor as Result


class TensorBase(Operators, Tensor):
    """Python's protocols, and the members on which dialects agree. Each has a direct subclass."""

    requires_grad: Any

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if TensorBase in cls.__bases__:
            cls._plain = cls

    def dim(self) -> int:
        """The number of axes."""
        return self.ndim

    def element_size(self) -> int:
        """Bytes for each element."""
        return self._array.itemsize

    def data_ptr(self) -> int:
        """The address of the first element."""
        return self._array.ctypes.data

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad`, and return the tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded op made it. Only leaves keep their gradient, unless it is retained."""
        return graph.is_leaf(self)

    def detach(self) -> Result:
        """The same memory, outside the graph."""
        return self._detached()  # type: ignore[return-value]

    def detach_(self) -> Self:
        """Take this tensor out of the graph, and return it."""
        self._node, self._requires_grad, self._view = None, False, None
        return self

    ndimension = dim

    @property
    def itemsize(self) -> int:
        """Bytes for each element."""
        return self._array.itemsize

    def _retain_grad(self) -> None:
        if not self.is_leaf and (node := graph.edge_to(self)):
            node.retainer = weakref.ref(self)

    # ---- Getting values out, and into Python

    def _read(self) -> Array:
        """The array, on its way out of the engine."""
        if observers:
            notify("on_read", self)
        return self._array

    def _real_values(self) -> Array:
        """As `_read`, in a dtype that NumPy can compute with."""
        array = self._read()
        return widen(array) if array.dtype.isbuiltin == 2 else array  # 2: an add-on, such as bfloat16

    def _only(self, wanted: str) -> Any:
        if self._array.size != 1:
            raise ValueError(
                f"only a Tensor of one element converts to {wanted}, and this one has shape "
                f"{list(self.shape)}; reduce it first, or use tolist()"
            )
        return self._real_values().item()

    def item(self, *args: int) -> Any:
        """The only element, or the one at a flat index or at coordinates, as a Python number."""
        if not args:
            return self._only("a Python number")
        try:
            return self._real_values().item(*args)
        except (TypeError, ValueError, IndexError) as error:
            raise type(error)(f"item: {error}") from None

    def tolist(self) -> Any:
        """The values as nested Python lists."""
        return self._real_values().tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """A copy of the values. NumPy has no bfloat16 or float8, so those come as float32."""
        if copy is False:
            raise ValueError("a Tensor's values are always copied into NumPy; leave out copy=False")
        return np.array(self._real_values(), dtype, order="C")

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """Share the memory with another library. Reversed strides are copied, since some abort on them."""
        if self._array.dtype.isbuiltin == 2:
            ways = f"astype('float32') or view('int{8 * self.itemsize}')"
            raise BufferError(f"{self._format} cannot go through NumPy's DLPack; use {ways}")
        array = self._read()
        if copy is None and min(array.strides, default=0) < 0:
            array = array.copy()
        return array.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        """The host, where the memory of every simulated device is."""
        return self._array.__dlpack_device__()

    def __bool__(self) -> bool:
        return bool(self._only("bool"))

    def __float__(self) -> float:
        return float(self._only("float"))

    def __int__(self) -> int:
        return int(self._only("int"))

    def __index__(self) -> int:
        if self._format.is_float or self._array.size != 1:
            raise TypeError(f"only one integer can be an index, got {self._format.name}{list(self.shape)}")
        return int(self._only("an index"))

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self.ndim == 0 else super().__format__(spec)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a 0-d Tensor has no len(); use item() for its value")
        return len(self._array)

    def __iter__(self) -> Iterator[Result]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value)._read().any())

    def __getstate__(self) -> dict[str, Any]:
        """What `copy` and `pickle` keep: everything but the graph."""
        return {key: value for key, value in vars(self).items() if key not in ("_node", "_view")}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__dict__.update(copy.deepcopy(self.__getstate__(), memo))
        twin._memory = type(self._memory)()
        return twin
