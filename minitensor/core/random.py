"""The one stream of random numbers, shared by every device."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

generator = np.random.Generator(np.random.PCG64())


def seed(seed: int) -> None:
    """Restart the stream behind initializers, dropout, shuffling and the random functions."""
    generator.bit_generator.state = np.random.PCG64(operator.index(seed) % 2**64).state


def get_rng_state(device: str | None = None) -> list[Any]:
    """The stream's position, as plain data that `paddle.save` accepts. `device` has no effect."""
    return [generator.bit_generator.state]


def set_rng_state(state_list: Sequence[Any], device: str | None = None) -> None:
    """Go back to a position from `get_rng_state`. `device` has no effect."""
    try:
        (state,) = state_list
        generator.bit_generator.state = state
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"set_rng_state: expected what get_rng_state returned, got {state_list!r}") from None
