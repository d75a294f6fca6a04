"""The process-wide deterministic switch, and the stream that varies the order of sums while it is off."""

import random
from collections.abc import Iterator

from ._blocks import Setting, block

_switch = Setting(False)

# `paddle.seed` leaves it alone, so two runs in one process differ, yet the process as a whole replays.
order_stream = random.Random(0)


def is_deterministic() -> bool:
    """Whether every device adds in a fixed order."""
    return _switch.get()


def set_deterministic(enabled: bool) -> None:
    _switch.set(bool(enabled))


@block
def deterministic(enabled: bool = True) -> Iterator[None]:
    """Add in a fixed order inside this `with` block or decorated function, so that results repeat exactly.

    Otherwise the NPUs vary the order of long sums, which changes the rounding. It holds on all threads.

    Args:
        enabled: If False, the order may vary again, even inside another such block.

    In float32, 1 + 1e8 rounds to 1e8, so the 1 survives only if the two large terms cancel first:

    >>> with paddle.device.simulate("ascend910b"):
    ...     x = paddle.to_tensor([1.0] + [0.0] * 63 + [1e8, -1e8])
    ...     print(sorted({x.sum().item() for _ in range(50)}))
    ...     with paddle.device.deterministic():
    ...         print(sorted({x.sum().item() for _ in range(50)}))
    [0.0, 1.0]
    [0.0]
    """
    with _switch.covered(bool(enabled)):
        yield
