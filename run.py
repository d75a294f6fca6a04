"""Run the tests or an example, first installing what they need into .venv.

usage: python run.py test [pytest arguments]
       python run.py digits [--data DIR] [--epochs N] [--seed N] [--device PROFILE] [--init-loss-scaling S]
       python run.py crnn [--level L] [--dtype D] [--steps N] [--seed N] [--device PROFILE]
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
SOURCES = ["minitensor", "amp", "devices", "optim"]
EXTRAS = {"test": "test", "digits": "examples", "crnn": "examples"}
IN_PARALLEL = ["-n=auto", "--maxprocesses=4", "--dist=loadfile"]  # more would each compile the same kernels

# Git on Windows checks symbolic links out as text files, and an sdist has none. The package cannot be
# imported from such a tree, so a copy is installed instead.
HAS_LINKS = (ROOT / "minitensor" / "amp").is_dir()


def succeeds(*command: str | Path) -> bool:
    try:
        return subprocess.run(command, capture_output=True).returncode == 0
    except OSError:
        return False


def fingerprint() -> str:
    """A digest of everything that would make the last install stale."""
    files = [ROOT / "pyproject.toml"]
    if not HAS_LINKS:
        files.append(ROOT / "pytest_minitensor.py")
        files += sorted(path for folder in SOURCES for path in (ROOT / folder).rglob("*.py"))
    digest = hashlib.sha256(os.fsencode(ROOT))
    for path in files:
        digest.update(os.fsencode(path) + path.read_bytes())
    return digest.hexdigest()


def create_environment() -> None:
    print(f"Creating {VENV}", flush=True)
    try:
        venv.create(VENV, clear=True, symlinks=os.name != "nt", with_pip=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Could not create {VENV}: {error}\nOn Debian and Ubuntu, install python3-venv first.")


def install(extra: str) -> None:
    stamp, busy = VENV / f"installed-{extra}", VENV / "installing"
    wanted = fingerprint()
    # A killed pip can leave half a package that it later takes for a whole one, so start again.
    if busy.exists() or not succeeds(PYTHON, "-c", "import pip"):
        create_environment()
    elif stamp.exists() and stamp.read_text() == wanted:
        return

    print(f"Installing minitensor and its '{extra}' extra into {VENV}", flush=True)
    busy.touch()
    target = ["--editable", f".[{extra}]"] if HAS_LINKS else [f".[{extra}]"]
    pip = [PYTHON, "-m", "pip", "install", "--disable-pip-version-check", "--quiet"]
    if subprocess.run([*pip, *target], cwd=ROOT).returncode != 0:
        sys.exit("The install failed; pip's message is above. Run the same command to try again.")
    stamp.write_text(wanted)
    busy.unlink()


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    if not arguments or arguments[0] not in EXTRAS:
        print(__doc__, file=sys.stderr)
        return 2
    if sys.version_info < (3, 11):  # noqa: UP036 - this script runs before pip can check
        sys.exit(f"minitensor needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")

    command, *rest = arguments
    install(EXTRAS[command])
    if command != "test":  # stays in the caller's folder, so that a relative --data works
        return subprocess.run([PYTHON, ROOT / "examples" / f"{command}.py", *rest]).returncode
    # Keep a tree without links off sys.path, where it would hide the installed copy.
    environment = os.environ if HAS_LINKS else {**os.environ, "PYTHONSAFEPATH": "1"}
    pytest = [PYTHON, "-m", "pytest", *(rest or IN_PARALLEL)]
    return subprocess.run(pytest, cwd=ROOT, env=environment).returncode


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
