"""The order in which samples are visited. It follows `generator`, or else `torch.manual_seed`."""

import math
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any

from minitensor import io
from minitensor._common.loading import positive
from minitensor.io import Sampler as Sampler

from ... import float64
from ..._creation import as_tensor
from ..._random import Generator, multinomial, source


class SequentialSampler(io.SequenceSampler):
    """0, 1, 2 and so on."""


class RandomSampler(Sampler[int]):
    """A new random order each time. Without replacement, more than all the samples means further orders."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        super().__init__(data_source)
        self.replacement, self._num_samples, self.generator = replacement, num_samples, generator
        positive(self, "num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices each pass gives."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        stream, size = source(self.generator), len(self.data_source)
        if self.replacement:
            return iter(stream.integers(size, size=len(self)).tolist())
        orders = [stream.permutation(size).tolist() for _ in range(math.ceil(len(self) / size))]
        return iter([index for order in orders for index in order][: len(self)])

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """`indices`, in a new random order each time."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        return (self.indices[i] for i in source(self.generator).permutation(len(self)).tolist())

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(io.WeightedRandomSampler):
    """`num_samples` indices, each as likely as its weight."""

    def __init__(
        self, weights: Any, num_samples: int, replacement: bool = True, generator: Generator | None = None
    ) -> None:
        super().__init__(as_tensor(weights, float64, "cpu"), num_samples, replacement)
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        return iter(multinomial(self.weights, len(self), self.replacement, generator=self.generator).tolist())


class BatchSampler(io.BatchSampler):
    """Lists of `batch_size` indices, in the order of a sampler."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        super().__init__(sampler=sampler, batch_size=batch_size, drop_last=drop_last)
