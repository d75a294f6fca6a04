"""Named streams of random numbers, which language models use for dropout even on one rank."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from minitensor.core import random

__all__ = ["RNGStatesTracker", "get_rng_state_tracker"]


class RNGStatesTracker:
    """Keeps streams by name, beside the main one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget every stream."""
        self.states_: dict[str, Any] = {}
        self.seeds_: set[int] = set()

    def add(self, name: str, seed: int) -> None:
        """Start a stream. Its name and its seed must both be new."""
        if seed in self.seeds_:
            raise ValueError(f"seed {seed} already exists")
        if name in self.states_:
            raise ValueError(f"state {name} already exists")
        self.states_[name] = random.get_state()
        with self.rng_state(name):
            random.seed(seed)
        self.seeds_.add(seed)

    def get_states_tracker(self) -> dict[str, Any]:
        """Each stream's position, for a checkpoint."""
        return dict(self.states_)

    def set_states_tracker(self, states: Mapping[str, Any]) -> None:
        """Move streams that have been added to these positions."""
        for name, state in states.items():
            with self.rng_state(name):
                random.set_state(state)

    @contextlib.contextmanager
    def rng_state(self, name: str = "model_parallel_rng") -> Iterator[None]:
        """In a `with` block, draw from this stream, and leave the main one where it is."""
        if name not in self.states_:
            raise ValueError(f"state {name} does not exist; add it first")
        main = random.get_state()
        random.set_state(self.states_[name])
        try:
            yield
        finally:
            self.states_[name] = random.get_state()
            random.set_state(main)


_TRACKER = RNGStatesTracker()


def get_rng_state_tracker() -> RNGStatesTracker:
    """The tracker of this process."""
    return _TRACKER
