"""The loop that fetches samples, collates them and makes tensors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from minitensor._common.conversion import to_array
from minitensor._common.loading import LoaderIterator, batched, positive
from minitensor._errors import warn
from minitensor._tensor import Tensor
from minitensor.core.tensor import Tensor as AnyTensor
from minitensor.device import resolve
from minitensor.ops.annotations import CheckedInit

from ._datasets import IterableDataset, no_length
from ._samplers import BatchSampler
from .collate import collate, gather_rows


def get_worker_info() -> None:
    """None, as in Paddle's main process: all loading happens in the process that iterates."""


class DataLoader(CheckedInit):
    """Batches of a dataset, as tensors. Iterate over the loader, or over `loader()`.

    Tuples become lists and dicts keep their keys. Arrays keep their dtype, so a Python float gives float64.

    Loading happens in the calling process. `num_workers` and the arguments after it therefore have no
    effect: `worker_init_fn` is not called, and a stream is read once, not once for each worker.
    `feed_list` and `return_list` are for static graphs, and have no effect either.

    Args:
        places: The device for the batches; by default the one that is current when each is made.
        batch_sampler: Gives each batch's indices, in place of `batch_size`, `shuffle` and `drop_last`.
        batch_size: None means that each sample is a batch already.
        shuffle: Visit the samples in the order of a `RandomSampler`.
        collate_fn: Makes a batch from a list of samples. Arrays in its result become tensors.
    """

    _tensor_class: type[AnyTensor] = Tensor  # another dialect's loader names its own

    def __init__(
        self,
        dataset: Any,
        feed_list: Any = None,
        places: Any = None,
        return_list: bool = True,
        batch_sampler: Any = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        if isinstance(feed_list, int):
            raise TypeError(f"DataLoader: the second argument is feed_list; write batch_size={feed_list}")
        if num_workers < 0:
            raise ValueError(f"DataLoader: num_workers must not be negative, got {num_workers}")
        if isinstance(dataset, IterableDataset) and (shuffle or batch_sampler is not None):
            raise ValueError(
                "DataLoader: an IterableDataset has its own order; leave out shuffle and batch_sampler"
            )
        if batch_sampler is not None:
            if batch_size != 1 or shuffle or drop_last:
                raise ValueError(
                    "DataLoader: with a batch_sampler, leave out batch_size, shuffle and drop_last"
                )
            batch_size = None
        elif batch_size is not None:
            positive(self, "batch_size", batch_size)
            if not isinstance(dataset, IterableDataset):
                batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        elif shuffle:
            warn("DataLoader: as in Paddle, shuffle has no effect when batch_size is None")
        if isinstance(places, list | tuple):
            if len(places) != 1:
                raise ValueError(f"DataLoader: places must name one device, got {places!r}")
            places = places[0]
        self._device = None if places is None else resolve(places)
        self.dataset, self.batch_sampler, self.batch_size = dataset, batch_sampler, batch_size
        self.drop_last, self.collate_fn, self.num_workers = drop_last, collate_fn, num_workers
        self.places, self.feed_list, self.return_list = [resolve(places).place], feed_list, return_list
        self.use_buffer_reader, self.use_shared_memory = use_buffer_reader, use_shared_memory
        self.prefetch_factor, self.timeout, self.worker_init_fn = prefetch_factor, timeout, worker_init_fn

    def __len__(self) -> int:
        if isinstance(self.dataset, IterableDataset):
            raise no_length("a DataLoader over an IterableDataset")
        return len(self.dataset if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        return LoaderIterator(self)

    def __call__(self) -> Iterator[Any]:
        return iter(self)

    def _batches(self) -> Iterator[Any]:
        if self.batch_sampler is not None:
            return (self._fetch(indices) for indices in self.batch_sampler)
        samples = self.dataset
        if not isinstance(samples, IterableDataset):
            samples = (self.dataset[i] for i in range(len(self.dataset)))
        if self.batch_size is not None:
            return map(self.collate_fn or collate, batched(samples, self.batch_size, self.drop_last))
        return map(self.collate_fn, samples) if self.collate_fn else iter(samples)

    def _fetch(self, indices: Sequence[int]) -> Any:
        if self.collate_fn is None and (columns := gather_rows(self.dataset, indices)):
            return columns
        return (self.collate_fn or collate)([self.dataset[i] for i in indices])

    def _as_tensors(self, batch: Any) -> Any:
        if isinstance(batch, np.ndarray | AnyTensor):
            return self._tensor_class._wrap(to_array(batch), resolve(self._device))
        if isinstance(batch, Mapping):
            return {key: self._as_tensors(value) for key, value in batch.items()}
        if isinstance(batch, Sequence) and not isinstance(batch, str | bytes):
            return [self._as_tensors(field) for field in batch]
        return batch
