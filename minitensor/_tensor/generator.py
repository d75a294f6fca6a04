"""Paddle's generators. It has one for each device; here they are all the engine's one stream."""

from collections.abc import Sequence
from typing import Any, Self

from minitensor._errors import warn
from minitensor.core import random
from minitensor.device import DeviceLike, resolve

__all__ = [
    "Generator", "get_cuda_rng_state", "get_rng_state", "manual_seed", "seed", "set_cuda_rng_state",
    "set_rng_state",
]  # fmt: skip


def foreign_state(state: Any = (0, 0)) -> dict[str, Any]:
    """What `load` makes of the state of real Paddle's generator, of which only the seed can serve."""
    return {"bit_generator": "Paddle", "seed": int(state[1])}


class Generator:
    """A handle on the stream of random numbers. `device` has no effect, since all devices share it."""

    def __init__(self, device: int | DeviceLike = None) -> None:
        pass

    def manual_seed(self, seed: int) -> Self:
        """Restart the stream."""
        random.seed(seed)
        return self

    def initial_seed(self) -> int:
        """The seed given last, or 0."""
        return random.last_seed

    def get_state(self) -> Any:
        """The stream's position, as plain data that `save` accepts."""
        return random.get_state()

    def set_state(self, state: Any) -> None:
        """Go back to a position from `get_state`."""
        if isinstance(state, dict) and state.get("bit_generator") == "Paddle":
            warn("this random state is real Paddle's, whose numbers are not ours; restarting from its seed")
            return random.seed(state["seed"])
        try:
            random.set_state(state)
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"expected a state that get_rng_state returned, got {state!r}") from None


def seed(seed: int) -> Generator:
    """Restart the stream behind initializers, dropout, shuffling and the random functions."""
    return Generator().manual_seed(seed)


manual_seed = seed


def get_rng_state(device: DeviceLike = None) -> list[Any]:
    """The stream's position, as plain data that `save` accepts: once for each device of that type."""
    return [Generator().get_state()] * resolve(device).profile.count


def set_rng_state(state_list: Sequence[Any], device: DeviceLike = None) -> None:
    """Go back to a position from `get_rng_state`, which may have been taken on any device."""
    if not isinstance(state_list, list | tuple) or not state_list:
        raise ValueError(f"set_rng_state: expected what get_rng_state returned, got {state_list!r}")
    Generator().set_state(state_list[resolve(device).place._index % len(state_list)])


def get_cuda_rng_state() -> list[Any]:
    """`get_rng_state` of the GPUs."""
    return get_rng_state("gpu")


def set_cuda_rng_state(state_list: Sequence[Any]) -> None:
    """`set_rng_state` of the GPUs."""
    set_rng_state(state_list)
