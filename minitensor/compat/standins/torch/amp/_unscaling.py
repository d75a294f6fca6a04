"""The op with which torch, torch_npu and APEX check gradients and unscale them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from minitensor._errors import UpstreamWarning, warn
from minitensor.amp.loss_scale import goes_by_flag, unscale
from minitensor.core.observers import notify
from minitensor.core.rounding import all_finite
from minitensor.device import Device


def check_and_unscale(grads: Sequence[Any], inverse: float, checks: bool) -> dict[Device, bool]:
    """Multiply by `inverse` in place, and return for each device whether it has overflowed.

    The op takes one device and dtype at a time. Where it goes by the flag and finds that raised, it lowers
    the flag and leaves those gradients scaled. Without `checks`, it only multiplies.
    """
    buckets: dict[tuple[Device, Any], list[Any]] = {}
    for grad in grads:
        buckets.setdefault((grad._device, grad._format), []).append(grad)
    found = {device: False for device, _ in buckets}
    for (device, _), bucket in buckets.items():
        if checks and goes_by_flag(device) and device.overflowed:
            found[device], device.overflowed = True, False
        else:
            with watching_for_collapse(bucket if checks else (), inverse):
                found[device] |= unscale(bucket, inverse) and checks
    return found


@contextmanager
def watching_for_collapse(grads: Sequence[Any], inverse: float) -> Iterator[None]:
    """Upstream checks before it multiplies, and so misses an overflow of the multiplication in this block."""
    were_finite = inverse > 1 and all(all_finite(grad._array) for grad in grads)
    yield
    if were_finite and not all(all_finite(grad._array) for grad in grads):
        message = (
            f"The loss scale has collapsed: unscaling multiplies by {inverse:g}, which makes finite "
            "gradients inf or NaN. The step is skipped here, but upstream checks before it multiplies, and "
            "would write them into the weights. Find what overflows at every scale, or start higher."
        )
        warn(message, UpstreamWarning)
        notify("on_averted", "check_finite_and_unscale", None, message)
