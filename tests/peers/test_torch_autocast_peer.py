"""The dtype that every op of the torch stand-in gives under autocast, against real torch's."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs real torch")

SCRIPT = Path(__file__).with_name("torch_autocast_ops.py")

# What fake tensors cannot tell. Autocast leaves these calls alone on CUDA, and the CPU's runs compare them.
NEED_VALUES = """
    allclose equal argwhere nonzero unique bincount masked_select __getitem__ __setitem__ __invert__ copy_
    uniform_ new new_tensor unfold grid_sample multi_margin_loss ctc_loss unique_consecutive
"""
CHECK_NO_DTYPES = """
    mm addmm_ det svdvals solve index_add index_add_ index_copy index_copy_ index_put_ logit_ frac frac_
    batch_norm instance_norm addbmm_ cholesky solve_triangular cross
"""
PROMOTE_ONLY_WHEN_FAKE = "normal"
SKIP_AN_INNER_PRODUCT_WHEN_FAKE = "affine_grid"


@pytest.fixture(scope="module", params=["cpu float16", "cpu bfloat16", "cuda float16", "cuda bfloat16"])
def runs(request):
    environment = os.environ | {"MINITENSOR_KERNELS": "numpy", "MINITENSOR_DEVICE": "gpu"}
    started = [
        subprocess.Popen(
            [sys.executable, *runner, SCRIPT, *request.param.split()], stdout=subprocess.PIPE, env=environment
        )
        for runner in (["-m", "minitensor", "run"], [])
    ]
    printed = [each.communicate()[0] for each in started]
    return request.param.startswith("cuda"), *map(json.loads, printed)


def beyond_fake_tensors(call, ours, real):
    name = call.partition("(")[0].partition(".")[2]
    if real.startswith("raises"):
        return name in NEED_VALUES.split()
    if ours.startswith("raises"):
        return name in CHECK_NO_DTYPES.split() and (name != "mm" or "out=" in call)
    return name in (*PROMOTE_ONLY_WHEN_FAKE.split(), *SKIP_AN_INNER_PRODUCT_WHEN_FAKE.split())


def test_the_table_has_every_op(runs):
    _, ours, real = runs
    assert not set(ours["unlisted"]) & set(real["unlisted"]), "add these to torch_autocast_ops.txt"


def test_each_call_gives_torchs_dtype_or_is_refused_by_both(runs):
    fake, ours, real = runs
    shared = ours["outcomes"].keys() & real["outcomes"].keys()
    pairs = {call: (ours["outcomes"][call], real["outcomes"][call]) for call in sorted(shared)}
    assert not {
        call: pair
        for call, pair in pairs.items()
        if pair[0] != pair[1]
        and not all(each.startswith("raises") for each in pair)
        and not (fake and beyond_fake_tensors(call, *pair))
    }
    # A call that is wrongly written fails on both sides, and would prove nothing.
    tried, worked = {}, set()
    for call, (_, theirs) in pairs.items():
        tried[name := call.partition("(")[0]] = theirs
        worked |= set() if theirs.startswith("raises") else {name}
    assert fake or not {name: tried[name] for name in tried.keys() - worked}
