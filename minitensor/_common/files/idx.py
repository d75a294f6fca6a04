"""The IDX files that MNIST comes in."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from minitensor.core.rounding import Array

from .atomic import PathLike


def read_idx(path: PathLike, ndim: int) -> Array:
    """An IDX file of unsigned bytes: a magic number, big-endian lengths, and then the values."""
    raw = Path(path).read_bytes()
    if raw.startswith(b"\x1f\x8b"):  # go by content: browsers unpack downloads yet keep the name
        try:
            raw = gzip.decompress(raw)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"{path} is damaged: {error}") from error
    start = 4 + 4 * ndim
    if len(raw) < start or raw[:4] != bytes([0, 0, 8, ndim]):
        raise ValueError(f"{path} is not an IDX file holding a {ndim}-dimensional array of bytes")
    shape = struct.unpack(f">{ndim}I", raw[4:start])
    if len(raw) - start != math.prod(shape):
        raise ValueError(f"{path} is damaged: it has {len(raw) - start} values, not {math.prod(shape)}")
    return np.frombuffer(raw, np.uint8, offset=start).reshape(shape)
