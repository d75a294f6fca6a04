"""The queries that `torch.cuda` and `torch.npu` have in common."""

import collections
import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from minitensor import device as simulated
from minitensor.device import MEMORY, Event

from . import _creation, _device, _environment, _random
from ._device import DeviceLike


class OutOfMemoryError(RuntimeError):
    """For scripts that catch it. Nothing here raises it."""


class Stream(simulated.Stream):
    """Ops run at once and in order, so a stream and its arguments have no effect."""

    def __init__(self, device: DeviceLike = None, priority: int = 0) -> None:
        pass


class Accelerator:
    """One type of device. `globals().update(Accelerator("cuda").namespace())` makes a module of it."""

    Event, OutOfMemoryError, Stream = Event, OutOfMemoryError, Stream

    def __init__(self, type: str) -> None:
        self._type = type

    def namespace(self) -> dict[str, Any]:
        names = [name for name in dir(self) if not name.startswith("_") and name != "namespace"]
        return {name: getattr(self, name) for name in names} | _creation.tensor_types(self._type)

    @property
    def _kind(self) -> str:
        return _device.KINDS.get(self._type, self._type)

    def _find(self, device: DeviceLike) -> simulated.Device:
        return _device.of_type(self._type, device)

    def is_available(self) -> bool:
        """Whether `device_count` finds any."""
        return self.device_count() > 0

    def is_initialized(self) -> bool:
        """Whether such a device has been used. Until then, a script may still set its variables."""
        return self._kind in _environment.at_first_use

    def init(self) -> None:
        """Count as a first use, or raise if there is no such device."""
        self._find(None)

    def device_count(self) -> int:
        """How many such devices the simulated machine has, or how many of them the environment names.

        If the user named a device of another type, none: libraries would leave a GPU for an NPU.
        """
        offered = self._kind in (*simulated.get_all_device_type(), _device.KINDS["cuda"])
        return _device.count(self._kind) if offered else 0

    def current_device(self) -> int:
        """The index that the bare device type stands for."""
        return self._find(None).place._index

    def set_device(self, device: DeviceLike) -> None:
        """Choose the index that the bare device type stands for. A negative one changes nothing."""
        if not (isinstance(device, int) and device < 0):
            _device.chosen[self._kind].set(self._find(device).place._index)

    @contextlib.contextmanager
    def device(self, device: DeviceLike) -> Iterator[None]:
        """`set_device` for a `with` block."""
        with _device.chosen[self._kind].covered():
            self.set_device(device)
            yield

    def get_device_name(self, device: DeviceLike = None) -> str:
        """The name of the device's profile."""
        return self._find(device).profile.name

    def get_device_properties(self, device: DeviceLike = None) -> SimpleNamespace:
        """The device's `name`, and a nominal `total_memory`."""
        return SimpleNamespace(name=self.get_device_name(device), total_memory=MEMORY)

    def mem_get_info(self, device: DeviceLike = None) -> tuple[int, int]:
        """The free and the total bytes, which are the same nominal number."""
        return MEMORY, MEMORY

    def is_bf16_supported(self, including_emulation: bool = True) -> bool:
        """Whether the device can hold bfloat16. `including_emulation` has no effect."""
        return _device.is_available(self._kind) and simulated.of_kind(self._kind).profile.bfloat16

    def manual_seed(self, seed: int) -> None:
        """`torch.manual_seed`, if there is such a device: they all share one stream."""
        if _device.is_available(self._kind):
            _random.manual_seed(seed)

    manual_seed_all = manual_seed

    def initial_seed(self) -> int:
        """`torch.initial_seed`: all devices share one stream."""
        return _random.initial_seed()

    def get_rng_state(self, device: DeviceLike = None) -> Any:
        """`torch.get_rng_state`: all devices share one stream."""
        return _random.get_rng_state()

    def set_rng_state(self, new_state: Any, device: DeviceLike = None) -> None:
        """`torch.set_rng_state`: all devices share one stream."""
        _random.set_rng_state(new_state)

    def get_rng_state_all(self) -> list[Any]:
        """`get_rng_state` for each device."""
        return [_random.get_rng_state() for _ in range(self.device_count())]

    def set_rng_state_all(self, new_states: list[Any]) -> None:
        """`set_rng_state` for each device."""
        for state in new_states:
            _random.set_rng_state(state)

    def current_stream(self, device: DeviceLike = None) -> Any:
        """A stream, which has no effect."""
        return Stream()

    default_stream = current_stream

    def stream(self, stream: Any) -> Any:
        """A `with` block that has no effect."""
        return contextlib.nullcontext()

    def synchronize(self, device: DeviceLike = None) -> None:
        """No effect: ops run at once, and the device has no memory of its own."""

    empty_cache = reset_peak_memory_stats = reset_max_memory_allocated = synchronize
    ipc_collect = reset_accumulated_memory_stats = reset_max_memory_cached = synchronize

    def set_per_process_memory_fraction(self, fraction: float, device: DeviceLike = None) -> None:
        """No effect: the device has no memory of its own."""
        if not 0 <= fraction <= 1:
            raise ValueError(f"Invalid fraction value: {fraction}. Allowed range: 0~1")

    def memory_stats(self, device: DeviceLike = None) -> dict[str, int]:
        """0 for whichever statistic is looked up."""
        return collections.defaultdict(int)

    def memory_summary(self, device: DeviceLike = None, abbreviated: bool = False) -> str:
        """A line that says why there is no table. `abbreviated` has no effect."""
        return f"{_device.public(self._find(device))} is simulated, and has no memory of its own"

    def memory_allocated(self, device: DeviceLike = None) -> int:
        """0: the memory of every simulated device is the host's."""
        return 0

    max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated
    memory_cached = max_memory_cached = memory_allocated
