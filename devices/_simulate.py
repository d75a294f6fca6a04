"""Trying a chip for the length of a `with` block."""

import operator
from collections.abc import Iterator

from ._blocks import block
from ._determinism import deterministic, is_deterministic, order_stream
from ._place import Place
from ._registry import DeviceLike, devices, installed, resolve, set_device


@block
def simulate(profile: DeviceLike, *, order_seed: int | None = None) -> Iterator[Place]:
    """Run a `with` block or decorated function on a simulated chip, with its float status cleared.

    The current device, the flags and the deterministic switch are restored on exit. They belong to
    the process, not to a thread.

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
    device, outer, outer_chips = resolve(profile), resolve(None), dict(installed)
    raised, stream = {each for each in devices.values() if each.overflowed}, order_stream.getstate()
    if order_seed is not None:
        order_stream.seed(operator.index(order_seed))
    for each in raised:
        each.overflowed = False
    try:
        with deterministic(is_deterministic()):
            yield set_device(device)
    finally:
        set_device(outer)
        installed.clear()
        installed.update(outer_chips)
        for each in list(devices.values()):
            each.overflowed = each in raised
        if order_seed is not None:
            order_stream.setstate(stream)
