"""`auto_cast` and the questions that go with it."""

import functools
from collections.abc import Collection
from typing import Any, Self

from minitensor._errors import one_of, warn
from minitensor.core.formats import DType, Format, bfloat16, float16
from minitensor.core.mode import current_mode, switch
from minitensor.core.observers import notify, observers
from minitensor.device import DeviceLike, resolve

from ._lists import BLACK, OP_OF_FUNCTION, WHITE, complaint_about
from .policy import Policy, forced_black, last_dtype

HALVES = {"float16": float16, "bfloat16": bfloat16}


def why_unavailable(dtype: Format) -> str | None:
    """Why the current device cannot do AMP in this dtype, if it cannot."""
    device = resolve(None)
    if not device.profile.amp:
        return f"as in Paddle, AMP is off on {device}; use paddle.set_device('gpu') or 'npu'"
    if dtype is bfloat16 and not device.profile.bfloat16:
        return f"{device} does not support bfloat16, so AMP is off; its only AMP dtype is float16"
    return None


def _op_names(argument: str, names: Collection[str] | None) -> frozenset[str]:
    if isinstance(names, str):
        warn(f"auto_cast: as in Paddle, a bare string as {argument} has no effect; write [{names!r}]")
        return frozenset()
    listed = frozenset(() if names is None else names)
    for name in listed:
        if not isinstance(name, str):
            raise TypeError(f"auto_cast: {argument} must hold op names, such as 'softmax', got {name!r}")
        if OP_OF_FUNCTION.get(name) not in listed and (complaint := complaint_about(name)):
            warn(f"auto_cast: an entry of {argument} has no effect: {complaint}")
    return listed


@functools.lru_cache(64)  # so that each step's block finds the plans of the step before
def _policy(level: str, dtype: str, white: frozenset[str], black: frozenset[str], promote: bool) -> Policy:
    return Policy(
        level, HALVES[dtype], (WHITE[dtype] | white) - black, (BLACK[level] | black) - white, promote
    )


class auto_cast(switch):
    """Choose each op's dtype inside a `with` block or decorated function, by casting its inputs.

    Ops on the white list run in `dtype`, and those on the black list in float32. The rest go by `level`:

    - "O0": nothing at all is cast.
    - "OD": they run in float32.
    - "O1": they run in float32 if any input is float32, and otherwise in `dtype`.
    - "O2": as "O1", with a much shorter black list; or always in `dtype`, if `use_promote` is False.

    A nested block replaces all the settings.

    Args:
        enable: If False, nothing is cast, even inside another `auto_cast`.
        custom_white_list: Ops to add to the white list and take off the black one. They go by op name, such
            as "matmul_v2" for `@`. `debugging.trace_dtypes` shows the names.
        custom_black_list: Ops to add to the black list and take off the white one.
        dtype: "float16", which is more precise, or "bfloat16", which has the range of float32.

    >>> x = paddle.ones([2, 2])
    >>> with paddle.amp.auto_cast():
    ...     (x @ x).dtype, (x @ x).sum().dtype
    (paddle.float16, paddle.float32)
    >>> with paddle.amp.auto_cast(custom_black_list=["matmul_v2"]):
    ...     (x @ x).dtype
    paddle.float32
    """

    def __init__(
        self,
        enable: bool = True,
        custom_white_list: Collection[str] | None = None,
        custom_black_list: Collection[str] | None = None,
        level: str = "O1",
        dtype: str | DType = "float16",
        use_promote: bool = True,
    ) -> None:
        if callable(enable):
            raise TypeError("auto_cast: as a decorator it needs parentheses, as in @auto_cast()")
        level = one_of("auto_cast", "level", str(level).upper(), ("O0", *BLACK))
        self._dtype = dtype._format.name if isinstance(dtype, DType) else str(dtype).lower()
        if enable:
            one_of("auto_cast", "dtype", self._dtype, HALVES)
        self._policy = None
        if level != "O0":
            white = _op_names("custom_white_list", custom_white_list)
            black = _op_names("custom_black_list", custom_black_list)
            if both := white & black:
                raise ValueError(f"Custom white list overlap custom black list: {min(both)!r} is on both")
            if enable:
                self._policy = _policy(level, self._dtype, white, black, bool(use_promote) or level != "O2")

    def __enter__(self) -> Self:
        policy, off = self._policy, "auto_cast was given enable=False, or level O0"
        if policy is not None and (off := why_unavailable(policy.dtype) or ""):
            warn(f"auto_cast: {off}")
            policy = None
        if observers:
            notify("on_autocast", None, off or None)
        if policy is not None and (forced := forced_black.get()):
            policy = Policy(
                policy.level, policy.dtype, policy.white - forced, policy.black | forced, policy.promote
            )
        last_dtype.set(self._dtype)
        return self._open({"policy": policy})


def autocast(
    device_type: str | None, dtype: str | DType = "float16", enabled: bool = True, cache_enabled: bool = True
) -> auto_cast:
    """`auto_cast` at O1, as torch spells it. `device_type` and `cache_enabled` have no effect.

    >>> x = paddle.ones([2, 2])
    >>> with paddle.amp.autocast("cuda", dtype="bfloat16"):
    ...     (x @ x).dtype
    paddle.bfloat16
    """
    return auto_cast(enabled, dtype=dtype)


def is_autocast_enabled(device_type: DeviceLike = None) -> bool:
    """Whether ops are being cast. There is one setting for all devices."""
    resolve(device_type)
    return current_mode().policy is not None


def get_autocast_dtype(device_type: DeviceLike = None) -> str:
    """The half dtype of the `auto_cast` in force, or "float16" outside one."""
    policy: Any = current_mode().policy
    return policy.dtype.name if is_autocast_enabled(device_type) else "float16"


def is_float16_supported(device: DeviceLike = None) -> bool:
    """Whether the device, by default the current one, can do AMP in float16."""
    return resolve(device).profile.amp


def is_bfloat16_supported(device: DeviceLike = None) -> bool:
    """Whether the device, by default the current one, has bfloat16. As in Paddle, the CPU does."""
    return resolve(device).profile.bfloat16
