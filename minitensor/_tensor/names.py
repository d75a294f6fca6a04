"""Unique names, such as linear_0.w_0. Optimizer checkpoints go by them."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator

from minitensor.device import Setting


class UniqueNameGenerator:
    """Counts each key from 0."""

    def __init__(self, prefix: str | None = None) -> None:
        self._prefix = prefix or ""
        self._counters: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)

    def __call__(self, key: str) -> str:
        return f"{self._prefix}{key}_{next(self._counters[key])}"


_generator = Setting(UniqueNameGenerator())


def generate(key: str) -> str:
    """`key_0` the first time, then `key_1`, and so on."""
    return _generator.get()(key)


def switch(new_generator: UniqueNameGenerator | None = None) -> UniqueNameGenerator:
    """Count with another generator, by default a fresh one. Return the one that was in use."""
    old = _generator.get()
    _generator.set(new_generator or UniqueNameGenerator())
    return old


@contextlib.contextmanager
def guard(new_generator: str | UniqueNameGenerator | None = None) -> Iterator[None]:
    """Count from 0 again inside a `with` block, as in a new process. A string is put before each name."""
    fresh = (
        new_generator
        if isinstance(new_generator, UniqueNameGenerator)
        else UniqueNameGenerator(new_generator)
    )
    with _generator.covered(fresh):
        yield
