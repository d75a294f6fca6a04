"""`torch.autocast`, the questions about it, and the decorators for custom autograd functions."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from minitensor import device as simulated
from minitensor._errors import warn
from minitensor.core import formats
from minitensor.core.basics import as_type
from minitensor.core.formats import bfloat16, float16, float32
from minitensor.core.mode import Mode, amend, set_process_policy, switch
from minitensor.core.observers import notify

from .. import _device
from .._dtypes import DType, checked, dtype_of
from ._policy import Autocast, Setting, eligible, in_force, map_tensors

__all__ = [
    "autocast", "clear_autocast_cache", "get_autocast_cpu_dtype", "get_autocast_dtype",
    "get_autocast_gpu_dtype", "is_autocast_cache_enabled", "is_autocast_cpu_enabled", "is_autocast_enabled",
    "set_autocast_cache_enabled", "set_autocast_cpu_dtype", "set_autocast_cpu_enabled", "set_autocast_dtype",
    "set_autocast_enabled", "set_autocast_gpu_dtype",
]  # fmt: skip


def kind_of(device_type: str) -> str:
    """The engine's name for a type of device."""
    if not isinstance(device_type, str):
        raise ValueError(f"Expected `device_type` of type `str`, got: `{type(device_type)}`")
    name = _device.device(device_type).type
    return _device.KINDS.get(name, name)


def supported_dtypes(kind: str) -> list[DType]:
    """What autocast can cast to on this kind of device."""
    halves = [float16, bfloat16] if simulated.resolve(kind).profile.bfloat16 else [float16]
    return [*map(dtype_of, halves if kind == "cpu" else [*halves, float32])]


class autocast(switch):
    """Run the functions on autocast's lists in the dtype that suits each, in a block or decorated function.

    Only tensors on `device_type` are cast. `dtype` is by default that of an enclosing block, or else float16
    (bfloat16 on the CPU). With `cache_enabled`, a weight is cast once until the outermost block ends.
    """

    def __init__(
        self,
        device_type: str,
        dtype: DType | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self._kind, self.device = kind_of(device_type), device_type
        self.fast_dtype = get_autocast_dtype(device_type) if dtype is None else dtype
        self._cache_enabled = is_autocast_cache_enabled() if cache_enabled is None else bool(cache_enabled)
        if enabled and not isinstance(self.fast_dtype, formats.DType):
            raise TypeError(f"autocast: dtype must be a torch.dtype, such as torch.float16, got {dtype!r}")
        self._off = self._why_impossible() if enabled else "autocast was given enabled=False"
        self._enabled = self._off is None

    def _why_impossible(self) -> str | None:
        name = self.device.upper()
        if not _device.is_available(self._kind):
            advice = "; on an NPU, say 'npu' or import transfer_to_npu" if self._kind == "gpu" else ""
            warn(f"{name} is not available. Disabling autocast{advice}.")
            return f"autocast names {self.device!r}, and there is no such device{advice}"
        if self.fast_dtype not in (dtypes := supported_dtypes(self._kind)):
            supported = ", ".join(map(str, dtypes))
            warn(
                f"In {name} autocast, but the target dtype is not supported. Disabling autocast. "
                f"It supports {supported}."
            )
            return f"autocast asks for {self.fast_dtype}, and this device has only {supported}"
        return None

    def __enter__(self) -> Self:
        notify("on_autocast", self._kind, self._off)
        return self._open({"settings": {self._kind: Setting(self._enabled, self.fast_dtype)}})

    def _over(self, outer: Mode, changes: dict[str, Any]) -> Mode:
        policy = _changed(in_force(outer), {"cache_enabled": self._cache_enabled, "in_block": True} | changes)
        return super()._over(outer, {"policy": policy})._replace(changes=changes)

    def _left(self, mode: Mode) -> None:
        if not in_force().in_block:
            in_force(mode).cache.clear()


def _changed(policy: Autocast, changes: dict[str, Any]) -> Autocast:
    return replace(replace(policy, **changes), settings={**policy.settings, **changes.get("settings", {})})


def is_autocast_available(device_type: str) -> bool:
    """Whether there is autocast for this type of device."""
    return kind_of(device_type) in simulated.kinds()


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether tensors on this type of device are being cast."""
    return in_force().setting(kind_of(device_type)).enabled


def get_autocast_dtype(device_type: str) -> DType:
    """The dtype that autocast uses, or would use, on this type of device."""
    return in_force().setting(kind_of(device_type)).dtype


is_autocast_cpu_enabled = functools.partial(is_autocast_enabled, "cpu")
get_autocast_cpu_dtype = functools.partial(get_autocast_dtype, "cpu")
get_autocast_gpu_dtype = functools.partial(get_autocast_dtype, "cuda")


def is_autocast_cache_enabled() -> bool:
    """Whether the casts of weights are being reused."""
    return in_force().cache_enabled


def _set(kind: str | None, **changes: Any) -> None:
    """Change the innermost block, for this kind of device if one is given, or else the process's policy."""

    def is_it(mode: Mode) -> bool:
        return mode.outer is None or (isinstance(mode.block, autocast) and kind in (None, mode.block._kind))

    def change(mode: Mode) -> Mode:
        if mode.outer is not None:
            return mode.block._over(mode.outer, mode.changes | changes)
        set_process_policy(_changed(in_force(mode), changes))
        return mode

    amend(is_it, change)


def set_autocast_enabled(device_type: str | bool, enabled: bool | None = None) -> None:
    """Turn autocast on or off until the enclosing block ends, or for good. A lone bool is for "cuda"."""
    device_type, enabled = ("cuda", device_type) if enabled is None else (device_type, enabled)  # type: ignore[assignment]
    if not isinstance(enabled, bool):
        raise TypeError(f"set_autocast_enabled: enabled must be a bool, got {type(enabled).__name__}")
    kind = kind_of(device_type)  # type: ignore[arg-type]
    _set(kind, settings={kind: in_force().setting(kind)._replace(enabled=enabled)})


def set_autocast_dtype(device_type: str, dtype: DType) -> None:
    """Set the dtype that autocast uses, until the enclosing block ends, or for good."""
    if not isinstance(dtype, formats.DType) or not dtype._format.is_float:
        raise TypeError(f"set_autocast_dtype: dtype must be a floating torch.dtype, got {dtype!r}")
    kind = kind_of(device_type)
    _set(kind, settings={kind: in_force().setting(kind)._replace(dtype=dtype)})


set_autocast_cpu_enabled = functools.partial(set_autocast_enabled, "cpu")
set_autocast_cpu_dtype = functools.partial(set_autocast_dtype, "cpu")
set_autocast_gpu_dtype = functools.partial(set_autocast_dtype, "cuda")


def set_autocast_cache_enabled(enabled: bool) -> None:
    """Choose whether the casts of weights are reused, until the enclosing block ends, or for good."""
    _set(None, cache_enabled=bool(enabled))


def clear_autocast_cache() -> None:
    """Forget the casts of weights, so that each is cast afresh."""
    in_force().cache.clear()


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: DType | None = None
) -> Any:
    """Decorate the `forward` of an `autograd.Function`, for `custom_bwd` to know how it ran.

    With `cast_inputs`, a call under autocast has its tensors cast to that dtype, and runs with autocast off.
    """
    kind_of(device_type)
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        kind = kind_of(device_type)
        enabled, ctx._dtype = in_force().setting(kind)
        ctx._fwd_used_autocast = enabled and cast_inputs is None
        if not enabled or cast_inputs is None:
            return fwd(ctx, *args, **kwargs)
        args, kwargs = map_tensors(
            lambda x: as_type(x, checked(cast_inputs)) if eligible(x, kind) else x, (args, kwargs)
        )
        with autocast(device_type, enabled=False):
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """Decorate the `backward` of an `autograd.Function`, so that it runs under its forward's autocast."""
    kind_of(device_type)
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(ctx, "_fwd_used_autocast"):
            raise AttributeError("custom_bwd: decorate the same Function's forward with custom_fwd")
        with autocast(device_type, ctx._dtype, ctx._fwd_used_autocast):
            return bwd(ctx, *args, **kwargs)

    return backward
