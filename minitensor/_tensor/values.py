"""Getting values out of a tensor and into Python, which is the same in every dialect."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from minitensor.core.dtypes import bfloat16
from minitensor.core.observers import notify, observers
from minitensor.core.rounding import Array, widen
from minitensor.core.tensor import Tensor
from minitensor.ops.operators import Operators


class TensorBase(Operators, Tensor):
    """Python's protocols. Each dialect's Tensor is a direct subclass."""

    def __init_subclass__(cls) -> None:
        if TensorBase in cls.__bases__:
            cls._dialect = cls

    def _read(self) -> Array:
        """The array, on its way out of the engine."""
        if observers:
            notify("on_read", self)
        return self._array

    def _real_values(self) -> Array:
        """As `_read`, in a dtype that NumPy can compute with."""
        return widen(self._read()) if self.dtype is bfloat16 else self._read()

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
        """A copy of the values. NumPy has no bfloat16, so those come as float32."""
        if copy is False:
            raise ValueError("a Tensor's values are always copied into NumPy; leave out copy=False")
        return np.array(self._real_values(), dtype, order="C")

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """Share the memory with another library. Reversed strides are copied, since some abort on them."""
        if self.dtype is bfloat16:
            raise BufferError(
                "bfloat16 cannot go through NumPy's DLPack; use astype('float32') or view('int16')"
            )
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
        if self.dtype._is_float or self._array.size != 1:
            raise TypeError(f"only one integer can be an index, got {self.dtype._name}{list(self.shape)}")
        return int(self._only("an index"))

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self.ndim == 0 else super().__format__(spec)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a 0-d Tensor has no len(); use item() for its value")
        return len(self._array)

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value)._read().any())

    def __getstate__(self) -> dict[str, Any]:
        """What `copy` and `pickle` keep: everything but the graph."""
        return {key: value for key, value in vars(self).items() if key not in ("_node", "_view", "_retainer")}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__dict__.update(copy.deepcopy(self.__getstate__(), memo))
        twin._memory = type(self._memory)()
        return twin
