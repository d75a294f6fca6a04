"""torch.optim and the fused optimizers, against real PyTorch."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")

SCRIPT = Path(__file__).with_name("optim_trajectories.py")


def run(*arguments):
    return json.loads(subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture(scope="module")
def theirs():
    return run(SCRIPT)


@pytest.fixture(scope="module")
def ours():
    return run("-m", "minitensor", "run", SCRIPT, "--fused")


def assert_same_values(ours, theirs, name):
    np.testing.assert_allclose(ours["values"], theirs["values"], rtol=2e-5, atol=1e-6, err_msg=name)


def test_trajectories_and_rates(ours, theirs):
    for name, expected in theirs.items():
        assert_same_values(ours[name], expected, name)


def test_state_dicts_reprs_and_signatures(ours, theirs):
    for name, expected in theirs.items():
        assert ours[name]["layout"] == expected["layout"], name


def test_fused_optimizers_match_their_unfused_counterparts(ours, theirs):
    fused = {name.removeprefix("fused "): found for name, found in ours.items() if name.startswith("fused ")}
    assert {name.split()[0] for name in fused} == {"SGD", "Adam", "AdamW", "RMSprop", "Adadelta"}
    for name, found in fused.items():
        assert_same_values(found, theirs[name], name)
        assert found["layout"][0] == theirs[name]["layout"][0]
