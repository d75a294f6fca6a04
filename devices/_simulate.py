"""Trying a chip for the length of a `with` block."""

import operator
from collections.abc import Iterator

from ._blocks import block
from ._determinism import deterministic, is_deterministic, order_stream
from ._place import Place
from ._registry import DeviceLike, devices, installed, resolve, set_device


@block
def simulate(profile: DeviceLike, *, order_seed: int | None = None) -> Iterator[Place]:
    """Make `profile`, a name or a `Profile`, the current device, with a clean float status.

    The current device, the flags and the deterministic switch are restored on exit. They belong to
    the process, not to a thread. `order_seed` picks the stream behind the varying order of sums.

    >>> with paddle.device.simulate("ascend910a"):
    ...     (paddle.full([2], 60000, "float16") * 2).tolist(), paddle.device.get_float_status()
    ([65504.0, 65504.0], True)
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
