"""Real Paddle loads our checkpoints, and its next step lands where ours does."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import resume_in_paddle
from resume_in_paddle import BATCHES, CASES, snapshot

import minitensor as paddle
from oracle import FOLDER
from oracle.scenarios import Run
from oracle.simulated_npu import why_unavailable

if reason := why_unavailable():
    pytestmark = pytest.mark.skip(reason=reason)


def save_midway(case, folder):
    """Take two steps, save, and take a third. Returns our state at the save and at the end."""
    paddle.seed(0)
    with paddle.utils.unique_name.guard():
        run = Run(paddle, CASES[case])
        run.decorate()
        if case == "bf16_norm_cast_here":
            run.model[4].to(dtype="bfloat16")
        scaler = None
        if run.setup.half == "float16":  # the scale grows on the third step only if its count was restored
            scaler = paddle.amp.GradScaler(init_loss_scaling=8.0, incr_every_n_steps=3)
        for images in BATCHES[:2]:
            run.step(paddle.to_tensor(images), scaler)
        for name, part in {"model": run.model, "optimizer": run.optimizer, "scaler": scaler}.items():
            if part is not None:
                paddle.save(part.state_dict(), str(folder / f"{case}.{name}"))
        saved = snapshot(paddle, run, scaler)
        run.step(paddle.to_tensor(BATCHES[2]), scaler)
    return {"saved": saved, "stepped": snapshot(paddle, run, scaler)}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Our report and Paddle's for each case. One subprocess serves all, as building the plug-in is slow."""
    folder = tmp_path_factory.mktemp("checkpoints")
    ours = {case: save_midway(case, folder) for case in CASES}
    command = [sys.executable, resume_in_paddle.__file__, folder]
    environment = {**os.environ, "PYTHONPATH": str(FOLDER.parent)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {case: (ours[case], json.loads((folder / f"{case}.json").read_text())) for case in CASES}


def weights(state):
    """Each model entry by name, at full precision: the master where there is one."""
    masters = state["optimizer"].get("master_weights", {})
    return {it["name"]: np.array(masters.get(it["name"], it)["values"]) for it in state["model"].values()}


@pytest.mark.parametrize("case", CASES)
def test_paddle_reads_what_we_saved(reports, case):
    ours, theirs = reports[case]
    assert theirs["read"]["model"] == ours["saved"]["model"]
    assert theirs["read"]["optimizer"] == ours["saved"]["optimizer"]
    assert theirs["unmatched"] == [[], []]


@pytest.mark.parametrize("case", CASES)
def test_paddle_steps_on_as_we_do(reports, case):
    ours, theirs = reports[case]
    assert theirs["stepped"]["optimizer"].keys() == ours["stepped"]["optimizer"].keys()
    assert theirs["stepped"]["optimizer"].get("LR_Scheduler") == ours["stepped"]["optimizer"].get(
        "LR_Scheduler"
    )

    before, wanted, got = weights(ours["saved"]), weights(ours["stepped"]), weights(theirs["stepped"])
    # Batch norm cancels this bias, so its gradient is rounding noise, which Adam blows up to full size.
    del before["conv2d_0.b_0"]
    tolerance = 0.1 if CASES[case].half else 0.001
    for name, start in before.items():
        error, step = np.abs(got[name] - wanted[name]).max(), np.abs(wanted[name] - start).max()
        assert error < tolerance * step, name


@pytest.mark.parametrize("case", [case for case, setup in CASES.items() if setup.half == "float16"])
def test_paddle_resumes_our_scaler(reports, case):
    ours, theirs = reports[case]
    assert theirs["stepped"]["scaler"] == ours["stepped"]["scaler"]
    assert theirs["stepped"]["scaler"]["scale"] == [16.0]


@pytest.mark.parametrize(
    ("case", "dtype"), [("bf16_norm_cast_here", "bfloat16"), ("bf16_norm_excluded_there", "float32")]
)
def test_each_bridge_gives_layer_norm_one_dtype_on_both_sides(reports, case, dtype):
    for report in reports[case]:
        assert report["stepped"]["model"]["4.weight"]["dtype"] == dtype
