"""The older spellings, such as `torch.cuda.amp.autocast()`, whose module names the device."""

from collections.abc import Callable
from typing import Any

from minitensor._errors import warn

from .._dtypes import DType
from . import autocast_mode


def deprecated(device_type: str, name: str) -> None:
    """Warn that `torch.amp` has replaced this name."""
    warn(
        f"`torch.{device_type}.amp.{name}(args...)` is deprecated. "
        f"Please use `torch.amp.{name}` with the device {device_type!r} instead.",
        FutureWarning,
    )


def decorators(device_type: str) -> tuple[Any, Any]:
    """`custom_fwd` and `custom_bwd` for one type of device."""

    def custom_fwd(fwd: Callable[..., Any] | None = None, *, cast_inputs: DType | None = None) -> Any:
        """`torch.amp.custom_fwd`, for this module's device."""
        deprecated(device_type, "custom_fwd")
        return autocast_mode.custom_fwd(fwd, device_type=device_type, cast_inputs=cast_inputs)

    def custom_bwd(bwd: Callable[..., Any]) -> Any:
        """`torch.amp.custom_bwd`, for this module's device."""
        deprecated(device_type, "custom_bwd")
        return autocast_mode.custom_bwd(bwd, device_type=device_type)

    return custom_fwd, custom_bwd
