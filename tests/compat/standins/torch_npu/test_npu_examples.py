"""The examples for torch_npu and APEX do what they say, on both generations of chip."""

import re
import runpy
import sys

import pytest
from apex import amp

from minitensor.device import simulate


@pytest.fixture(params=["ascend910a", "ascend910b"])
def run(request, capsys, monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_module(name, run_name="__main__")
        return capsys.readouterr().out

    with simulate(request.param):
        yield run
    amp._amp_state._reset()


def percentages(text):
    return [float(each) for each in re.findall(r"([\d.]+)%", text)]


def test_install_check(run):
    printed = run("npu_install_check")
    assert "[ 6.,  8., 10.]], device='npu:0')" in printed and "overflow found: True" in printed
    assert ("65504.0" if "Ascend910A" in printed else "inf") in printed


def test_two_models_learn_digits(run):
    accuracies = percentages(run("npu_two_models", "--epochs", "3"))
    assert len(accuracies) == 2 and min(accuracies) > 90


def test_the_marks_make_runs_agree(run):
    assert [line.strip() for line in run("npu_deterministic").splitlines() if line.startswith(" ")] == [
        "same outputs: False, same gradients: False",
        "switch on: never",
        "same outputs: True, same gradients: True",
        "switch on: inside, forward; inside, backward",
    ]


def test_every_apex_level_learns_digits(run):
    printed = run("apex_levels", "--epochs", "2")
    assert len(percentages(printed)) == 4 and min(percentages(printed)) > 88
    scales = [float(each) for each in re.findall(r"loss scale (\S+)", printed)]
    assert scales[0] == scales[3] == 1 and all(1 < scale < 2**20 for scale in scales[1:3])
