"""Starting a program's ranks on this host, through `mpiexec`. Paddle's launcher and torchrun translate to it.

Nothing here opens a socket. `mpiexec` starts `become_rank`, which takes on one rank's environment and log,
and then turns into the program.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from minitensor import _world

_DOCTOR = "MINITENSOR_DOCTOR"  # names the file through which a doctor and a launcher below it talk
_MPI_SETTINGS = {  # each MPI ignores the other's
    "UCX_TLS": "self,sm",  # one host needs only shared memory
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}


class Rank(NamedTuple):
    """What one process is to run."""

    program: list[str]  # what would follow `python`, or a whole command
    variables: dict[str, str]
    log: str | None = None  # the file that its output is added to
    shown: bool = True  # whether its log is copied to the launcher's output


@contextlib.contextmanager
def diagnosing_ranks(options: Sequence[str]) -> Iterator[Callable[[], int | None]]:
    """Have any launcher in this block, or in a child process, run `minitensor doctor` on each rank.

    It gives a function that returns the launches' worst exit status, or None if there was no launch.
    """
    with tempfile.TemporaryDirectory() as folder:
        notes = Path(folder, "launches")
        notes.write_text(json.dumps(options) + "\n")
        os.environ[_DOCTOR] = str(notes)
        try:
            yield lambda: max(map(int, notes.read_text().splitlines()[1:]), default=None)
        finally:
            os.environ.pop(_DOCTOR, None)


def launch(ranks: Sequence[Rank], refuse: Callable[[str], NoReturn], python: bool = True) -> int:
    """Run the ranks to their end, and return the job's exit status. `refuse` reports why it cannot begin."""
    if _world.size() > 1:
        refuse("this is already a rank of an MPI job; use either mpiexec or this launcher")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = str(max(cores // len(ranks), 1))
    variables = {"NUMBA_NUM_THREADS": threads, **_MPI_SETTINGS, **os.environ, "PYTHONUNBUFFERED": "1"}
    doctor = variables.pop(_DOCTOR, None)
    if doctor and not python:
        refuse(f"minitensor doctor cannot watch {ranks[0].program[0]}, which is not a Python script")
    if python:
        command = ["doctor", *json.loads(Path(doctor).read_text().splitlines()[0])] if doctor else ["run"]
        runner = [sys.executable, "-m", "minitensor", *command]
        ranks = [each._replace(program=runner + each.program) for each in ranks]
    elif not shutil.which(ranks[0].program[0]):
        refuse(f"{ranks[0].program[0]} is neither a Python script nor an executable")
    if doctor:  # each has a report of its own
        ranks = [each._replace(shown=True) for each in ranks]

    start = [sys.executable, "-c", f"import {__name__} as it; it.become_rank()"]
    if len(ranks) == 1:
        variables |= dict(zip(_world.ALONE, "100", strict=True))
    elif mpiexec := shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec"):
        start = [mpiexec, "-host", f"localhost:{len(ranks)}", "-n", str(len(ranks)), *start]
    else:
        refuse(f"{len(ranks)} ranks need MPI, and there is no mpiexec; run `pip install mpi4py mpich`")
    with tempfile.NamedTemporaryFile("w") as plan:
        json.dump(ranks, plan)
        plan.flush()
        try:
            logs = {number: _Log(each.log, each.shown) for number, each in enumerate(ranks) if each.log}
        except OSError as error:
            refuse(f"cannot write the log {error.filename}: {error.strerror}")
        status = _follow([*start, plan.name], variables, list(logs.values()))
    for number, log in logs.items():
        if status and not log.shown and (lines := log.read().splitlines()):
            print(f"\nThe job failed. Rank {number} ended its log, {log.path}, with:", file=sys.stderr)
            print(*lines[-40:], sep="\n", file=sys.stderr)
    if doctor:
        with open(doctor, "a") as notes:
            print(status, file=notes)
    return status


class _Log:
    """What a rank adds to its file during this launch."""

    def __init__(self, path: str, shown: bool) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with open(path, "ab") as file:
            self.path, self.shown, self._position = path, shown, file.tell()

    def read(self, whole_lines: bool = False) -> str:
        """What is new. A program may have cleared its output folder, log and all."""
        data = b""
        with contextlib.suppress(FileNotFoundError), open(self.path, "rb") as file:
            file.seek(self._position)
            data = file.read()
        if whole_lines:
            data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]
        self._position += len(data)
        return data.decode(errors="replace")


def _follow(command: list[str], variables: dict[str, str], logs: list[_Log]) -> int:
    sys.stdout.flush()
    with subprocess.Popen(command, env=variables) as job:
        before = signal.signal(signal.SIGTERM, lambda *_: job.terminate())  # mpiexec passes it on
        try:
            running = True
            while running:
                time.sleep(0.05)
                running = job.poll() is None
                print(*(log.read(running) for log in logs if log.shown), sep="", end="", flush=True)
        finally:
            job.terminate()
            signal.signal(signal.SIGTERM, before)
    return job.returncode if job.returncode >= 0 else 128 - job.returncode


def become_rank() -> NoReturn:
    """Replace this process by its rank's program, which so keeps the connection to `mpiexec`."""
    rank = Rank(*json.loads(Path(sys.argv[1]).read_text())[_world.rank()])
    if rank.log:
        with open(rank.log, "ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
    os.execvpe(rank.program[0], rank.program, os.environ | _world.variables() | rank.variables)
