"""Trying a chip for the length of a `with` block."""

import operator
from collections.abc import Iterator

from ._blocks import block
from ._determinism import _switch, order_stream
from ._place import Place
from ._registry import DeviceLike, Machine, by_name, machine, set_device


@block
def simulate(profile: DeviceLike, *, order_seed: int | None = None) -> Iterator[Place]:
    """Run a `with` block or decorated function on a simulated chip, with its float status cleared.

    The current device, the flags and the deterministic switch are restored on exit. A thread with no
    such block of its own, such as a worker, follows the latest that is open.

    Args:
        profile: A name from `profiles()`, a `Profile`, or anything else that `set_device` takes.
        order_seed: Seeds the order in which an NPU adds, so that a block that varies can be replayed.
            `paddle.seed` does not affect that order.

    60000 * 2 is too large for float16. A GPU gives inf; the 910A gives the largest number and raises a flag:

    >>> with paddle.device.simulate("gpu"):
    ...     (paddle.full([1], 60000, "float16") * 2).item()
    inf
    >>> with paddle.device.simulate("ascend910a"):
    ...     (paddle.full([1], 60000, "float16") * 2).item(), paddle.device.get_float_status()
    (65504.0, True)
    """
    device, stream = by_name(profile), order_stream.getstate()
    if order_seed is not None:
        order_stream.seed(operator.index(order_seed))
    try:
        with machine.covered(Machine(device, dict(machine.get().installed), set())), _switch.covered():
            yield set_device(device)
    finally:
        if order_seed is not None:
            order_stream.setstate(stream)
