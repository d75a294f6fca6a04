"""The bytes of a file or a buffer as an array. Libraries read those by address, so all is checked."""

import os
from typing import Any

import numpy as np

from minitensor.core.formats import Format
from minitensor.core.rounding import Array

from .atomic import PathLike


def map_file(where: str, path: PathLike, nbytes: int, shared: bool = False) -> Array:
    """The first `nbytes` of a file, read as they are used. Writes reach the file only if `shared`."""
    if nbytes < 0 or (not shared and nbytes > os.path.getsize(path)):
        raise RuntimeError(f"{where}: cannot map {nbytes} bytes of {path}, which is not that long")
    if not nbytes:
        return np.zeros(0, np.uint8)
    mode: Any = "c" if not shared else "r+" if os.path.exists(path) else "w+"
    return np.asarray(np.memmap(path, np.uint8, mode, shape=nbytes))


def from_buffer(where: str, buffer: Any, dtype: Format, count: int = -1, offset: int = 0) -> Array:
    """`count` elements, or all, from the byte `offset` on. Read-only or unaligned memory is copied."""
    try:
        array = np.frombuffer(buffer, dtype.storage, count, offset)
    except (TypeError, ValueError, BufferError) as error:
        raise ValueError(f"{where}: cannot read {dtype.name} with {count=} and {offset=}: {error}") from None
    return array if array.flags.behaved else array.copy()
