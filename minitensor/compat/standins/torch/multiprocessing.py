"""Python's `multiprocessing`, and a `spawn` that leaves it to `mpiexec` to start the processes."""

import multiprocessing
from collections.abc import Callable, Sequence
from typing import Any

from minitensor import _world
from minitensor._common.distributed.spawning import call_on_each_rank
from minitensor._errors import one_of

from ._missing import lacks

globals().update({name: getattr(multiprocessing, name) for name in multiprocessing.__all__})


def spawn(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> None:
    """Call `fn(local_rank, *args)` in this process, which must be one of `nprocs` ranks on its host.

    It returns once every rank's call has. `daemon` and `start_method` have no effect.
    """
    if not join:
        raise lacks("torch.multiprocessing.spawn(join=False)")
    call_on_each_rank(lambda: fn(_world.local_rank(), *args), nprocs)


start_processes = spawn


def set_sharing_strategy(new_strategy: str) -> None:
    """No effect: a tensor that is sent to another process is always copied."""
    one_of("set_sharing_strategy", "new_strategy", new_strategy, ("file_descriptor", "file_system"))
