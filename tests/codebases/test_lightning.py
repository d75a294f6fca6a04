"""Lightning's released wheel, unchanged."""

import json

import codebase
import pytest

DTYPES = {"16-mixed": "float16", "bf16-mixed": "bfloat16"}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    command = "run", "--device", "gpu", codebase.HERE / "lightning_run.py", *DTYPES
    printed = codebase.run("lightning", *command, cwd=tmp_path_factory.mktemp("lightning"))
    return json.loads(printed.splitlines()[-1])


@pytest.mark.parametrize("precision", DTYPES)
def test_its_trainer_learns_in_half_precision(results, precision):
    whole, _ = results[precision]
    assert whole["computed in"] == f"cuda:0 torch.{DTYPES[precision]}"
    assert whole["loss"] < 0.1  # guessing gives 0.69


@pytest.mark.parametrize("precision", DTYPES)
def test_a_resumed_run_has_the_bits_of_the_whole_one(results, precision):
    whole, resumed = results[precision]
    assert resumed == whole


def test_its_summary_counts_both_layers(results):
    assert results["flops"] == 2 * 8 * (4 * 16 + 16 * 2)
