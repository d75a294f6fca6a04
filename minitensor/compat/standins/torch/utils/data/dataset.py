"""Datasets, and ways to join and split them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from minitensor import io

from ..._random import Generator
from ..._streams import drawing_from
from ..._tensor import Tensor

T = TypeVar("T")


class Dataset(Generic[T]):
    """Samples by index. A subclass defines `__getitem__` and, for most samplers, `__len__`."""

    def __getitem__(self, index: Any) -> T:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: "Dataset[T]") -> "Dataset[T]":
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T], Iterable[T]):
    """A stream of samples. A subclass defines `__iter__`."""

    def __add__(self, other: Dataset[T]) -> Dataset[T]:
        return ChainDataset([self, other])


class TensorDataset(io.TensorDataset, Dataset[tuple[Any, ...]]):
    """Tensors whose i-th rows make up sample i."""

    def __init__(self, *tensors: Tensor) -> None:
        if not all(isinstance(each, Tensor) for each in tensors):
            raise TypeError("TensorDataset: expected tensors one by one, as in TensorDataset(x, y)")
        if len(lengths := {len(each) for each in tensors}) > 1:
            raise AssertionError(f"Size mismatch between tensors: their lengths are {sorted(lengths)}")
        super().__init__(tensors)


class Subset(io.Subset[T], Dataset[T]):
    """The samples of `dataset` at `indices`."""


class ConcatDataset(io.ConcatDataset[T], Dataset[T]):
    """Datasets, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        super().__init__(datasets)


class ChainDataset(IterableDataset[T]):
    """Streams, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)

    def __iter__(self) -> Iterator[T]:
        return itertools.chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Subsets that share no sample. `lengths` are counts, or fractions that add up to 1."""
    with drawing_from(generator):
        return [Subset(dataset, part.indices) for part in io.random_split(dataset, lengths)]
