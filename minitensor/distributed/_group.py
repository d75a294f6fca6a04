"""Paddle's process group. There is one, which holds every rank."""

from typing import Any

from minitensor import _world
from minitensor._errors import UpstreamWarning, warn
from minitensor.device import resolve

__all__ = [
    "ParallelEnv", "destroy_process_group", "get_backend", "get_rank", "get_world_size", "init_parallel_env",
    "is_available", "is_initialized",
]  # fmt: skip


class Group:
    """All the ranks. `init_parallel_env` returns it, and any `group` argument takes it."""

    id = 0
    backend = "MPI"

    def __init__(self) -> None:
        self.rank = _world.rank()
        self.nranks = self.world_size = _world.size()
        self.ranks = list(range(self.nranks))


class ParallelEnv:
    """What the launcher says of this process.

    Attributes:
        rank: Its number in the job. As in Paddle, so is `local_rank`.
        world_size: The number of processes, as is `nranks`.
        device_id: Its number on this host, as is `dev_id`.
        device_type: The kind of the current device if that is a plug-in, such as "npu", and otherwise "".
    """

    def __init__(self) -> None:
        kind = resolve(None).profile.kind
        self.rank = self.local_rank = _world.rank()
        self.world_size = self.nranks = _world.size()
        self.device_id = self.dev_id = _world.local_rank()
        self.device_type = "" if kind in ("cpu", "gpu") else kind


def check_group(where: str, group: Any) -> None:
    if group is not None and not isinstance(group, Group):
        raise TypeError(f"{where}: group must be None or what init_parallel_env() returned, got {group!r}")


def require_group(where: str, group: Any) -> None:
    """Raise if there are other ranks and no connection to them. Warn if there are none."""
    check_group(where, group)
    if _world.size() == 1:
        warn(
            f"{where} works in a single process here, but Paddle has no group there and raises. "
            "Call it under `if paddle.distributed.get_world_size() > 1:`.",
            UpstreamWarning,
        )
    elif not _world.joined():
        raise RuntimeError(
            f"{where}: The global group is not initialized. Call distributed.init_parallel_env() first."
        )


def init_parallel_env(nccl_config: Any = None) -> Group | None:
    """Connect to the other ranks of an `mpiexec` launch. A single process only gets a warning.

    `nccl_config` has no effect.
    """
    if _world.size() == 1:
        warn(
            "Currently not a parallel execution environment, so init_parallel_env does nothing. "
            "Start ranks with `mpiexec -n 2 python ...`."
        )
        return None
    _world.join()
    return Group()


def destroy_process_group(group: Group | None = None) -> None:
    """Undo `init_parallel_env`, which may then be called again. A program need not call it to end."""
    require_group("destroy_process_group", group)
    _world.leave()


def is_available() -> bool:
    """True: this package works in one process even without MPI."""
    return True


def is_initialized() -> bool:
    """Whether `init_parallel_env` has connected this process to others."""
    return _world.joined()


def get_rank(group: Group | None = None) -> int:
    """The number of this process, from 0. It is known before `init_parallel_env`."""
    check_group("get_rank", group)
    return _world.rank()


def get_world_size(group: Group | None = None) -> int:
    """How many processes the launcher started, or 1 without one."""
    check_group("get_world_size", group)
    return _world.size()


def get_backend(group: Group | None = None) -> str:
    """The name of what carries the messages: "MPI"."""
    require_group("get_backend", group)
    return Group.backend
