"""Paddle's process groups. One that can communicate holds every rank."""

import itertools
import os
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

from minitensor import _world
from minitensor._common.distributed.spawning import call_on_each_rank
from minitensor._errors import UpstreamWarning, warn
from minitensor.device import resolve

__all__ = [
    "ParallelEnv", "ParallelMode", "destroy_process_group", "get_backend", "get_group", "get_rank",
    "get_world_size", "init_parallel_env", "is_available", "is_initialized", "new_group", "spawn",
]  # fmt: skip

_ids = itertools.count(1)


class ParallelMode:
    """Paddle's kinds of parallelism, of which minitensor has the first."""

    DATA_PARALLEL, TENSOR_PARALLEL, PIPELINE_PARALLEL, SHARDING_PARALLEL, SEGMENT_PARALLEL = range(5)


class Group:
    """All the ranks, or a single one. As in Paddle, a group of one has no members, and its `rank` is -1."""

    backend = "MPI"

    def __init__(self, ranks: Iterable[int] | None = None) -> None:
        self.ranks = sorted(range(_world.size()) if ranks is None else ranks)
        self.nranks, self.id = len(self.ranks), 0 if ranks is None else next(_ids)
        self.rank, self.world_size = (_world.rank(), self.nranks) if self.is_member() else (-1, -1)

    def is_member(self) -> bool:
        """Whether collectives on this group involve this rank."""
        return self.nranks > 1

    def get_group_rank(self, rank: int) -> int:
        """A rank's number within the group."""
        return self.ranks.index(rank) if self.is_member() else -1

    get_global_rank = get_group_rank

    def __repr__(self) -> str:
        return f"rank: {self.rank}, nranks: {self.nranks}, ranks: {', '.join(map(str, self.ranks))}"


class ParallelEnv:
    """What the launcher says of this process.

    Attributes:
        rank: Its number in the job. As in Paddle, so is `local_rank`.
        world_size: The number of processes, as is `nranks`.
        device_id: The device that Paddle's launcher gave it, or else its number on this host, as is `dev_id`.
        device_type: The kind of the current device if that is a plug-in, such as "npu", and otherwise "".
        trainer_endpoints: A label for each rank, such as "127.0.0.1:6070". Its own is `current_endpoint`.
    """

    nrings, pg_timeout = 1, 1800000

    def __init__(self) -> None:
        kind = resolve(None).profile.kind
        self.rank = self.local_rank = _world.rank()
        self.world_size = self.nranks = _world.size()
        selected = os.environ.get(f"FLAGS_selected_{kind}s", "").partition(",")[0]
        self.device_id = self.dev_id = int(selected or _world.local_rank())
        self.device_type = "" if kind in ("cpu", "gpu") else kind
        launched = _world.has_launcher()
        self.trainer_endpoints = [_world.endpoint(rank) if launched else "" for rank in range(self.nranks)]
        self.current_endpoint = self.trainer_endpoints[self.rank]


def check_group(where: str, group: Any) -> None:
    if group is not None and not isinstance(group, Group):
        raise TypeError(f"{where}: group must be None or a Group, got {group!r}")


def require_group(where: str, group: Any) -> None:
    """Raise if there are other ranks and no connection to them. Warn if there are none."""
    check_group(where, group)
    if group is not None and group.nranks < _world.size():
        raise ValueError(f"{where}: the group of rank {group.ranks[0]} alone cannot communicate; pass None")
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


def is_member(where: str, group: Any) -> bool:
    """`require_group`, for a collective that Paddle passes over on a group of one."""
    if isinstance(group, Group) and not group.is_member():
        warn(f"{where} does nothing on a group of one rank")
        return False
    require_group(where, group)
    return True


def init_parallel_env(nccl_config: Any = None) -> Group | None:
    """Connect to the other ranks of a launch. A single process only gets a warning.

    `nccl_config` has no effect.
    """
    if _world.size() == 1:
        warn(
            "Currently not a parallel execution environment, so init_parallel_env does nothing. "
            "Start ranks with paddle.distributed.launch, or with `mpiexec -n 2 python ...`."
        )
        return None
    _world.join()
    return Group()


def spawn(
    func: Callable[..., object],
    args: Iterable[Any] = (),
    nprocs: int = -1,
    join: bool = True,
    daemon: bool = False,
    **options: Any,
) -> None:
    """Call `func(*args)` in this process, which must be one of `nprocs` ranks on its host. It starts none.

    -1 accepts however many a launcher started, or just this one. It returns None, once every rank's call has
    ended. `daemon` and the options `start_method` and `backend` have no effect.
    """
    if not join:
        raise NotImplementedError("spawn: join must be True, since func runs in this process")
    if unknown := sorted(options.keys() - {"start_method", "backend"}):
        raise ValueError(
            f"spawn: the option {unknown[0]} is not supported; "
            "choose devices with `python -m paddle.distributed.launch --devices 0,1`"
        )
    call_on_each_rank(lambda: func(*args), _world.local_size() if nprocs == -1 else nprocs)


def new_group(
    ranks: Iterable[int] | None = None,
    backend: str | None = None,
    timeout: Any = timedelta(minutes=30),
    nccl_comm_init_option: int = 0,
    nccl_config: Any = None,
) -> Group:
    """A group of all the ranks, or of one. The other arguments have no effect."""
    everyone = list(range(_world.size()))
    group = Group(everyone if ranks is None else ranks)
    if not set(group.ranks) <= set(everyone):
        raise ValueError(f"new_group: ranks must be from 0 to {everyone[-1]}, got {group.ranks}")
    if group.nranks != 1 and group.ranks != everyone:
        raise NotImplementedError(f"new_group: a group holds one rank or all of them, got {group.ranks}")
    if ranks is None or group.is_member():
        require_group("new_group", None)
    return group


def get_group(id: int = 0) -> Group | None:
    """The group of all ranks, whose id is 0, once they are connected. Otherwise None, with a warning."""
    if id == 0 and _world.joined():
        return Group()
    warn(f"Group {id} is not initialized.")
    return None


def destroy_process_group(group: Group | None = None) -> None:
    """Undo `init_parallel_env`, which may then be called again. A program need not call it to end."""
    if group is None or getattr(group, "id", 0) == 0:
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
    return _world.rank() if group is None else group.rank


def get_world_size(group: Group | None = None) -> int:
    """How many processes the launcher started, or 1 without one."""
    check_group("get_world_size", group)
    return _world.size() if group is None else group.world_size


def get_backend(group: Group | None = None) -> str:
    """The name of what carries the messages: "MPI"."""
    require_group("get_backend", group)
    return Group.backend
