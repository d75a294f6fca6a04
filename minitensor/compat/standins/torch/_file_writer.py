"""Writing torch's format: a zip archive of one pickle, and a raw record for each storage."""

import copyreg
import zipfile
from collections import OrderedDict
from typing import Any

from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from minitensor._common.files.pickling import Call, Later, Name, Pickler
from minitensor._common.files.vocabulary import RefusedError
from minitensor._errors import UpstreamWarning, warn
from minitensor.core.formats import FORMAT_OF
from minitensor.core.rounding import Array

from ._conversion import memory_format, strided
from ._device import device
from ._dtypes import TYPE_NAMES, DType
from ._file_layers import to_torch
from ._file_reader import is_reserved, vocabulary
from ._missing import torch_refuses
from ._tensor import Size, Tensor
from ._views import owner_of
from .nn import Module, Parameter
from .storage import UntypedStorage
from .version import _Version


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


class Writer(Pickler):
    """A checkpoint, pickled. If it is a tensor's attribute on trial, `holders` are those above it."""

    def __init__(self, obj: Any, protocol: int, holders: tuple[Tensor, ...] = ()) -> None:
        super().__init__(vocabulary(), protocol)
        self._holders = holders
        self._blocks: dict[Any, _Storage] = {}
        self._keys: dict[_Storage, str] = {}
        self.dump(obj)

    def write_to(self, file: Any) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            records = {"data.pkl": b"".join(self.pieces()), "byteorder": b"little", "version": b"3\n"}
            for name, data in records.items():
                archive.writestr(zipfile.ZipInfo(f"archive/{name}"), data)
            for storage, key in self._keys.items():
                archive.writestr(zipfile.ZipInfo(f"archive/data/{key}"), storage.elements().view("u1").data)

    def persistent_id(self, obj: Any) -> Any:
        if not isinstance(obj, _Storage):
            return None
        key = self._keys.setdefault(obj, str(len(self._keys)))
        kind = Name(f"torch.{TYPE_NAMES.get(obj.format, 'storage.Untyped')}Storage")
        return "storage", kind, key, obj.location, Later(lambda: obj.elements().size)

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if isinstance(obj, memory_format) and obj is not strided and self.proto < 4:
            torch_refuses(
                f"torch.save: {self.where()} holds {obj}, which pickle protocol {self.proto} cannot"
            )
        if isinstance(obj, DType | memory_format) and obj is not strided:
            obj = Name(repr(obj))
        elif isinstance(obj, UntypedStorage):
            obj, _ = self._place(obj._bytes.clone())
        super().save(obj, save_persistent_id)

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            return self._reduce_tensor(obj)
        if isinstance(obj, Size | device):
            return Name(f"torch.{type(obj).__name__}"), (tuple(obj) if isinstance(obj, Size) else str(obj),)
        if isinstance(obj, _Version):
            return Name("torch.torch_version.TorchVersion"), (str(obj),)
        if obj is strided:
            return Name("torch.serialization._get_layout"), (repr(obj),)
        if isinstance(obj, Module) and type(obj) not in copyreg.dispatch_table:
            reduced: Any = obj.__reduce_ex__(self.proto)
            if len(reduced) > 2 and isinstance(reduced[2], dict) and "_modules" in reduced[2]:
                return *reduced[:2], to_torch(obj, reduced[2]), *reduced[3:]
            return reduced
        return super().reducer_override(obj)

    def _reduce_tensor(self, x: Tensor) -> tuple[Any, ...]:
        if any(x is each for each in self._holders):
            raise RefusedError("refers back to the tensor that holds it")
        storage, array = self._place(x)
        # A tensor that is yet to come may lie before this one in its storage.
        offset = Later(lambda: (array.ctypes.data - storage.start) // array.itemsize)
        strides = tuple(step // array.itemsize for step in array.strides)
        place: Any = storage, offset, array.shape, strides
        hooks: Any = OrderedDict()  # never saved
        dtype = () if x._format in TYPE_NAMES else (x.dtype,)  # a newer one's storage is mere bytes
        function = Name(f"torch._utils._rebuild_tensor_v{3 if dtype else 2}")
        attributes = {
            name: value
            for name, value in vars(x).items()
            if not is_reserved(name) and self._would_load(x, value, f"its attribute {name!r}")
        }
        if isinstance(x, Parameter):
            facts = Call(function, (*place, False, hooks, *dtype)), x.requires_grad, hooks.copy()
            if attributes:
                return Name("torch._utils._rebuild_parameter_with_state"), (*facts, attributes)
            return Name("torch._utils._rebuild_parameter"), facts
        arguments = *place, x.requires_grad, hooks, *dtype
        kind = type(x) if type(x) is Tensor or self._would_load(x, type(x), "its class") else Tensor
        if attributes or kind is not Tensor:
            return Name("torch._tensor._rebuild_from_type_v2"), (function, kind, arguments, attributes)
        return function, arguments

    def _would_load(self, x: Tensor, extra: Any, what: str) -> bool:
        """A mark that some library left on a tensor must not make a checkpoint of tensors unreadable."""
        try:
            refusal = Writer(extra, self.proto, (*self._holders, x)).refusal()
        except RefusedError as error:
            refusal = f"It{str(error).removeprefix('checkpoint')}."
        if refusal and not self._holders:
            warn(f"torch.save: {self.where()} is saved without {what}. {refusal}")
        return not refusal

    def _place(self, x: Tensor) -> tuple[_Storage, Array]:
        array, size = x._read(), x.element_size()
        if not array.size or any(step < 0 or step % size for step in array.strides):  # none of torch's does
            array = array.copy()
        block = id(owner_of(array)), x._device, array.ctypes.data % size
        if (storage := self._blocks.get((block, x._format))) is None:
            if any((block, other) in self._blocks for other in FORMAT_OF.values()):
                warn(
                    f"torch.save: {self.where()} views another tensor's memory as a different dtype. "
                    "It is saved apart from that one here, but real torch raises; save a clone().",
                    UpstreamWarning,
                )
            storage = self._blocks[block, x._format] = _Storage(x, array)
        storage.include(array)
        return storage, array
