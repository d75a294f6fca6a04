"""`minitensor prescribe`: each trial is this same command again, in a new process, with `--trial`."""

import contextlib
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from minitensor.doctor import Report
from minitensor.doctor.prescribe_script import prescribe_script
from minitensor.doctor.trial import trial


def prescribe(arguments: Sequence[str]) -> int:
    """Print the prescription, and return 0 if the script is healthy with it."""
    runs = itertools.count(1)

    def run(request: dict[str, Any]) -> dict[str, Any]:
        changes = [*request["ops"], *(f"{name}={it}" for name, it in request["arguments"].items())]
        for model, code in request["recipes"].items():
            changes += [f"layers {names} of {model}" for names in re.findall(r"if name in (.*):", code)]
        print(f"Run {next(runs)}: {', '.join(changes) or 'as it is'}", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "request").write_text(json.dumps(request))
            done = subprocess.run(
                [sys.executable, "-m", "minitensor", "prescribe", f"--trial={folder}", *arguments],
                env={"PYTHONHASHSEED": "0", **os.environ},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                errors="replace",
                text=True,
            )
            failure = done.returncode and f"{done.stderr[-4000:]}Its exit status was {done.returncode}."
            if not (outcome := Path(folder, "outcome")).exists():
                sys.exit(failure or "minitensor: the script ended its process before the doctor could report")
            return json.loads(outcome.read_text()) | {"failure": failure}

    text, healthy = prescribe_script(run)
    print(text)
    return int(not healthy)


def run_trial(
    folder: str, watching: contextlib.AbstractContextManager[Report], program: Callable[[], None]
) -> int:
    outcome = None
    try:
        with watching as report, trial(report, **json.loads(Path(folder, "request").read_text())) as outcome:
            program()
    finally:
        if outcome is not None:
            Path(folder, "outcome").write_text(json.dumps(outcome()))
    return 0
