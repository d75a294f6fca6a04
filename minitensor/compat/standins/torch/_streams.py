"""Lending a `torch.Generator` to those parts of the engine that know only the engine's own stream."""

from collections.abc import Iterator
from contextlib import contextmanager

from minitensor.core import random

from ._random import Generator, source


@contextmanager
def drawing_from(generator: Generator | None) -> Iterator[None]:
    """Inside, the engine draws from `generator`, and its own stream stands still."""
    ours, theirs = random.generator.bit_generator, source(generator).bit_generator
    if theirs is ours:
        yield
        return
    before, ours.state = ours.state, theirs.state
    try:
        yield
    finally:
        theirs.state, ours.state = ours.state, before
