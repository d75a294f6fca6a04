"""PaddleNLP's released wheel, unchanged."""

import json
from pathlib import Path

import codebase
import numpy as np
import pytest

RUNS = ["ernie:float16:O1", "ernie:bfloat16:O2", "llama:bfloat16:O1", "llama:float16:O2"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """From one process, since importing PaddleNLP takes longer than the training."""
    command = "run", "--device", "gpu", codebase.HERE / "paddlenlp_run.py", *RUNS
    printed = codebase.run("paddlenlp", *command, cwd=tmp_path_factory.mktemp("paddlenlp"))
    return json.loads(printed.splitlines()[-1])


@pytest.mark.parametrize("run", RUNS)
def test_its_trainer_learns_in_half_precision(results, run):
    whole, _ = results[run]
    assert whole["dtypes"] == [f"paddle.{run.split(':')[1]}"]
    assert whole["eval_loss"] < whole["losses"][0] / 20


@pytest.mark.parametrize("run", RUNS)
def test_a_resumed_run_goes_on_as_the_whole_one(results, run):
    whole, resumed = results[run]
    # Only the order within a batch differs.
    np.testing.assert_allclose(resumed["losses"], whole["losses"], rtol=0.02)


@pytest.mark.parametrize("run", RUNS[2:])
def test_llama_goes_on_counting(results, run):
    assert results[run][0]["generated"] == [[5, 6, 7, 8]]


def test_the_doctor_points_at_its_own_lines(tmp_path):
    options = "--device", "gpu", "--steps", "4", "--json", "report.json"
    codebase.run("paddlenlp", "doctor", *options, codebase.HERE / "paddlenlp_run.py", RUNS[3], cwd=tmp_path)
    (found,) = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert found["kind"] == "scale_search"
    assert Path(found["file"]) == codebase.installed("paddlenlp") / "paddlenlp/transformers/llama/modeling.py"
