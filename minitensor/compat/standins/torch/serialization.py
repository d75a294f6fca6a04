"""`save` and `load`, in torch's own format.

They take tensors and plain data only. A pickled module is a program, and no file is ever run.
"""

import os
import pickle
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Iterable
from typing import Any, BinaryIO

from minitensor._common.files.plain import NotPlainError, rebuild
from minitensor._common.files.streams import is_path, name_of, reading, writing
from minitensor._common.files.unpickling import UnsupportedError
from minitensor._errors import UpstreamWarning, warn
from minitensor._files.safetensor_files import read_arrays

from . import _file_reader
from ._device import device
from ._dtypes import DType
from ._file_writer import Writer
from ._missing import getattr_of, lacks
from ._tensor import Size, Tensor

_LACKED = "which minitensor lacks. In real torch, convert it or leave it out, and save again."
_weights_only = [dict, OrderedDict, Counter, list, tuple, set, Size, DType, device]  # real torch takes these


def save(
    obj: Any,
    f: Any,
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write tensors and plain data, nested in any way, to a path or a binary file. Real torch can read it.

    Tensors that share memory share it again when loaded. What `load` would refuse is refused here, and a
    save that fails leaves the old file as it was. The format is always the zip one.
    """
    if pickle_module is not pickle:
        raise lacks("torch.save(pickle_module=...)")
    if is_path(f) and not os.path.isdir(folder := os.path.dirname(f) or "."):
        raise RuntimeError(f"Parent directory {folder} does not exist.")
    try:
        writer = Writer(obj, pickle_protocol)
    except NotPlainError as error:
        raise NotPlainError(f"torch.save: {error}. Nothing was written.") from None
    with writing("torch.save", f) as file:
        writer.write_to(file)


def load(
    f: Any,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str = "utf-8",
) -> Any:
    """Read tensors and plain data that `save`, real torch or torch_npu wrote. Nothing in the file is run.

    Args:
        map_location: Where tensors go if not where they were: a device, a dict from one device's name to
            another's, or a function of a storage and its device's name that returns the storage, moved.
        weights_only: Pickled classes, such as whole modules, are refused even with False. That only
            silences the warning about plain data that real torch would refuse, such as NumPy's.
        mmap: No effect.
        encoding: That of the strings in a file from Python 2.
    """
    if pickle_module not in (None, pickle):
        raise lacks("torch.load(pickle_module=...)")
    name = name_of(f)

    def check(value: Any, where: str) -> Any:
        if isinstance(value, _file_reader.Foreign):
            raise pickle.UnpicklingError(f"torch.load: {where} of {name} is torch.{value.name}, {_LACKED}")
        if weights_only is not False and not isinstance(value, Tensor) and type(value) not in _weights_only:
            warn(
                f"torch.load: {where} is a {type(value).__name__}, so real torch needs weights_only=False",
                UpstreamWarning,
            )
        return value

    with reading("torch.load", f) as file:
        try:
            data = _unpack(file, f, map_location, encoding)
        except zipfile.BadZipFile as error:
            raise RuntimeError(
                f"torch.load: {name} is cut short, damaged or not in the zip format that torch writes, nor "
                f"in its older one ({error})"
            ) from None
        except UnsupportedError as error:
            raise pickle.UnpicklingError(f"torch.load: {name} holds {error}, {_LACKED}") from None
        except ValueError as error:
            if isinstance(error.__cause__, _file_reader.MisplacedError):
                raise RuntimeError(*error.__cause__.args) from None
            message = str(error).replace("pickle.load", "real torch")
            raise pickle.UnpicklingError(f"torch.load: {message}") from None
    return rebuild(data, check)


def _unpack(file: BinaryIO, source: Any, map_location: Any, encoding: str) -> Any:
    name, start, head = name_of(source), file.tell(), file.read(32)
    file.seek(start)
    if _file_reader.is_old_format(head):
        return _file_reader.read_old_format(file, name, map_location, encoding)
    if is_path(source) and name.endswith(".safetensors") and not head.startswith(b"PK\3\4"):
        where = _file_reader.located("cpu" if map_location is None else map_location)
        return {
            key: Tensor._wrap(_file_reader.representable(it), where) for key, it in read_arrays(name, name)
        }
    return _file_reader.read_zip(file, name, map_location, encoding)


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Note that real torch would now load these types. What is not plain data is still refused here."""
    _weights_only.extend(safe_globals)


__getattr__ = getattr_of(__name__)
