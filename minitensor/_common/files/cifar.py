"""The pickled batches that CIFAR comes in. Reading one runs none of it."""

import io
import tarfile
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from minitensor.core.rounding import Array

from .atomic import PathLike
from .unpickling import Plan
from .vocabulary import Vocabulary


def read_members(archive: PathLike, wanted: Callable[[str], bool]) -> dict[str, bytes]:
    """The wanted files of a tar archive, by their names without folders, in the order of those."""
    try:
        with tarfile.open(archive) as tar:
            files = ((member.name.rpartition("/")[2], member) for member in tar if member.isfile())
            found = {
                name: file.read() for name, it in files if wanted(name) and (file := tar.extractfile(it))
            }
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise ValueError(f"{archive} is damaged, or is no tar archive: {error}") from error
    return dict(sorted(found.items()))


def read_entries(content: bytes, name: str) -> dict[str, Any]:
    """A pickled dict. Its keys are text if Python 2 wrote it, and often bytes if Python 3 did."""
    entries = Plan(io.BytesIO(content), name).build(Vocabulary({}))
    if not isinstance(entries, dict):
        raise ValueError(f"{name} is no CIFAR file: it holds {type(entries).__name__}, not a dict")
    return {key.decode("latin1") if isinstance(key, bytes) else key: value for key, value in entries.items()}


def read_batches(batches: Mapping[str, bytes]) -> tuple[Array, list[int]]:
    """The images of these files, each as a row of 3 x 32 x 32 values, and their labels."""
    images, labels = [], []
    for name, content in batches.items():
        entries = read_entries(content, name)
        rows, numbers = (
            np.asarray(entries.get("data")),
            np.asarray(entries.get("labels", entries.get("fine_labels"))),
        )
        if numbers.ndim != 1 or numbers.dtype.kind not in "iu" or rows.size != len(numbers) * 3072:
            raise ValueError(
                f"{name} is no CIFAR batch: it needs 'data', with 3072 values for each of its 'labels'"
            )
        images.append(rows.reshape(-1, 3072))
        labels += numbers.tolist()
    return np.concatenate(images), labels
