"""The loop that fetches samples and collates them."""

import copy
import multiprocessing
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

import torch
from minitensor._common.loading import LoaderIterator, batched
from minitensor._errors import UpstreamWarning, warn
from minitensor.io.collate import gather_rows

from .dataset import IterableDataset, Subset
from .sampler import BatchSampler, RandomSampler, SequentialSampler

T = TypeVar("T")
_FIXED = "batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers"


def _rebuilt(like: Any, fields: list[Any]) -> Any:
    """A mapping or named tuple keeps its type, and any other sequence becomes a list."""
    if isinstance(like, Mapping):
        result = copy.copy(like) if isinstance(like, MutableMapping) else {}
        result.update(zip(like, fields, strict=True))
        return result
    return type(like)(*fields) if hasattr(like, "_fields") else fields


def default_convert(data: Any) -> Any:
    """One sample, with tensors in place of its NumPy arrays."""
    if isinstance(data, np.ndarray | np.generic) and data.dtype.kind not in "OSU":
        return torch.as_tensor(data)
    if isinstance(data, Mapping | Sequence) and not isinstance(data, str | bytes):
        return _rebuilt(
            data, list(map(default_convert, data.values() if isinstance(data, Mapping) else data))
        )
    return data


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack tensors, arrays and numbers, keep strings, and do so for each field of dicts and sequences."""
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, torch.Tensor | np.ndarray):
        return torch.stack(
            [torch.as_tensor(sample, device=getattr(sample, "_device", "cpu")) for sample in batch]
        )
    if isinstance(first, int | float | np.generic):
        return torch.tensor(batch, dtype=torch.float64 if isinstance(first, float) else None)
    if isinstance(first, Mapping):
        return _rebuilt(first, [default_collate([sample[key] for sample in batch]) for key in first])
    if not isinstance(first, Sequence):
        raise TypeError(
            f"default_collate: expected tensors, arrays, numbers, dicts or lists; found {type(first)}"
        )
    if any(len(sample) != len(first) for sample in batch):
        raise RuntimeError("each element in list of batch should be of equal size; pad them in a collate_fn")
    return _rebuilt(first, [default_collate(field) for field in zip(*batch, strict=True)])


def _whole_rows(dataset: Any, indices: Sequence[int]) -> list[Any] | None:
    """The batch of a `TensorDataset` or a subset of one, without visiting each sample."""
    if (columns := gather_rows(dataset, indices)) is None:
        return None
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    if any(tensor.requires_grad for tensor in dataset.tensors):
        return None
    return [tensor._like(rows) for tensor, rows in zip(dataset.tensors, columns, strict=True)]


class DataLoader(Generic[T]):
    """Batches of a dataset.

    Loading happens in the calling process, and the memory of every simulated device is the host's. So
    `num_workers`, `pin_memory`, `timeout`, `worker_init_fn`, `multiprocessing_context` and the keyword-only
    arguments have no effect: `get_worker_info()` is None, and a stream is read once, not by each worker.
    """

    __initialized = False

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        stream, ordered = isinstance(dataset, IterableDataset), bool(shuffle) or sampler is not None
        problems = {
            "num_workers option should be non-negative": num_workers < 0,
            "timeout option should be non-negative": timeout < 0,
            "prefetch_factor option should be non-negative": (prefetch_factor or 0) < 0,
            "prefetch_factor and persistent_workers need num_workers > 0": not num_workers
            and (prefetch_factor is not None or persistent_workers),
            "an IterableDataset has its own order; leave out shuffle and the samplers": stream
            and (ordered or batch_sampler is not None),
            "sampler option is mutually exclusive with shuffle": shuffle and sampler is not None,
            "batch_sampler option is mutually exclusive with batch_size, shuffle, sampler, and drop_last": (
                batch_sampler is not None and (batch_size != 1 or ordered or drop_last)
            ),
            "batch_size=None is mutually exclusive with drop_last": batch_size is None and drop_last,
        }
        for problem, found in problems.items():
            if found:
                raise ValueError(f"DataLoader: {problem}")
        if sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last, self.generator = batch_size, drop_last, generator
        self.collate_fn = collate_fn or (default_convert if batch_sampler is None else default_collate)
        self.num_workers, self.worker_init_fn, self.timeout = num_workers, worker_init_fn, timeout
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self.prefetch_factor = 2 if num_workers and prefetch_factor is None else prefetch_factor
        self.persistent_workers, self.in_order = persistent_workers, in_order
        if isinstance(multiprocessing_context, str):
            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)
        self.multiprocessing_context = multiprocessing_context
        self.__initialized = True

    def __setattr__(self, name: str, value: Any) -> None:
        if self.__initialized and name in _FIXED:
            warn(
                f"{name} attribute should not be set after DataLoader is initialized: torch raises "
                "ValueError, and here it may have no effect. Make a new DataLoader.",
                UpstreamWarning,
            )
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        return LoaderIterator(self)

    def _as_tensors(self, batch: Any) -> Any:
        return batch  # in torch, that is left to `collate_fn`

    def _batches(self) -> Iterator[Any]:
        if isinstance(self.dataset, IterableDataset):
            size = self.batch_size
            return map(
                self.collate_fn, self.dataset if size is None else batched(self.dataset, size, self.drop_last)
            )
        if self.batch_sampler is None:
            return (self.collate_fn(self.dataset[index]) for index in self.sampler)
        return map(self._fetch, self.batch_sampler)

    def _fetch(self, indices: Sequence[int]) -> Any:
        if self.collate_fn is default_collate and (batch := _whole_rows(self.dataset, indices)):
            return batch
        dataset: Any = self.dataset
        while type(dataset) is Subset:
            indices = [dataset.indices[index] for index in indices]
            dataset = dataset.dataset
        fetch_all = getattr(dataset, "__getitems__", None)
        return self.collate_fn(fetch_all(indices) if fetch_all else [dataset[index] for index in indices])
