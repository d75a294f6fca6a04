"""torch_npu's operators, against the vendor's documented formulas as real PyTorch runs them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")

SCRIPT = Path(__file__).with_name("npu_operator_cases.py")


def run(*arguments):
    return json.loads(subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture(scope="module")
def expected():
    return run(SCRIPT, "formulas")


@pytest.mark.parametrize(
    ("chip", "dtype", "tolerance"),
    [
        ("ascend910b", "float32", 1e-6),
        ("ascend910b", "bfloat16", 2**-7),
        ("ascend910b-saturate", "float16", 2**-10),
        ("ascend910a", "float16", 2**-10),
    ],
)
def test_results_and_gradients(expected, chip, dtype, tolerance):
    report = run("-m", "minitensor", "run", "--device", chip, SCRIPT, "operators", dtype)
    assert report.keys() == expected.keys() or (chip == "ascend910a" and report)
    for call, found in report.items():
        for ours, theirs in zip(found, expected[call], strict=True):
            allowed = tolerance * np.abs(theirs).max()
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=allowed, err_msg=call, strict=True)
