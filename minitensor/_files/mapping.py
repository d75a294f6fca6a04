"""Tensors from raw bytes, which is how the safetensors library makes Paddle's."""

from typing import Any

from minitensor._common.files.atomic import PathLike
from minitensor._common.files.raw import from_buffer, map_file
from minitensor._errors import one_of
from minitensor._tensor import Tensor
from minitensor.core.formats import DTypeLike, as_format
from minitensor.device import resolve


def frombuffer(buffer: Any, dtype: DTypeLike, count: int = -1, offset: int = 0) -> Tensor:
    """A vector on the host, on the memory of `buffer` from the byte `offset` on."""
    return Tensor._wrap(from_buffer("frombuffer", buffer, as_format(dtype), count, offset), resolve("cpu"))


class MmapStorage:
    """The first `nbytes` of a file, which are read as they are asked for.

    >>> import tempfile
    >>> with tempfile.NamedTemporaryFile(buffering=0) as file:
    ...     _ = file.write(bytes(range(6)))
    ...     paddle.MmapStorage(file.name, 6).get_slice("uint8", 2, 5).tolist()
    [2, 3, 4]
    """

    def __init__(self, filename: PathLike, nbytes: int) -> None:
        self._bytes = map_file("MmapStorage", filename, nbytes)

    def get_slice(
        self, dtype: DTypeLike | None = "uint8", start: int = 0, stop: int = -1, step: int = 1
    ) -> Tensor:
        """A copy on the host of `stop - start` elements, or with -1 of all, from the byte `start` on."""
        one_of("MmapStorage.get_slice", "step", step, (1,))
        count, format = (
            -1 if stop == -1 else max(stop - start, 0),
            as_format("uint8" if dtype is None else dtype),
        )
        array = from_buffer("MmapStorage.get_slice", self._bytes, format, count, start)
        return Tensor._wrap(array if array.flags.owndata else array.copy(), resolve("cpu"))
