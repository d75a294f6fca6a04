"""The process-wide deterministic switch, and the stream that varies the order of sums while it is off."""

import random
from collections.abc import Iterator

from ._blocks import block

_switch = False

# `paddle.seed` leaves it alone, so two runs in one process differ, yet the process as a whole replays.
order_stream = random.Random(0)


def is_deterministic() -> bool:
    """Whether every device adds in a fixed order."""
    return _switch


def set_deterministic(enabled: bool) -> None:
    global _switch
    _switch = bool(enabled)


@block
def deterministic(enabled: bool = True) -> Iterator[None]:
    """Add in a fixed order inside this `with` block or decorated function, on all threads."""
    before = _switch
    set_deterministic(enabled)
    try:
        yield
    finally:
        set_deterministic(before)
