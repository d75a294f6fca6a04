"""The order in which samples are visited, and how they are grouped."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from minitensor import _world
from minitensor._common.loading import batched, positive
from minitensor.core import random

from ._datasets import IterableDataset

T = TypeVar("T")


def _stream() -> Any:
    """Paddle shuffles with NumPy's global stream. So do we, if it was seeded more recently than ours."""
    numpys: Any = np.random
    seeded = numpys.get_bit_generator().seed_seq is None  # np.random.seed drops it
    return numpys if seeded else random.generator


class Sampler(Generic[T]):
    """An order of indices. A subclass defines `__iter__`, and `__len__` if the loader is to have a length."""

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequenceSampler(Sampler[int]):
    """0, 1, 2 and so on."""

    def __init__(self, data_source: Sized) -> None:
        super().__init__(data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """A new random order each time, of all the samples or of `num_samples`.

    Whichever of `np.random.seed` and `paddle.seed` came last fixes it. After the first, the order is the one
    that Paddle gives. `generator`, if given, is an iterator whose indices are used instead.
    """

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterable[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        self.replacement, self._num_samples, self.generator = replacement, num_samples, generator
        if len(data_source) == 0:
            raise ValueError("RandomSampler: the dataset is empty, so there is nothing to shuffle")
        if positive(self, "num_samples", self.num_samples) > len(data_source) and not replacement:
            raise ValueError(
                f"RandomSampler: {num_samples} samples out of {len(data_source)} need replacement=True"
            )

    @property
    def num_samples(self) -> int:
        """How many indices each pass gives."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            return itertools.islice(self.generator, len(self))
        return iter(_stream().choice(len(self.data_source), len(self), self.replacement).tolist())

    def __len__(self) -> int:
        return self.num_samples


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each as likely as its weight. It is seeded as `RandomSampler` is."""

    def __init__(self, weights: Any, num_samples: int, replacement: bool = True) -> None:
        self.weights, self.replacement = weights, replacement
        self.num_samples = positive(self, "num_samples", num_samples)

    def __iter__(self) -> Iterator[int]:
        weights = np.asarray(self.weights, np.float64)
        if weights.shape not in ((weights.size,), (1, weights.size)):
            raise ValueError(f"WeightedRandomSampler: weights must be 1-D, got shape {list(weights.shape)}")
        if not np.all(np.isfinite(weights) & (weights >= 0)):
            raise ValueError("WeightedRandomSampler: weights must be finite, and none may be negative")
        if np.count_nonzero(weights) < (needed := 1 if self.replacement else len(self)):
            raise ValueError(f"WeightedRandomSampler: at least {needed} of the weights must be above 0")
        chances = weights.ravel() / weights.sum()
        return iter(_stream().choice(weights.size, len(self), self.replacement, chances).tolist())

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """`indices`, in a new random order each time. `paddle.seed` fixes it."""

    def __init__(self, indices: Sequence[int]) -> None:
        if len(indices) == 0:
            raise ValueError("SubsetRandomSampler: expected at least one index")
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[i] for i in random.generator.permutation(len(self)).tolist())

    def __len__(self) -> int:
        return len(self.indices)


class BatchSampler(Sampler[list[int]]):
    """Lists of `batch_size` indices, over a `dataset` or in the order of a `sampler`."""

    def __init__(
        self,
        dataset: Any = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None):
            raise ValueError("BatchSampler: give either a dataset or a sampler, as in sampler=...")
        if isinstance(dataset, IterableDataset):
            raise TypeError("BatchSampler: an IterableDataset has no indices; give DataLoader a batch_size")
        if sampler is None and not hasattr(dataset, "__len__"):
            raise TypeError(f"BatchSampler: dataset must have a length, got {type(dataset).__name__}")
        if sampler is None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        elif shuffle:
            raise ValueError("BatchSampler: the sampler decides the order; leave out shuffle")
        self.sampler, self.shuffle, self.drop_last = sampler, shuffle, drop_last
        self.batch_size = positive(self, "batch_size", batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        return batched(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return self._count(len(self.sampler))

    def _count(self, samples: int) -> int:
        return samples // self.batch_size if self.drop_last else math.ceil(samples / self.batch_size)


class DistributedBatchSampler(BatchSampler):
    """One process's share of the batches. Samples are repeated so that all the shares are as long.

    With `shuffle`, the order depends on the epoch alone, which advances with each pass: no seed matters.
    """

    def __init__(
        self,
        dataset: Sized,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        self.dataset, self.shuffle, self.drop_last, self.epoch = dataset, shuffle, drop_last, 0
        self.batch_size = positive(self, "batch_size", batch_size)
        self.nranks = _world.size() if num_replicas is None else positive(self, "num_replicas", num_replicas)
        self.local_rank = _world.rank() if rank is None else rank
        if self.local_rank not in range(self.nranks):
            raise ValueError(
                f"DistributedBatchSampler: rank must be from 0 to {self.nranks - 1}, got {self.local_rank!r}"
            )
        self.num_samples = math.ceil(len(dataset) / self.nranks)
        self.total_size = self.num_samples * self.nranks

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next pass."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        order = np.resize(np.arange(len(self.dataset)), self.total_size)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        for everyones in batched(order.tolist(), self.batch_size * self.nranks, self.drop_last):
            share = len(everyones) // self.nranks
            yield everyones[self.local_rank * share : (self.local_rank + 1) * share]

    def __len__(self) -> int:
        return self._count(self.num_samples)
