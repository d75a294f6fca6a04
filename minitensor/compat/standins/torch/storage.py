"""The bytes beneath a tensor, and tensors made from bytes."""

import array
import mmap
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from minitensor._common.files.atomic import PathLike
from minitensor._common.files.raw import from_buffer, map_file
from minitensor.core.formats import format_or_default, uint8

from . import _device
from ._conversion import converted
from ._creation import as_tensor, tensor, zeros
from ._dtypes import DType, checked
from ._missing import explain, lacks
from ._tensor import Tensor
from ._views import owner_of

__all__ = ["UntypedStorage", "asarray", "frombuffer"]


class UntypedStorage:
    """A block of memory: zeros of a length, or a copy of a list of bytes."""

    _bytes: Tensor
    _is_private_map = False

    def __init__(self, size: int | Sequence[int] = 0, /, *, device: _device.DeviceLike = "cpu") -> None:
        make: Any = zeros if isinstance(size, int) else tensor
        self._bytes = make(size, dtype=uint8, device=device)

    @classmethod
    def _of(cls, data: Tensor) -> Self:
        storage = object.__new__(cls)
        storage._bytes = data
        return storage

    @classmethod
    def from_file(cls, filename: PathLike, shared: bool = False, nbytes: int = 0) -> Self:
        """The first `nbytes` of a file. A write reaches the file only if it is `shared`."""
        storage = cls._of(Tensor._wrap(map_file("from_file", filename, nbytes, shared), _device.HOST))
        storage._is_private_map = not shared
        return storage

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(explain(f"UntypedStorage.{name}", dir(type(self))))

    def __len__(self) -> int:
        return len(self._bytes)

    nbytes = size = __len__

    def __getitem__(self, index: int | slice) -> Any:
        """A byte, or a storage on a stretch of this one's memory.

        That of a file that is not shared is a copy: it is then aligned, and outlives the file.
        """
        if not isinstance(index, slice):
            return self._bytes[index].item()
        if index.step not in (None, 1):
            raise RuntimeError(f"Trying to slice with a step of {index.step}, but only 1 is supported")
        part = self._bytes._array[index]
        if self._is_private_map:
            return self._of(self._bytes._like(part.copy()))
        part = np.frombuffer(part.data, np.uint8)  # so that its tensors take it for all of their storage
        return self._of(Tensor._wrap(part, self._bytes._device, self._bytes._memory))

    def __setitem__(self, index: int | slice, value: int) -> None:
        self._bytes[index] = value

    @property
    def device(self) -> _device.device:
        """The device that it is on."""
        return self._bytes.device

    def data_ptr(self) -> int:
        """The address of the first byte, or 0 if there is none."""
        return self._bytes.data_ptr() if len(self) else 0

    def element_size(self) -> int:
        """1."""
        return 1

    def tolist(self) -> list[int]:
        """The bytes."""
        return self._bytes.tolist()

    def untyped(self) -> Self:
        """The storage itself."""
        return self


def untyped_storage(input: Tensor) -> UntypedStorage:
    """All of the memory that the tensor is a view of."""
    if not (owner := owner_of(input._array)).flags.forc:
        raise lacks("the storage of a tensor on another library's memory that has gaps")
    return UntypedStorage._of(Tensor._wrap(owner.ravel("K").view(np.uint8), input._device, input._memory))


def storage_offset(input: Tensor) -> int:
    """How many elements into its storage the tensor begins."""
    return (input.data_ptr() - owner_of(input._array).ctypes.data) // input.element_size()


def frombuffer(
    buffer: Any, *, dtype: DType, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A vector on the host, on the memory of `buffer` from the byte `offset` on."""
    if not (values := from_buffer("frombuffer", buffer, checked(dtype), count, offset)).size:
        raise ValueError(f"frombuffer: there is nothing to read, with {count=} and {offset=}")
    return Tensor._wrap(values, _device.HOST).requires_grad_(requires_grad)


def asarray(
    obj: Any,
    *,
    dtype: DType | None = None,
    device: _device.DeviceLike = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """As `as_tensor`, but a buffer's bytes are read as `dtype`. `copy` demands or forbids a copy."""
    source, shares = obj, True
    if isinstance(obj, UntypedStorage):
        source = obj._bytes.detach()
    elif isinstance(obj, np.ndarray):
        source = as_tensor(obj, device="cpu")
    elif isinstance(obj, bytes | bytearray | memoryview | array.array | mmap.mmap):
        source = frombuffer(obj, dtype=checked(dtype, format_or_default()))
    elif not isinstance(obj, Tensor):
        source, shares = tensor(obj, dtype=dtype, device=device), False
    is_placed = device is None and isinstance(obj, Tensor | UntypedStorage)
    result = converted(source, checked(dtype), None if is_placed else _device.resolve(device))
    if copy is False and not (shares and result is source):
        raise ValueError(
            f"asarray: this {type(obj).__name__} cannot be used without a copy; leave out copy=False"
        )
    result = result.clone() if copy and result is source else result
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.requires_grad_() if requires_grad else result.detach()


METHODS = {"untyped_storage": untyped_storage, "storage_offset": storage_offset}
