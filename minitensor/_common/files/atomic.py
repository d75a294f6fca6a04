"""Writing a file so that it is either whole or as it was before."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def write_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the `with` block ends without an error.

    Missing folders are made. As with `open`, a link is written through and a file keeps its permissions.
    """
    name = os.fspath(path)
    if not os.path.basename(name):
        raise ValueError(f"{name!r} does not end in a file name")
    if os.path.exists(name) and not os.path.isfile(name):  # a pipe or /dev/null must not be replaced
        with open(name, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(name))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and error.filename == str(draft):
            error.filename = name
        raise
