"""Datasets, and ways to join and split them."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from minitensor._errors import UpstreamWarning, warn
from minitensor.core import random

T = TypeVar("T")


class Dataset(Generic[T]):
    """Samples by index. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: int) -> T:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class _NoLengthError(TypeError, ValueError, RuntimeError):
    """Paddle raises the last two. `list` and progress bars expect the first."""


def no_length(what: str) -> Exception:
    """The error for `len()` of a stream."""
    warn(f"{what} has no length, so in Paddle list() and tqdm() of it fail; use a for loop", UpstreamWarning)
    return _NoLengthError(f"{what} has no length")


class IterableDataset(Dataset[T]):
    """A stream of samples. A subclass defines `__iter__`."""

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __getitem__(self, idx: int) -> T:
        raise RuntimeError(f"{type(self).__name__} is an IterableDataset, which cannot be indexed")

    def __len__(self) -> int:
        raise no_length("an IterableDataset")


class TensorDataset(Dataset[tuple[Any, ...]]):
    """A list of tensors or arrays, whose i-th rows make up sample i."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        if hasattr(tensors, "shape"):
            raise TypeError("TensorDataset: expected a list, as in TensorDataset([x, y]), got one tensor")
        lengths = [len(tensor) for tensor in tensors]
        if len(set(lengths)) != 1:
            raise ValueError(f"TensorDataset: expected tensors of one length, got lengths {lengths}")
        self.tensors = tensors

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[T]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[T], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: int) -> T:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def _parts(whole: Dataset[Any], datasets: Iterable[Any]) -> list[Any]:
    if not isinstance(datasets, Iterable):
        raise TypeError(f"{type(whole).__name__}: expected a list of datasets, got {type(datasets).__name__}")
    parts, streams = list(datasets), isinstance(whole, IterableDataset)
    if not parts:
        raise ValueError(f"{type(whole).__name__}: expected at least one dataset")
    if any(isinstance(part, IterableDataset) != streams for part in parts):
        raise TypeError(
            f"{type(whole).__name__}: {'every part must' if streams else 'no part may'} be an IterableDataset"
        )
    return parts


class ConcatDataset(Dataset[T]):
    """Datasets, one after another."""

    def __init__(self, datasets: Iterable[Dataset[T]]) -> None:
        self.datasets = _parts(self, datasets)
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> T:
        if not -len(self) <= idx < len(self):
            raise IndexError(f"ConcatDataset: there is no sample {idx} among {len(self)}")
        position = int(idx) % len(self)
        part = bisect.bisect_right(self.cumulative_sizes, position)
        return self.datasets[part][position - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ComposeDataset(Dataset[tuple[Any, ...]]):
    """Datasets of one length, side by side: a sample has the fields of them all."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = _parts(self, datasets)
        if len(set(lengths := [len(part) for part in self.datasets])) != 1:
            raise ValueError(f"ComposeDataset: expected datasets of one length, got lengths {lengths}")

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        samples = (part[idx] for part in self.datasets)
        return tuple(field for it in samples for field in (it if isinstance(it, list | tuple) else [it]))

    def __len__(self) -> int:
        return len(self.datasets[0])


class ChainDataset(IterableDataset[T]):
    """Streams, one after another."""

    def __init__(self, datasets: Iterable[IterableDataset[T]]) -> None:
        self.datasets = _parts(self, datasets)

    def __iter__(self) -> Iterator[T]:
        return itertools.chain.from_iterable(self.datasets)


def random_split(dataset: Dataset[T], lengths: Sequence[float], generator: Any = None) -> list[Subset[T]]:
    """Subsets that share no sample. `lengths` are counts, or fractions that add up to 1.

    `paddle.seed` fixes the split. As in Paddle, `generator` has no effect.
    """
    total, counts = len(dataset), list(lengths)
    if math.isclose(sum(counts), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        for i in range(total - int(sum(counts))):
            counts[i % len(counts)] += 1
        if 0 in counts:
            warn(f"random_split: {list(lengths)} of {total} samples leaves a subset empty")
    if sum(counts) != total or any(count < 0 or count % 1 for count in counts):
        raise ValueError(
            f"random_split: lengths must be counts that add up to {total}, or fractions that add up to 1, "
            f"got {list(lengths)}"
        )
    order = random.generator.permutation(total).tolist()
    edges = itertools.accumulate(map(int, counts), initial=0)
    return [Subset(dataset, order[start:stop]) for start, stop in itertools.pairwise(edges)]
