"""torch's process group. There is one, which holds every rank."""

import os
from collections.abc import Iterable
from typing import Any

from minitensor import _world
from minitensor._errors import UpstreamWarning, warn

from .. import _device
from .._missing import lacks
from .._tensor import Tensor

__all__ = [
    "Backend", "ProcessGroup", "destroy_process_group", "get_backend", "get_rank", "get_world_size", "group",
    "init_process_group", "is_available", "is_gloo_available", "is_hccl_available", "is_initialized",
    "is_nccl_available", "is_torchelastic_launched", "new_group",
]  # fmt: skip

_CARRIES = {"gloo": ("cpu", "cuda"), "nccl": ("cuda",), "hccl": ("npu",), "mpi": ("cpu", "cuda")}


class Backend:
    """The names that `init_process_group` takes."""

    GLOO, NCCL, HCCL, MPI = _CARRIES


class ProcessGroup:
    """All the ranks."""

    def __init__(self, backend: str, device_types: Iterable[str]) -> None:
        self._backend, self._device_types = backend, list(device_types)

    def rank(self) -> int:
        """The number of this process."""
        return _world.rank()

    def size(self) -> int:
        """How many processes there are."""
        return _world.size()


class group:
    """Holds the default group, from `init_process_group` to `destroy_process_group`."""

    WORLD: ProcessGroup | None = None


def require_group(given: Any, *tensors: Tensor) -> ProcessGroup:
    """The group that a call means. Warn if its real backend could not carry these tensors."""
    if given is not None and not isinstance(given, ProcessGroup):
        raise TypeError(f"group must be None or a ProcessGroup, got {given!r}")
    if group.WORLD is None:
        raise ValueError(
            "Default process group has not been initialized, please make sure to call init_process_group."
        )
    found = given or group.WORLD
    kinds = [_device.KINDS.get(each, each) for each in found._device_types]
    for tensor in tensors:
        if tensor._device.profile.kind not in kinds:
            warn(
                f"a tensor on {tensor.device.type} is sent here, but the real {found._backend} backend "
                f"refuses it. Move it to {' or '.join(found._device_types)}, or choose another backend.",
                UpstreamWarning,
            )
    return found


def _group_for(backend: str | None) -> ProcessGroup:
    """`backend` is one name, or a name for each type of device, as in "cpu:gloo,cuda:nccl"."""
    if backend is None:
        return ProcessGroup("undefined", ("cpu", "cuda", "npu"))
    device_types: list[str] = []
    for entry in str(backend).lower().split(","):
        device_type, _, name = entry.rpartition(":")
        if name not in _CARRIES:
            raise ValueError(f"Unknown backend type {name}; the backends are {', '.join(_CARRIES)}")
        device_types += [device_type] if device_type else _CARRIES[name]
    return ProcessGroup(str(backend).lower(), device_types)


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: Any = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Any = None,
) -> None:
    """Connect to the other ranks of a launch. A single process is a group of one.

    `world_size` and `rank` must be the launcher's. The arguments that say how to connect have no effect.
    """
    if group.WORLD is not None:
        raise ValueError("trying to initialize the default process group twice!")
    chosen, launched = _group_for(backend), _world.torch_variables()
    for name, given in ("WORLD_SIZE", world_size), ("RANK", rank):
        wanted = os.environ.get(name, launched[name]) if given == -1 else given
        if int(wanted) != int(launched[name]):
            raise RuntimeError(
                f"init_process_group: {name.lower()} is {wanted}, but this is rank {_world.rank()} of "
                f"{_world.size()}. Start N ranks with `minitensor run -m torch.distributed.run "
                "--nproc-per-node N train.py`, or with mpiexec; each then finds RANK and WORLD_SIZE set."
            )
    _world.join()
    for name, value in launched.items():  # with no launcher, they are not there yet
        os.environ.setdefault(name, value)
    group.WORLD = chosen


def new_group(ranks: Iterable[int] | None = None, timeout: Any = None, backend: str | None = None) -> Any:
    """All the ranks again, perhaps with another backend. `timeout` has no effect."""
    world = require_group(None)
    if ranks is not None and sorted(ranks) != list(range(_world.size())):
        raise lacks("groups that hold only some of the ranks")
    return ProcessGroup(world._backend, world._device_types) if backend is None else _group_for(backend)


def _end() -> None:
    group.WORLD = None
    _world.leave()


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Undo `init_process_group`, which may then be called again. A program need not call it to end."""
    if require_group(group) is require_group(None):
        _end()


def is_available() -> bool:
    """True: this package works in one process even without MPI."""
    return True


is_gloo_available = is_available


def is_nccl_available() -> bool:
    """Whether there is a "cuda" device."""
    return _device.is_installed(_device.KINDS["cuda"])


def is_hccl_available() -> bool:
    """Whether there is an "npu" device."""
    return _device.is_installed("npu")


def is_torchelastic_launched() -> bool:
    """Whether torchrun started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def is_initialized() -> bool:
    """Whether there is a default group."""
    return group.WORLD is not None


def get_rank(group: ProcessGroup | None = None) -> int:
    """The number of this process, from 0."""
    return require_group(group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """How many processes the launcher started, or 1 without one."""
    return require_group(group).size()


def get_backend(group: ProcessGroup | None = None) -> str:
    """The name that the group was given."""
    return require_group(group)._backend
