"""`spawn`, for both dialects. It starts nothing, since a launcher has started the ranks already."""

from collections.abc import Callable

from minitensor import _world


def call_on_each_rank(function: Callable[[], object], nprocs: int) -> None:
    """Call it in this process, which must be one of `nprocs` ranks on its host, and wait for the others."""
    if nprocs != _world.local_size():
        raise RuntimeError(
            f"spawn: nprocs is {nprocs!r}, but this host has {_world.local_size()} of the job's ranks, and "
            f"spawn starts none here. Launch with `mpiexec -n {nprocs} minitensor run train.py`. If nprocs "
            "is device_count(), CUDA_VISIBLE_DEVICES or ASCEND_RT_VISIBLE_DEVICES lowers it."
        )
    function()
    with _world.rejoined():  # what follows may read a file that another rank's call wrote
        _world.gathered(None, "the end of spawn()")
