"""The float status: one sticky flag for each device. `core.rounding.saturate_and_flag` raises it."""

from ._registry import Device, DeviceLike, profiles, resolve


def _with_flag(where: str, device: DeviceLike) -> Device:
    found = resolve(device)
    if not found.profile.float_status:
        names = [name for name, profile in profiles().items() if profile.float_status]
        raise RuntimeError(
            f"{where}: {found} has no float status. Use a profile that has one ({', '.join(names)}), "
            f"as in `with paddle.device.simulate({names[-1]!r}):`"
        )
    return found


def get_float_status(device: DeviceLike = None) -> bool:
    """Whether any arithmetic on the device gave, or would have given, inf or NaN since the last clear."""
    return _with_flag("get_float_status", device).overflowed


def clear_float_status(device: DeviceLike = None) -> None:
    """Lower the device's flag. Reading it does not."""
    _with_flag("clear_float_status", device).overflowed = False
