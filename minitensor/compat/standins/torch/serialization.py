"""`save` and `load`, in torch's own format: a zip archive of one pickle and a raw file for each storage.

They take tensors and plain data only. A pickled module is a program, and no file is ever run.
"""

import contextlib
import io
import os
import pickle
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from minitensor._common.files.atomic import write_atomically
from minitensor._common.files.plain import NotPlainError, check_plain, rebuild
from minitensor._common.files.unpickling import unpickle
from minitensor._errors import UpstreamWarning, warn

from ._device import HOST, device, resolve
from ._dtypes import TYPE_NAMES, DType, dtype_of
from ._missing import getattr_of, lacks
from ._tensor import Size, Tensor
from .nn import Parameter

_OURS = Tensor, Size, DType, device
_weights_only = [dict, OrderedDict, Counter, list, tuple, set]  # the containers that real torch would take


def _opened(f: Any, open_path: Callable[[Any], Any], method: str) -> Any:
    if isinstance(f, str | os.PathLike):
        return open_path(f)
    if not hasattr(f, method) or isinstance(f, io.TextIOBase):
        raise TypeError(f"expected a path or a file opened in binary mode, got {f!r:.80}")
    return contextlib.nullcontext(f)


# ---- Saving


class _Name(NamedTuple):
    """Something of real torch's, which the pickle only names."""

    module: str
    name: str

    def __call__(self) -> None:
        """Pickle insists that what a file will call is callable."""


class _Storage(NamedTuple):
    tensor: Tensor


class _Pickler(pickle._Pickler):
    """Python's own pickler, not the one in C, which can name only what this process can import."""

    def __init__(self, file: Any, protocol: int) -> None:
        super().__init__(file, protocol)
        self.storages: dict[Any, tuple[str, Tensor]] = {}

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        obj = _Name("torch", obj._format.name) if isinstance(obj, DType) else obj
        if isinstance(obj, _Name):
            self.write(pickle.GLOBAL + f"{obj.module}\n{obj.name}\n".encode())  # type: ignore[attr-defined]
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def persistent_id(self, obj: Any) -> Any:
        if not isinstance(obj, _Storage):
            return None
        x = obj.tensor
        same = x.data_ptr(), x.shape, x.stride(), x._format  # tied weights are written once
        key, _ = self.storages.setdefault(same, (str(len(self.storages)), x))
        return "storage", _Name("torch", f"{TYPE_NAMES[x._format]}Storage"), key, str(x.device), x.numel()

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Parameter):
            return _Name("torch._utils", "_rebuild_parameter"), (
                obj.detach(),
                obj.requires_grad,
                OrderedDict(),
            )
        if isinstance(obj, Tensor):
            strides = tuple(obj.shape[axis + 1 :].numel() for axis in range(obj.ndim))
            facts: Any = _Storage(obj), 0, tuple(obj.shape), strides, obj.requires_grad, OrderedDict()
            return _Name("torch._utils", "_rebuild_tensor_v2"), facts
        if isinstance(obj, Size | device):
            return _Name("torch", type(obj).__name__), (tuple(obj) if isinstance(obj, Size) else str(obj),)
        return NotImplemented


def save(
    obj: Any,
    f: Any,
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write tensors and plain data, nested in any way, to a path or a binary file. Real torch can read it.

    What `load` would refuse is refused here, and a save that fails leaves the old file as it was. The
    format is always the zip one.
    """
    if pickle_module is not pickle:
        raise lacks("torch.save(pickle_module=...)")
    if isinstance(f, str | os.PathLike) and not os.path.isdir(folder := os.path.dirname(f) or "."):
        raise RuntimeError(f"Parent directory {folder} does not exist.")
    try:
        plain = rebuild(obj, lambda it, where: it if isinstance(it, _OURS) else check_plain(it, where))
    except NotPlainError as error:
        raise NotPlainError(f"torch.save: {error}. Nothing was written.") from None
    pickler = _Pickler(pickled := io.BytesIO(), pickle_protocol)
    pickler.dump(plain)
    with _opened(f, write_atomically, "write") as file, zipfile.ZipFile(file, "w") as archive:
        records = {"data.pkl": pickled.getvalue(), "byteorder": b"little", "version": b"3\n"}
        for name, data in records.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), data)
        for key, x in pickler.storages.values():
            archive.writestr(zipfile.ZipInfo(f"archive/data/{key}"), x._read().tobytes())


# ---- Loading


class _Archive:
    """The records of a checkpoint, and the functions that its pickle may call. Each checks its arguments."""

    def __init__(self, archive: zipfile.ZipFile, map_location: Any) -> None:
        self.archive, self.map_location = archive, map_location
        self.records = {name.partition("/")[2]: name for name in archive.namelist()}
        self.storages: dict[Any, Tensor] = {}

    def read(self, record: str) -> bytes:
        return self.archive.read(self.records[record])

    def storage(self, identity: Any) -> Tensor:
        _, dtype, key, location, count = identity
        if (key, dtype) not in self.storages:
            flat = np.frombuffer(self.read(f"data/{key}"), dtype.storage).copy()
            if flat.size != count:
                raise pickle.UnpicklingError(f"storage {key} has {flat.size} elements, not {count}")
            self.storages[key, dtype] = self.placed(Tensor._wrap(flat, HOST), location)
        return self.storages[key, dtype]

    def placed(self, storage: Tensor, location: str) -> Tensor:
        where = self.map_location
        if callable(where) and (moved := where(storage, location)) is not None:
            return moved
        where = where.get(location) if isinstance(where, Mapping) else None if callable(where) else where
        try:
            return Tensor._wrap(storage._array, resolve(location if where is None else where))
        except (RuntimeError, TypeError) as error:
            raise _Misplaced(f"torch.load: {error}. Pass map_location='cpu' to load onto the host.") from None

    def tensor(
        self, storage: Tensor, offset: int, shape: Any, strides: Any, requires_grad: bool, *_: Any
    ) -> Tensor:
        flat, size = storage._array, storage.element_size()
        if not flat.flags.c_contiguous or min((offset, *shape, *strides)) < 0:
            raise pickle.UnpicklingError("a tensor has a negative size or stride, or no storage")
        # Given a buffer, NumPy checks that every element lies inside it.
        buffer, steps = flat.view(np.uint8), [stride * size for stride in strides]
        array = (
            np.zeros(shape, flat.dtype)
            if 0 in shape
            else np.ndarray(shape, flat.dtype, buffer, offset * size, steps)
        )
        array = array.copy() if array.size > flat.size else array  # an expanded tensor's elements overlap
        return Tensor._wrap(array, storage._device, storage._memory).requires_grad_(requires_grad)

    def names(self) -> dict[str, Any]:
        return {
            "torch._utils._rebuild_tensor_v2": self.tensor,
            "torch._utils._rebuild_parameter": _parameter,
            "torch._utils._rebuild_parameter_with_state": _parameter,
            "torch.Size": Size,
            "torch.device": device,
            **{f"torch.{name}Storage": dtype for dtype, name in TYPE_NAMES.items()},
            **{f"torch.{dtype.name}": dtype_of(dtype) for dtype in TYPE_NAMES},
        }


class _Misplaced(RuntimeError):
    """The file is sound, but its tensors cannot go where they should."""


def _parameter(data: Tensor, requires_grad: bool, *hooks_and_state: Any) -> Tensor:
    return Parameter(data, requires_grad)


def load(
    f: Any,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
) -> Any:
    """Read tensors and plain data that `save` or real torch wrote. Nothing in the file is run.

    Args:
        map_location: Where tensors go if not where they were: a device, a dict from one device's name to
            another's, or a function of a storage and its device's name that returns the storage, moved.
        weights_only: Pickled classes, such as whole modules, are refused even with False. That only
            silences the warning about plain data that real torch would refuse, such as NumPy's.
        mmap: No effect.
    """
    if pickle_module not in (None, pickle):
        raise lacks("torch.load(pickle_module=...)")
    name = os.fspath(f) if isinstance(f, str | os.PathLike) else str(getattr(f, "name", "the file object"))
    with _opened(f, lambda path: open(path, "rb"), "read") as file:
        data = _unpack(file, name, map_location)
    if weights_only is not False:
        rebuild(data, _warn_unless_weights)
    return data


def _unpack(file: Any, name: str, map_location: Any) -> Any:
    try:
        archive = _Archive(zipfile.ZipFile(file), map_location)
        if "data.pkl" not in archive.records or "constants.pkl" in archive.records:
            raise zipfile.BadZipFile("it is another kind of archive, such as TorchScript")
        if "byteorder" in archive.records and archive.read("byteorder") != b"little":
            raise zipfile.BadZipFile("it is from a big-endian machine")
        pickled = io.BytesIO(archive.read("data.pkl"))
    except zipfile.BadZipFile as error:
        raise RuntimeError(
            f"torch.load: {name} is cut short, damaged or not in the zip format that torch has written "
            f"since 1.6 ({error}). Real torch can load an older file and save it again."
        ) from None
    try:
        return unpickle(pickled, name, archive.names(), archive.storage)
    except ValueError as error:
        if isinstance(error.__cause__, _Misplaced):
            raise RuntimeError(*error.__cause__.args) from None
        message = str(error).replace("pickle.load", "real torch")
        raise pickle.UnpicklingError(f"torch.load: {message}") from None


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Note that real torch would now load these types. What is not plain data is still refused here."""
    _weights_only.extend(safe_globals)


def _warn_unless_weights(value: Any, where: str) -> Any:
    if not isinstance(value, _OURS) and type(value) not in _weights_only:
        warn(
            f"torch.load: {where} is a {type(value).__name__}, so real torch needs weights_only=False",
            UpstreamWarning,
        )
    return value


__getattr__ = getattr_of(__name__)
