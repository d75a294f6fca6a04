"""Starting real ranks with `mpiexec` on this host. Each launch has a time limit."""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
SECONDS = 300  # the first launch may have every kernel to compile

needs_mpi = pytest.mark.skipif(
    not (importlib.util.find_spec("mpi4py") and MPIEXEC), reason="needs `pip install mpi4py mpich`"
)


def launch(*arguments, ranks=2, seconds=SECONDS):
    command = [MPIEXEC, "-n", str(ranks), sys.executable, *map(str, arguments)]
    env = os.environ | {"NUMBA_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=env, text=True, **pipes) as job:
        try:
            output, _ = job.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            job.terminate()  # which, unlike a kill, the launcher passes on to the ranks
            pytest.fail(f"the job hung:\n{job.communicate()[0]}")
    return job.returncode, output
