"""What every dialect's samplers and loaders share."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Self, TypeVar

T = TypeVar("T")


def positive(owner: object, name: str, value: Any) -> int:
    """A count given as an argument."""
    if not isinstance(value, int) or value <= 0:
        raise ValueError(f"{type(owner).__name__}: {name} must be a positive Python int, got {value!r}")
    return value


def batched(items: Iterable[T], size: int, drop_last: bool) -> Iterator[list[T]]:
    """Lists of `size` items, and a shorter last one unless `drop_last`."""
    remaining = (item for item in items)  # a generator stays exhausted, whatever `items` would do
    while batch := list(itertools.islice(remaining, size)):
        if len(batch) == size or not drop_last:
            yield batch


class LoaderIterator:
    """One pass over a loader. Unlike a generator it has a length, for progress bars."""

    def __init__(self, loader: Any) -> None:
        self._loader, self._batches = loader, loader._batches()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return self._loader._as_tensors(next(self._batches))

    def __len__(self) -> int:
        return len(self._loader)
