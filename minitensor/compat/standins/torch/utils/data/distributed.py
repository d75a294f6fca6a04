"""Sharing a dataset out among processes."""

import math
from collections.abc import Iterator, Sized

import numpy as np

from minitensor import _world
from minitensor._errors import UpstreamWarning, warn

from ..._random import Generator, source
from ...distributed import is_initialized
from .sampler import Sampler


class DistributedSampler(Sampler[int]):
    """One process's share of the indices. To even the shares, some are repeated or with `drop_last` left out.

    The order depends on `seed` and the epoch alone, so call `set_epoch` before each pass.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if None in (num_replicas, rank) and not is_initialized():
            warn(
                "DistributedSampler asks the launcher for the rank here, but torch's raises without a group. "
                "Call init_process_group first, or give num_replicas and rank.",
                UpstreamWarning,
            )
        self.num_replicas = _world.size() if num_replicas is None else num_replicas
        self.rank = _world.rank() if rank is None else rank
        if self.rank not in range(self.num_replicas):
            raise ValueError(f"Invalid rank {self.rank}, rank should be from 0 to {self.num_replicas - 1}")
        self.dataset, self.shuffle, self.seed, self.drop_last = dataset, shuffle, seed, drop_last
        self.epoch = 0
        self.num_samples = (math.floor if drop_last else math.ceil)(len(dataset) / self.num_replicas)
        self.total_size = self.num_samples * self.num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the passes from now on."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        order = np.arange(len(self.dataset))
        if self.shuffle:
            source(Generator().manual_seed(self.seed + self.epoch)).shuffle(order)
        return iter(np.resize(order, self.total_size)[self.rank :: self.num_replicas].tolist())

    def __len__(self) -> int:
        return self.num_samples
