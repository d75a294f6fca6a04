"""torch.nn and whole training scripts, under real PyTorch and under the runner."""

import functools
import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")

SCRIPTS = Path(__file__).with_name("torch_scripts")


def lines(name):
    return [line for line in (SCRIPTS / name).read_text().splitlines() if not line.startswith("#")]


@functools.cache
def ours_and_theirs(script, *arguments):
    commands = [
        [sys.executable, *runner, SCRIPTS / script, *arguments]
        for runner in (["-m", "minitensor", "run"], [])
    ]
    return [json.loads(subprocess.run(each, stdout=subprocess.PIPE, check=True).stdout) for each in commands]


@pytest.mark.parametrize("name", ["cnn", "gpt", "gan", "accumulation"])
def test_loss_curves_agree(name):
    ours, theirs = (curves[name] for curves in ours_and_theirs("training.py"))
    assert np.ptp(theirs) > 0.5
    np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize("name", ["dense", "conv", "products", "attention"])
def test_flop_counts_agree(name):
    ours, theirs = (counts[name] for counts in ours_and_theirs("flops.py"))
    assert theirs["total"] > 0
    assert ours == theirs


@pytest.mark.parametrize("line", lines("layers.txt"))
def test_layers_agree(line):
    assert_agree(*(found[line] for found in ours_and_theirs("layers.py")))


@pytest.mark.skipif(not importlib.util.find_spec("torchvision"), reason="needs real torchvision")
@pytest.mark.parametrize("line", lines("vision.txt"))
def test_torchvision_agrees(line):
    assert_agree(*(found[line] for found in ours_and_theirs("layers.py", "torchvision")))


def assert_agree(ours, theirs):
    assert theirs.get("error") not in ("NameError", "SyntaxError")
    assert ours.get("error") == theirs.get("error"), (ours.get("message"), theirs.get("message"))
    for fact in "repr", "keys", "constants":
        assert ours.get(fact) == theirs.get(fact)
    for key, spread in theirs.get("spreads", {}).items():
        np.testing.assert_allclose(ours["spreads"][key], spread, rtol=0.1, err_msg=key)
    for what, tensors in theirs.get("numbers", {}).items():
        for mine, expected in zip(ours["numbers"][what], tensors, strict=True):
            assert (mine and mine[:2]) == (expected and expected[:2]), what
            if expected:
                scale = max(np.nan_to_num(np.abs(expected[2])).max(), 1)
                np.testing.assert_allclose(mine[2], expected[2], rtol=1e-4, atol=2e-5 * scale, err_msg=what)


def test_views_and_writes_agree():
    ours, theirs = ours_and_theirs("aliasing.py")
    assert [i for i, expected in enumerate(theirs) if ours[i] != expected] == []
