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
    """Whether any arithmetic on the device gave, or would have given, inf or NaN since the last clear.

    `device` is by default the current one. It is an error if that has no float status, as a GPU has none.

    >>> with paddle.device.simulate("ascend910b"):
    ...     _ = paddle.full([1], 60000, "float16") * 2  # float16 ends at 65504
    ...     print(paddle.device.get_float_status())
    ...     paddle.device.clear_float_status()
    ...     print(paddle.device.get_float_status())
    True
    False
    """
    return _with_flag("get_float_status", device).overflowed


def clear_float_status(device: DeviceLike = None) -> None:
    """Lower the device's flag. Reading it does not."""
    _with_flag("clear_float_status", device).overflowed = False
