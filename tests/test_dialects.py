"""The tests in `dialects`, in a process of their own: the stand-ins would hide a real torch from this one."""

import subprocess
import sys
from pathlib import Path

import pytest


def test_the_dialects():
    folder = Path(__file__).with_name("dialects")
    command = [sys.executable, "-m", "minitensor", "run", "-m", "pytest", "-q", "--tb=short", str(folder)]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        pytest.fail(f"{' '.join(command)}\n{result.stdout}", pytrace=False)
