"""A training run gives the same bits wherever it runs, and across a save and a resume."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__

import minitensor as paddle
import training
from training import Run


def digest():
    return Run().train().digest()


def digest_in_a_process(arguments=(training.__file__,), **environment):
    return subprocess.check_output(
        [sys.executable, *arguments], env=os.environ | environment, text=True
    ).strip()


@pytest.mark.parametrize("threads", ["1", "2", "3"])
def test_on_any_number_of_threads(threads):
    assert digest_in_a_process(NUMBA_NUM_THREADS=threads) == digest()


def test_with_the_vector_units_off_and_nowhere_to_cache(tmp_path):
    """Two at once, since each has to compile every kernel."""
    package = Path(paddle.__file__).parent
    shutil.copytree(package, tmp_path / "minitensor", ignore=shutil.ignore_patterns("__pycache__"))
    blocked = tmp_path / "minitensor" / "kernels" / "__pycache__"
    blocked.touch()  # a file where the folder would go stops even root
    environment = {"PYTHONPATH": str(tmp_path), "HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    environment |= {"NUMBA_CACHE_DIR": "", "NUMBA_CPU_NAME": "generic"}
    assert digest_in_a_process(**environment, NPY_DISABLE_CPU_FEATURES=" ".join(__cpu_dispatch__)) == digest()
    assert not list(tmp_path.rglob("*.nbi"))


def test_on_the_numpy_rules_alone():
    code = "import runpy, sys; sys.modules['numba'] = None; "
    code += f"runpy.run_path({training.__file__!r}, run_name='__main__')"
    assert digest_in_a_process(("-c", code), MINITENSOR_KERNELS="numpy") == digest()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_in_a_forked_child():
    expected = digest()  # which starts the parent's threads
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(digest).get(timeout=120) == expected


def test_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert {job.result() for job in [pool.submit(digest) for _ in range(4)]} == {digest()}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("order", [1, -1], ids=["model first", "optimizer first"])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, dtype, order):
    def build(seed):
        with paddle.utils.unique_name.guard():
            return Run(dtype, scale=2.0**18, seed=seed)

    unbroken, first, second = build(0).train(range(10)), build(0).train(range(5)), build(1)
    parts = ["model", "optimizer", "scaler"]
    paddle.save({part: getattr(first, part).state_dict() for part in parts}, tmp_path / "run")
    checkpoint = paddle.load(tmp_path / "run")
    for part in parts[::order]:
        getattr(second, part).load_state_dict(checkpoint[part])
    assert second.train(range(5, 10)).digest() == unbroken.digest() != first.digest()
    assert second.scaler.state_dict() == unbroken.scaler.state_dict()


@pytest.mark.parametrize("profile", ["ascend910a", "ascend910b"])
def test_on_an_npu_only_under_the_switch(profile):
    with paddle.device.simulate(profile, order_seed=0):
        assert digest() != digest()
        with paddle.device.deterministic():
            assert digest() == digest()


def test_the_scale_settles_on_a_saturating_chip_with_no_inf_in_sight():
    with paddle.device.simulate("ascend910a"):
        run, skipped = Run(scale=2.0**24), []
        run.scaler.set_incr_every_n_steps(100)
        for step in range(14):
            run.backward(step)
            assert all(np.isfinite(p.grad.numpy()).all() for p in run.model.parameters() if p.trainable)
            run.finish_step()
            skipped.append(bool(run.scaler._found_inf))
    assert all(skipped[:5]) and not any(skipped[-3:])
