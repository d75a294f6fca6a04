"""Writing torch's format: a zip archive of one pickle, and a raw record for each storage."""

import io
import pickle
import zipfile
from collections import OrderedDict
from typing import Any, NamedTuple

from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from minitensor._common.files.plain import NotPlainError, check_plain, rebuild
from minitensor._errors import UpstreamWarning, warn
from minitensor.core.rounding import Array

from ._device import device
from ._dtypes import TYPE_NAMES, DType
from ._tensor import Size, Tensor
from .nn import Parameter
from .version import _Version

_TORCH_TYPES = Tensor, Size, DType, device, _Version
_FIELDS = {name for kind in Tensor.__mro__ for name in getattr(kind, "__annotations__", ())}


def is_reserved(name: str) -> bool:
    """Whether an attribute is one that tensors work with, and not one that a user added."""
    return name in _FIELDS or name.startswith("__") or hasattr(Tensor, name)


class _Name(NamedTuple):
    """Something of real torch's, which the pickle only names."""

    module: str
    name: str

    def __call__(self) -> None:
        """Pickle insists that what a file will call is callable."""


class _Call(NamedTuple):
    function: _Name
    arguments: tuple[Any, ...]


class _Storage:
    """The stretch of one block of memory that holds all the saved tensors that lie in it."""

    def __init__(self, x: Tensor, array: Array) -> None:
        self.format, self.location, self._first = x._format, str(x.device), array
        self.start, self._end = byte_bounds(array)

    def include(self, array: Array) -> None:
        start, end = byte_bounds(array)
        if start < self.start:
            self._first, self.start = array, start
        self._end = max(self._end, end)

    def elements(self) -> Array:
        size = self._first.itemsize
        return as_strided(self._first.view(f"u{size}"), [(self._end - self.start) // size], [size])


def _owner(array: Any) -> Any:
    return array if getattr(array, "base", None) is None else _owner(array.base)


class Writer(pickle._Pickler):
    """A checkpoint, checked and pickled. Python's own pickler can name what this process cannot import."""

    def __init__(self, obj: Any, protocol: int) -> None:
        self._pickled = io.BytesIO()
        super().__init__(self._pickled, protocol)
        self._blocks: dict[Any, _Storage] = {}
        self._keys: dict[_Storage, str] = {}
        self._tensors: dict[int, Any] = {}  # each one's storage, array and attributes
        self.dump(rebuild(obj, self._checked))

    def write_to(self, file: Any) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            records = {"data.pkl": self._pickled.getvalue(), "byteorder": b"little", "version": b"3\n"}
            for name, data in records.items():
                archive.writestr(zipfile.ZipInfo(f"archive/{name}"), data)
            for storage, key in self._keys.items():
                archive.writestr(zipfile.ZipInfo(f"archive/data/{key}"), storage.elements().view("u1").data)

    # ---- First every tensor is found, since an offset depends on the others in its storage

    def _checked(self, value: Any, where: str) -> Any:
        if isinstance(value, Tensor):
            if id(value) not in self._tensors:
                self._tensors[id(value)] = None
                self._tensors[id(value)] = *self._place(value, where), self._attributes(value, where)
            elif self._tensors[id(value)] is None:
                raise NotPlainError(f"{where} refers back to the tensor that holds it")
        return value if isinstance(value, _TORCH_TYPES) else check_plain(value, where)

    def _place(self, x: Tensor, where: str) -> tuple[_Storage, Array]:
        array, size = x._read(), x.element_size()
        if not array.size or any(step < 0 or step % size for step in array.strides):  # none of torch's does
            array = array.copy()
        block = id(_owner(array)), x._device, array.ctypes.data % size
        if (storage := self._blocks.get((block, x._format))) is None:
            if any((block, other) in self._blocks for other in TYPE_NAMES):
                warn(
                    f"torch.save: {where} views another tensor's memory as a different dtype. It is saved "
                    "apart from that one here, but real torch raises; save a clone().",
                    UpstreamWarning,
                )
            storage = self._blocks[block, x._format] = _Storage(x, array)
        storage.include(array)
        return storage, array

    def _attributes(self, x: Tensor, where: str) -> dict[str, Any]:
        kept = {}
        for name, value in vars(x).items():
            try:
                if not is_reserved(name):
                    kept[name] = rebuild(value, self._checked, f"{where}.{name}")
            except NotPlainError as error:
                warn(f"torch.save: {error}. The tensor is saved without its attribute {name!r}.")
        return kept

    # ---- Then they are pickled

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        obj = _Name("torch", obj._format.name) if isinstance(obj, DType) else obj
        if isinstance(obj, _Name):
            self.write(pickle.GLOBAL + f"{obj.module}\n{obj.name}\n".encode())  # type: ignore[attr-defined]
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def persistent_id(self, obj: Any) -> Any:
        if not isinstance(obj, _Storage):
            return None
        key = self._keys.setdefault(obj, str(len(self._keys)))
        kind = _Name("torch", f"{TYPE_NAMES[obj.format]}Storage")
        return "storage", kind, key, obj.location, obj.elements().size

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            return self._reduce_tensor(obj)
        if isinstance(obj, Size | device):
            return _Name("torch", type(obj).__name__), (tuple(obj) if isinstance(obj, Size) else str(obj),)
        if isinstance(obj, _Version):
            return _Name("torch.torch_version", "TorchVersion"), (str(obj),)
        return tuple(obj) if isinstance(obj, _Call) else NotImplemented

    def _reduce_tensor(self, x: Tensor) -> tuple[Any, ...]:
        storage, array, attributes = self._tensors[id(x)]
        offset = (array.ctypes.data - storage.start) // array.itemsize
        strides = tuple(step // array.itemsize for step in array.strides)
        function = _Name("torch._utils", "_rebuild_tensor_v2")
        place: Any = storage, offset, array.shape, strides
        hooks: Any = OrderedDict()  # never saved
        if isinstance(x, Parameter):
            facts = _Call(function, (*place, False, hooks)), x.requires_grad, hooks.copy()
            if attributes:
                return _Name("torch._utils", "_rebuild_parameter_with_state"), (*facts, attributes)
            return _Name("torch._utils", "_rebuild_parameter"), facts
        arguments = *place, x.requires_grad, hooks
        if attributes:
            typed = function, _Name("torch", "Tensor"), arguments, attributes
            return _Name("torch._tensor", "_rebuild_from_type_v2"), typed
        return function, arguments
