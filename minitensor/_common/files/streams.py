"""A path or a user's file object, as a file on which no byte is lost.

An unbuffered file, a pipe or a socket may take or give fewer bytes than it is asked to, and says so only by
a count. pickle, zipfile and Pillow never look at that count.
"""

import contextlib
import errno
import io
import os
from collections.abc import Iterator
from typing import Any

from .atomic import write_atomically

_MOST_READ = 1 << 20  # at a time, since each piece is copied


def is_path(target: Any) -> bool:
    """Whether `target` names a file, and is not an open one."""
    return isinstance(target, str | os.PathLike)


def name_of(target: Any) -> str:
    """What errors call a path or a file object."""
    return os.fspath(target) if is_path(target) else str(getattr(target, "name", "the file object"))


class _Whole(io.RawIOBase):
    """Repeats a read or a write until all of it is done."""

    def __init__(self, where: str, file: Any, method: str) -> None:
        if not hasattr(file, method) or isinstance(file, io.TextIOBase):
            raise TypeError(f"{where}: expected a path or a file opened in binary mode, got {file!r:.80}")
        self._where, self._file = f"{where}: {name_of(file)}", file

    def _blocked(self) -> OSError:
        return BlockingIOError(errno.EAGAIN, f"{self._where} is not ready; open it in blocking mode")


class _Writer(_Whole):
    """It cannot seek, since a file that compresses or appends would put the bytes elsewhere."""

    def write(self, data: Any) -> int:
        whole = rest = memoryview(data).cast("B")
        while rest:
            count = self._file.write(data if rest is whole and isinstance(data, bytes) else rest)
            if count is None and isinstance(self._file, io.RawIOBase):
                raise self._blocked()
            if count == 0:
                raise OSError(errno.EIO, f"{self._where} takes no more bytes, so it is incomplete")
            rest = rest[len(rest) if count is None else count :]  # a user's own class may not count
        return len(whole)


class _Reader(_Whole):
    """It reads nothing ahead, since another checkpoint may follow in the same file."""

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer), 0
        while filled < len(view):
            if (data := self._file.read(min(len(view) - filled, _MOST_READ))) is None:
                raise self._blocked()
            if not data:
                break
            view[filled : filled + len(data)] = data
            filled += len(data)
        return filled

    def seekable(self) -> bool:
        return self._file.seekable() if hasattr(self._file, "seekable") else hasattr(self._file, "seek")

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(offset, whence)
        return self.tell()

    def tell(self) -> int:
        return self._file.tell()


@contextlib.contextmanager
def writing(where: str, target: Any) -> Iterator[Any]:
    """A file for the function `where` to write. A path is replaced atomically, and a file is left open."""
    if is_path(target):
        with write_atomically(target) as file:
            yield file
    else:
        yield _Writer(where, target, "write")
        if hasattr(target, "flush"):  # a full disk must show now: the caller may never close the file
            target.flush()


@contextlib.contextmanager
def reading(where: str, source: Any) -> Iterator[Any]:
    """A file that can seek, for the function `where` to read. A pipe is first read to its end."""
    with open(source, "rb") if is_path(source) else _Reader(where, source, "read") as file:
        yield file if file.seekable() else io.BytesIO(file.read())
