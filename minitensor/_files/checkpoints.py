"""`save` and `load`: where the bytes go, and which format they are in."""

import os
import pickle
from collections.abc import Iterable
from typing import Any, BinaryIO

from minitensor._common.files.atomic import PathLike
from minitensor._common.files.streams import is_path, name_of, reading, writing
from minitensor._common.files.vocabulary import RefusedError, UnsupportedError
from minitensor._errors import one_of, warn

from . import layouts, safetensor_files

_FOREIGN: dict[bytes | tuple[bytes, ...], str] = {  # by their first bytes
    b"PK\x03\x04": "a zip archive, as torch.save and np.savez write",
    b"\x80\x02\x8a\x0al\xfc\x9cF": "a file in torch.save's old format",
    b"\x93NUMPY": "a NumPy file; open it with np.load",
    bytes(16): "a static graph's tensors, as jit.save and use_binary_format=True write, or mere zeros",
    b"\x89HDF": "an HDF5 file",
    b"\x1f\x8b": "a gzip archive; pass gzip.open(path)",
    b"version https://git-lfs": "a Git LFS pointer; fetch the real file with git lfs pull",
    (b"{", b"<", b"["): "text, such as JSON or a web page",
}


def save(
    obj: Any,
    path: Any,
    protocol: int = 4,
    *,
    safetensors: bool = False,
    pickle_protocol: int | None = None,
    use_binary_format: bool = False,
) -> None:
    """Write any object that can be pickled, but no `Layer`, to a path or a binary file, in Paddle's format.

    It warns of what `load` would refuse, and a save that fails leaves the old file as it was.

    Args:
        protocol: The pickle protocol, from 2 to 4. `pickle_protocol` is an old name for it.
        safetensors: Write a flat dict of tensors in that format instead.
        use_binary_format: Must be False, since only static graphs have that format.
    """
    protocol = one_of("save", "protocol", protocol if pickle_protocol is None else pickle_protocol, (2, 3, 4))
    one_of("save", "use_binary_format", use_binary_format, (False,))
    try:
        writer = None if safetensors else layouts.Writer(obj, protocol)
        pieces = writer.pieces() if writer else [safetensor_files.serialize(obj)]
    except RefusedError as error:
        raise RefusedError(f"save: {error}. Nothing was written to {name_of(path)}.") from None
    if not safetensors and name_of(path).endswith(".safetensors"):
        warn(f"save: {name_of(path)} will be a pickle, as in Paddle; pass safetensors=True for that format")
    with writing("save", path) as file:
        for piece in pieces:
            file.write(piece)
    if writer:
        writer.warn("save", name_of(path))


def load(
    path: PathLike | BinaryIO,
    *,
    return_numpy: bool = False,
    keep_name_table: bool = False,
    safetensors: bool = False,
    safe_globals: Iterable[Any] = (),
) -> Any:
    """Read what `save` or Paddle wrote, with tensors on the current device.

    It runs no code but that of the classes that you list.

    Args:
        return_numpy: Give arrays in place of tensors, with bfloat16 and float8 as bits.
        keep_name_table: Keep the entry in which a model's file lists the names of its tensors.
        safetensors: The file is in that format. A name that ends in .safetensors says so too.
        safe_globals: Classes that the file may rebuild, or the dotted names of classes or whole modules.
    """
    if isinstance(safe_globals, str | type) or not isinstance(safe_globals, Iterable):
        raise TypeError(f"load: safe_globals must be a list of classes or names, got {safe_globals!r}")
    name = name_of(path)
    with reading("load", path) as file:
        head = _first_bytes(file, name)
        if safetensors or (name.endswith(".safetensors") and not _starts_a_pickle(head)):
            on_disk = is_path(path) and os.path.isfile(name)
            return safetensor_files.deserialize(name if on_disk else file, name, return_numpy)
        _refuse_foreign(head, name)
        try:
            return layouts.read(file, name, return_numpy, keep_name_table, safe_globals)
        except UnsupportedError as error:
            raise ValueError(f"{name} holds {error}, which minitensor lacks; save it without that") from None


def _first_bytes(file: BinaryIO, name: str) -> bytes:
    start, head = file.tell(), file.read(32)
    file.seek(start)
    if not head:
        raise ValueError(f"{name} is at its end; call seek(0) first" if start else f"{name} is empty")
    return head


def _starts_safetensors(head: bytes) -> bool:
    return head[4:9] == b"\0\0\0\0{"  # the length of a JSON header in 8 bytes, and then the header


def _starts_a_pickle(head: bytes) -> bool:
    return head.startswith(pickle.PROTO) and not _starts_safetensors(head)


def _refuse_foreign(head: bytes, name: str) -> None:
    if _starts_safetensors(head):
        raise ValueError(f"{name} looks like a safetensors file; pass safetensors=True")
    for starts, description in _FOREIGN.items():
        if head.startswith(starts):
            raise ValueError(f"{name} is no Paddle checkpoint. It looks like {description}.")
