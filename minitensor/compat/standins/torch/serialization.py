"""`save` and `load`, in torch's own format, and the list of classes that a file may rebuild."""

import inspect
import os
import pickle
import zipfile
from collections.abc import Collection, Iterable
from typing import Any, BinaryIO

from minitensor._common.files.safe_globals import LISTED, by_name
from minitensor._common.files.streams import is_path, name_of, reading, writing
from minitensor._common.files.vocabulary import RefusedError, UnsupportedError, usual_name
from minitensor._errors import UpstreamWarning, listed, warn
from minitensor._files.safetensor_files import read_arrays

from . import _file_reader
from ._file_names import _own
from ._file_writer import Writer
from ._missing import lacks
from ._tensor import Tensor

_LACKED = "which minitensor lacks. In real torch, convert it or leave it out, and save again."
# What real torch takes with weights_only=True, beside its tensors, storages and dtypes.
_WEIGHTS_ONLY = {
    "collections.OrderedDict", "collections.Counter", "builtins.set", "builtins.bytearray",
    "builtins.complex", "_codecs.encode",
}  # fmt: skip
_TENSORS = "torch._utils.", "torch._tensor.", "torch.storage.", "torch.serialization.", "torch.nn.parameter."


def save(
    obj: Any,
    f: Any,
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write any object that can be pickled to a path or a binary file. Real torch can read it.

    Tensors that share memory share it again when loaded. It warns of what `load` would refuse, and a
    save that fails leaves the old file as it was. The format is always the zip one.
    """
    if pickle_module is not pickle:
        raise lacks("torch.save(pickle_module=...)")
    if is_path(f) and not os.path.isdir(folder := os.path.dirname(f) or "."):
        raise RuntimeError(f"Parent directory {folder} does not exist.")
    try:
        writer = Writer(obj, pickle_protocol)
    except RefusedError as error:
        raise RefusedError(f"torch.save: {error}. Nothing was written.") from None
    with writing("torch.save", f) as file:
        writer.write_to(file)
    writer.warn("torch.save", name_of(f))


def load(
    f: Any,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str = "utf-8",
) -> Any:
    """Read what `save`, real torch or torch_npu wrote.

    It runs no code but that of the classes that you have listed: see `add_safe_globals`.

    Args:
        map_location: Where tensors go if not where they were: a device, a dict from one device's name to
            another's, or a function of a storage and its device's name that returns the storage, moved.
        weights_only: False lists nothing. It only silences the warning about what real torch would refuse
            without it, such as NumPy's arrays and torch's own layers.
        mmap: No effect.
        encoding: That of the strings in a file from Python 2.
    """
    if pickle_module not in (None, pickle):
        raise lacks("torch.load(pickle_module=...)")
    name = name_of(f)
    with reading("torch.load", f) as file:
        try:
            data, names = _unpack(file, f, map_location, encoding)
        except zipfile.BadZipFile as error:
            raise RuntimeError(
                f"torch.load: {name} is cut short, damaged or not in the zip format that torch writes, nor "
                f"in its older one ({error})"
            ) from None
        except UnsupportedError as error:
            raise pickle.UnpicklingError(f"torch.load: {name} holds {error}, {_LACKED}") from None
        except ValueError as error:
            raise pickle.UnpicklingError(f"torch.load: {error}") from error.__cause__
    if weights_only is not False and (others := _beyond_weights(names)):
        warn(
            f"torch.load: {name} holds {listed(others)}, so real torch needs weights_only=False",
            UpstreamWarning,
        )
    return data


def _beyond_weights(names: Collection[str]) -> list[str]:
    functions = [f"{it.__module__}.{it.__name__}" for it in LISTED if inspect.isroutine(it)]
    taken = {*_WEIGHTS_ONLY, *map(usual_name, [*by_name(LISTED)[0], *functions])}
    taken |= {name for name, value in _own().items() if value in LISTED}  # by torch's paths, not ours
    return [
        name
        for name in names
        if name not in taken
        and not name.startswith((*_TENSORS, "torch_npu."))
        and name.rpartition(".")[0] != "torch"
    ]


def _unpack(file: BinaryIO, source: Any, map_location: Any, encoding: str) -> tuple[Any, Collection[str]]:
    name, start, head = name_of(source), file.tell(), file.read(32)
    file.seek(start)
    if _file_reader.is_old_format(head):
        return _file_reader.read_old_format(file, name, map_location, encoding)
    if is_path(source) and name.endswith(".safetensors") and not head.startswith(b"PK\3\4"):
        where = _file_reader.located("cpu" if map_location is None else map_location)
        arrays = read_arrays(name, name)
        return {key: Tensor._wrap(_file_reader.representable(it), where) for key, it in arrays}, ()
    return _file_reader.read_zip(file, name, map_location, encoding)


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let files rebuild these classes from now on. Their code then runs on whatever a file gives it.

    An entry may also be `(class, "the name in the file")`. A function is accepted and has no effect, so
    NumPy's reconstructors stay our checked ones.
    """
    LISTED.extend([each for each in dict.fromkeys(safe_globals) if each not in LISTED])


def get_safe_globals() -> list[Any]:
    """What `add_safe_globals` and `safe_globals` have listed. The runner's option is not among it."""
    return list(LISTED)


def clear_safe_globals() -> None:
    """Forget all that `get_safe_globals` gives."""
    LISTED.clear()


class safe_globals:
    """`add_safe_globals` for the length of a `with` block."""

    def __init__(self, safe_globals: Iterable[Any]) -> None:
        self.safe_globals, self._added = list(safe_globals), list[list[Any]]()

    def __enter__(self) -> None:
        self._added.append([each for each in self.safe_globals if each not in LISTED])
        add_safe_globals(self.safe_globals)

    def __exit__(self, *exception: object) -> None:
        added = self._added.pop()
        LISTED[:] = [each for each in LISTED if each not in added]
