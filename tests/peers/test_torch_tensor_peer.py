"""The torch stand-in against real torch: values, dtypes, gradients, reprs, kinds of error, and files."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs real torch")

HERE = Path(__file__).parent
REAL, OURS = [sys.executable], [sys.executable, "-m", "minitensor", "run"]
TABLE = (HERE / "torch_expressions.txt").read_text().splitlines()
CASES = [line for line in TABLE if line and not line.startswith("#")]
TOLERANCES = {"torch.float16": 2e-3, "torch.bfloat16": 2e-2}


def printed(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def results():
    return [printed(*python, HERE / "torch_expressions.py") for python in (OURS, REAL)]


def assert_same(ours, real, where, tolerance=2e-5):
    if isinstance(real, dict) and isinstance(ours, dict):
        assert ours.keys() == real.keys(), f"{where}: {ours} != {real}"
        tolerance = max(tolerance, TOLERANCES.get(real.get("dtype"), 0))
        for key in real.keys() - {"message"}:
            assert_same(ours[key], real[key], f"{where}.{key}", tolerance)
    elif isinstance(real, list) and isinstance(ours, list) and len(real) == len(ours):
        for i, pair in enumerate(zip(ours, real, strict=True)):
            assert_same(*pair, f"{where}[{i}]", tolerance)
    elif isinstance(real, float) and isinstance(ours, float):
        assert np.isclose(ours, real, tolerance, tolerance / 10, equal_nan=True), f"{where}: {ours} != {real}"
    else:
        assert (type(ours), ours) == (type(real), real), f"{where}: {ours!r:.300} != {real!r:.300}"


@pytest.mark.parametrize("case", CASES)
def test_an_expression_gives_what_it_gives_in_torch(case, results):
    ours, real = (each[case] for each in results)
    assert_same(ours, real, "result")
    if isinstance(real, dict) and "raises" in real:
        assert real["raises"] not in ("NameError", "SyntaxError", "AttributeError")
        assert "paddle" not in ours["message"].lower()


@pytest.mark.parametrize(("writer", "reader"), [(OURS, REAL), (REAL, OURS)], ids=["ours", "real"])
def test_each_reads_the_checkpoint_that_the_other_writes(writer, reader, tmp_path):
    script, path = HERE / "torch_checkpoint.py", tmp_path / "checkpoint.pt"
    written = printed(*writer, script, "write", path)
    assert printed(*reader, script, "read", path) == written
    assert written[-1], "tied weights share their memory"
