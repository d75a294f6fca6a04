"""A device's memory and streams. Scripts ask about them, and a simulated device has neither of its own."""

import contextlib
import time
from types import SimpleNamespace
from typing import Any, Self

from ._registry import DeviceLike, resolve

MEMORY = 32 * 2**30  # a nominal size, for scripts that print it or choose a batch size by it

Which = int | DeviceLike


def _find(device: Which) -> Any:
    return resolve(f"{resolve(None).profile.kind}:{device}" if isinstance(device, int) else device)


def memory_allocated(device: Which = None) -> int:
    """0: the memory of every simulated device is the host's."""
    _find(device)
    return 0


max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated


def reset_max_memory_allocated(device: Which = None) -> None:
    """No effect: a device has no memory of its own."""
    _find(device)


reset_max_memory_reserved = reset_peak_memory_stats = reset_max_memory_allocated


def empty_cache() -> None:
    """No effect: there is no cache of device memory."""


def get_device_name(device: Which = None) -> str:
    """The name of the device's profile, marked as simulated."""
    return f"simulated {_find(device).profile.name}"


def get_device_capability(device: Which = None) -> tuple[int, int]:
    """The profile's `capability`. If it names none, (8, 0) with bfloat16, and (7, 0) without."""
    profile = _find(device).profile
    return profile.capability or ((8, 0) if profile.bfloat16 else (7, 0))


def get_device_properties(device: Which = None) -> SimpleNamespace:
    """The device's `name`, its capability as `major` and `minor`, and nominal sizes."""
    (major, minor), name = get_device_capability(device), get_device_name(device)
    return SimpleNamespace(name=name, major=major, minor=minor, total_memory=MEMORY, multi_processor_count=1)


class Event:
    """A moment on the host's clock. Only `enable_timing` has an effect.

    >>> start, end = paddle.device.Event(enable_timing=True), paddle.device.Event(enable_timing=True)
    >>> start.record(), end.record(), start.elapsed_time(end) >= 0
    (None, None, True)
    """

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        self._timing = enable_timing
        self._seconds: float | None = None

    def record(self, stream: "Stream | None" = None) -> None:
        """Note the time."""
        self._seconds = time.perf_counter() if self._timing else None

    def query(self) -> bool:
        """True: all work is done."""
        return True

    def synchronize(self) -> None:
        """Return at once."""

    def elapsed_time(self, end_event: "Event") -> float:
        """The milliseconds from this event to another. They say nothing about a real device."""
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("Both events must be created with enable_timing=True, and recorded")
        return (end_event._seconds - self._seconds) * 1000


class Stream:
    """Ops run at once and in order, so a stream and its arguments have no effect, and nothing ever waits.

    >>> paddle.device.Stream().query()
    True
    """

    def __init__(self, device: Any = None, priority: int = 2, stream_base: Any = None) -> None:
        pass

    def query(self) -> bool:
        """True: all work is done."""
        return True

    def synchronize(self) -> None:
        """Return at once."""

    def wait_stream(self, stream: "Stream") -> None:
        """Return at once."""

    def wait_event(self, event: Event) -> None:
        """Return at once."""

    def record_event(self, event: Event | None = None) -> Event:
        """Record an event, by default a new one."""
        (event := event or Event()).record()
        return event

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def current_stream(device: Any = None) -> Stream:
    """A stream, which has no effect."""
    return Stream()


def stream_guard(stream: Stream | None = None) -> contextlib.AbstractContextManager[None]:
    """A `with` block that has no effect."""
    return contextlib.nullcontext()
