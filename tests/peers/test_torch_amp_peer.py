"""torch.autocast and torch.amp.GradScaler, against real PyTorch."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")

SCRIPT = Path(__file__).with_name("torch_amp_cases.py")


def run(*arguments):
    return json.loads(subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture(scope="module")
def reports():
    return run("-m", "minitensor", "run", "--device", "gpu", SCRIPT), run(SCRIPT)


@pytest.mark.parametrize("part", ["state", "scaling", "meddling", "fused", "recurrent", "misuse"])
def test_agrees_with_torch(reports, part):
    ours, theirs = reports
    assert ours[part] == theirs[part]
