"""A release's torch checkpoints open, and go on as they did in the process that saved them, bit for bit."""

import json

import pytest

from released import RELEASES
from sample_torch_runs import Run, fresh_start


@pytest.mark.parametrize(
    ("folder", "name", "expected"),
    [
        pytest.param(folder, name, expected, id=f"{folder.name}/{name}")
        for folder in RELEASES
        for name, expected in json.loads((folder / "torch.json").read_text()).items()
    ],
)
def test_training_resumes(folder, name, expected):
    with fresh_start(name, seed=1):
        run = Run(name)
        run.load(folder / f"{name}.pt")
        assert run.train() == expected
