"""Runs a script of this folder with a public codebase, which it installs on first use."""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent


def installed(name):
    """The folder of the wheels in `requirements/NAME.txt`. Each codebase has its own: pins clash."""
    pins = HERE / "requirements" / f"{name}.txt"
    folder = Path(sys.prefix, "codebases", f"{name}-{hashlib.sha256(pins.read_bytes()).hexdigest()[:8]}")
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            # Without dependencies: their own lists ask for the real frameworks.
            options = ["--quiet", "--no-deps", "--no-compile", "--target", f"{scratch}/whole", "-r", pins]
            subprocess.run([sys.executable, "-m", "pip", "install", *options], check=True)
            Path(scratch, "whole").rename(folder)
    return folder


def run(name, *command, cwd, status=0):
    """What `minitensor COMMAND` prints, with the codebase `name` on the path and `cwd` as its home."""
    paths = filter(None, [str(installed(name)), os.environ.get("PYTHONPATH")])
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "HOME": str(cwd), "HF_HUB_OFFLINE": "1"}
    env["MINITENSOR_KERNELS"] = "numpy"  # the same bits, and models this small would only wait for numba
    command = [sys.executable, "-m", "minitensor", *command]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if status == 0 else done.stdout + done.stderr
