"""This process's place among those that train together, and the bytes that pass between them.

An MPI launcher starts the processes, and mpi4py is imported only if it started more than one.

A collective hangs unless every rank makes the same one. So each begins with `gathered`, in which the ranks
say what they are about to do, and so does a rank that exits. A difference is then an error on every rank.
"""

import atexit
import contextlib
import functools
import io
import os
import pickle
import stat
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

ALONE = (
    "MINITENSOR_SIZE",
    "MINITENSOR_RANK",
    "MINITENSOR_LOCAL_RANK",
)  # our launcher starts one rank without MPI
_LAUNCHERS = (  # the variables that hold the size, the rank, and the rank on this host
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),  # Open MPI
    ("PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID"),  # MPICH and Intel MPI
    ("PMI_SIZE", "PMI_RANK", "SLURM_LOCALID"),  # srun --mpi=pmi2
    ("SLURM_STEP_NUM_TASKS", "PMIX_RANK", "SLURM_LOCALID"),  # srun --mpi=pmix
    ALONE,
)
_EXITING = "the end of its program"
_MOST_BYTES = 1 << 28  # in one call, from all ranks together: before version 4, MPI counts in a 32-bit int

_channel: Any = None  # the MPI communicator, from `join` to `leave`
_connected_pid: int | None = None  # a forked child inherits the connection, but is no rank


def _launcher() -> tuple[str, ...] | None:
    return next((names for names in _LAUNCHERS if all(name in os.environ for name in names)), None)


def _launched() -> list[int]:
    return [int(os.environ[name]) for name in names] if (names := _launcher()) else [1, 0, 0]


def has_launcher() -> bool:
    """Whether a launcher started this process, even as the only one."""
    return _launcher() is not None


def size() -> int:
    """How many processes there are."""
    return _launched()[0]


def rank() -> int:
    """The number of this process, from 0."""
    return _launched()[1]


def local_rank() -> int:
    """The number of this process among those on its host."""
    return _launched()[2]


def local_size() -> int:
    """How many processes are on this host or, if the launcher does not say, on all of them."""
    return int(os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE") or os.environ.get("MPI_LOCALNRANKS") or size())


def endpoint(of: int) -> str:
    """A rank's label, in the form of an address, from which scripts tell the hosts apart. Nothing listens."""
    host, process = divmod(of, local_size())
    return f"127.0.0.{host + 1}:{6070 + process}"


def torch_variables() -> dict[str, str]:
    """What torchrun puts into the environment of a rank. Nothing connects to the address."""
    return {
        "RANK": str(rank()),
        "LOCAL_RANK": str(local_rank()),
        "WORLD_SIZE": str(size()),
        "LOCAL_WORLD_SIZE": str(local_size()),
        "MASTER_ADDR": os.environ.get("MASTER_ADDR", "localhost"),
        "MASTER_PORT": os.environ.get("MASTER_PORT", "29500"),
    }


def variables() -> dict[str, str]:
    """Those, and what Paddle's launcher puts there."""
    paddles = {
        **dict.fromkeys(["TRAINER_ID", "GLOBAL_RANK"], rank()),
        **dict.fromkeys(["TRAINERS_NUM", "GLOBAL_SIZE"], size()),
        **dict.fromkeys(["RANK_IN_NODE", "LOCAL_RANK"], local_rank()),
        "LOCAL_SIZE": local_size(),
        "NNODES": -(-size() // local_size()),
        "MASTER": endpoint(0),
        "CURRENT_ENDPOINT": endpoint(rank()),
        "TRAINER_ENDPOINTS": ",".join(map(endpoint, range(size()))),
    }
    return torch_variables() | {f"PADDLE_{name}": str(value) for name, value in paddles.items()}


# ---- Beginning and ending


def join() -> None:
    """Connect to the other ranks, if there are any."""
    global _channel
    if size() > 1:
        _channel = _connect()


def leave() -> None:
    """Undo `join`."""
    global _channel
    _channel = None


@contextlib.contextmanager
def rejoined() -> Iterator[None]:
    """`join` for a `with` block, whether or not the program has left."""
    global _channel
    before = _channel
    join()
    try:
        yield
    finally:
        _channel = before


def joined() -> bool:
    """Whether there are other ranks to talk to."""
    return _channel is not None


@functools.cache  # MPI starts once in a process
def _connect() -> Any:
    global _connected_pid
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second, if mpi4py finds no MPI library
        raise ImportError(
            f"this is rank {rank()} of {size()}, and ranks talk through MPI: run `pip install mpi4py mpich`, "
            "or only `pip install mpi4py` to use an MPI that is already installed"
        ) from error
    if MPI.COMM_WORLD.size != size():
        raise RuntimeError(
            f"the launcher started {size()} ranks, but MPI sees {MPI.COMM_WORLD.size}. Use the mpiexec that "
            f"belongs to mpi4py's library, which is {MPI.get_vendor()[0]}."
        )
    channel, report = MPI.COMM_WORLD.Dup(), sys.excepthook  # apart from the program's own messages

    def on_error(*error: Any) -> None:
        if _is_connected():
            _abort(channel, functools.partial(report, *error))
        report(*error)

    _connected_pid, sys.excepthook = os.getpid(), on_error
    return channel


def _is_connected() -> bool:
    return _connected_pid == os.getpid() and not sys.modules["mpi4py.MPI"].Is_finalized()


def _is_awaited() -> bool:
    """Whether MPICH's launcher started this very process, which has not started MPI.

    Other launchers end the job if such a rank exits. This one leaves the rest waiting for it to connect.
    """
    try:
        return (
            "mpi4py.MPI" not in sys.modules
            and stat.S_ISSOCK(os.fstat(int(os.environ["PMI_FD"])).st_mode)
            and os.getsid(0) == os.getpid()
        )
    except (KeyError, OSError):
        return False


@atexit.register
def _on_exit() -> None:
    """Answer every collective with the news that this rank has ended, until the others have too."""
    if size() > 1 and (_is_connected() or _is_awaited()):
        with contextlib.suppress(ImportError):  # without MPI, no rank is waiting
            while any(what != _EXITING for what, _ in _meet(_connect(), _EXITING, None)):
                pass


def _abort(channel: Any, print_traceback: Callable[[], None]) -> None:
    """End the whole job."""
    try:
        with contextlib.redirect_stderr(io.StringIO()) as text:  # one write, or ranks' lines would mix
            print_traceback()
        sys.stderr.write(f"Rank {rank()} of {size()} failed, which ends the job.\n{text.getvalue()}")
        sys.stderr.flush()
        sys.stdout.flush()
        time.sleep(0.2)  # a launcher drops the output that it has not yet passed on
    finally:
        channel.Abort(1)


# ---- Plain values


def _meet(channel: Any, what: str, value: Any) -> list[tuple[str, Any]]:
    """What each rank is at, and its value as a pickle."""
    mine = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    # MPI's own wait spins, which takes a core from the rank that is late, and is deaf to Ctrl-C.
    arrival, start = channel.Ibarrier(), time.monotonic()
    while not arrival.Test():
        time.sleep(min((time.monotonic() - start) / 100, 0.01))
    answers = channel.allgather((what, mine if len(mine) <= _MOST_BYTES // channel.size else len(mine)))
    for source, (theirs, length) in enumerate(answers):
        if isinstance(length, int):  # a long pickle follows by itself
            data = np.frombuffer(mine, np.uint8) if source == channel.rank else np.empty(length, np.uint8)
            _broadcast(channel, data, source)
            answers[source] = theirs, data
    return answers


def gathered(value: T, what: str = "an exchange of values") -> list[T]:
    """Every rank's `value`, in rank order. Raise, on all of them, unless they give the same `what`."""
    if _channel is None:
        return [value]
    answers = _meet(_channel, what, value)
    for other, (theirs, _) in enumerate(answers):
        if theirs != answers[0][0]:
            raise RuntimeError(
                f"the ranks are out of step: rank 0 is at {answers[0][0]}, but rank {other} is at {theirs}. "
                "Every rank must make the same collective calls and backward passes, in the same order."
            )
    return [pickle.loads(each) for _, each in answers]


def anywhere(flag: bool) -> bool:
    """Whether `flag` is true on any rank."""
    return any(gathered(bool(flag), "the scaler's check for overflow"))


# ---- Arrays. They travel as their bytes. The caller has seen to it that shapes and dtypes agree.


def _bytes(array: np.ndarray, rows: int = 1) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(rows, -1).view(np.uint8)


def _broadcast(channel: Any, data: np.ndarray, source: int) -> None:
    for start in range(0, data.size, _MOST_BYTES):
        channel.Bcast(data[start : start + _MOST_BYTES], source)


def _exchange(collective: Callable[..., None], sent: np.ndarray, received: np.ndarray) -> None:
    """Fill `received`, a row of bytes for each rank, as many columns at a time as MPI can count."""
    width = _MOST_BYTES // len(received)
    for start in range(0, received.shape[1], width):
        columns = np.s_[:, start : start + width]
        piece = np.ascontiguousarray(received[columns])  # no copy, if one call does it all
        collective(np.ascontiguousarray(sent[columns]), piece)
        received[columns] = piece


def all_gather(array: np.ndarray) -> np.ndarray:
    """Every rank's array, stacked."""
    if _channel is None:
        return np.array([array])
    stacked = np.empty((_channel.size, *array.shape), array.dtype)
    _exchange(_channel.Allgather, _bytes(array), _bytes(stacked, len(stacked)))
    return stacked


def all_to_all(rows: np.ndarray) -> np.ndarray:
    """Send row `i` to rank `i`. Row `i` of the result is what rank `i` sent here."""
    received = np.empty(rows.shape, rows.dtype)
    _exchange(_channel.Alltoall, _bytes(rows, len(rows)), _bytes(received, len(rows)))
    return received


def broadcast(array: np.ndarray, source: int) -> np.ndarray:
    """The array of rank `source`."""
    received = np.array(array, order="C")
    _broadcast(_channel, _bytes(received)[0], source)
    return received
