"""Real Paddle's half of test_checkpoints.py, run as a script: resume each case in a folder and report."""

import json
import sys
from pathlib import Path

import numpy as np

from oracle.scenarios import SETUPS, Run, describe
from oracle.simulated_npu import import_paddle

CASES = {
    **{stem: setup for stem, setup in SETUPS.items() if setup.half != "bfloat16"},
    # Paddle's decorate casts LayerNorm to bfloat16 and ours does not, so one side has to give way.
    "bf16_norm_cast_here": SETUPS["bf16_o2"],
    "bf16_norm_excluded_there": SETUPS["bf16_o2"],
}
BATCHES = np.random.default_rng(0).standard_normal((3, 3, 1, 3, 3)).astype("float32")


def snapshot(paddle, run, scaler):
    state = {"model": run.model.state_dict(), "optimizer": run.optimizer.state_dict()}
    return describe(paddle, {**state, "scaler": scaler.state_dict() if scaler else None})


def resume(paddle, case, folder):
    files = {part: paddle.load(str(folder / f"{case}.{part}")) for part in ("model", "optimizer")}
    report = {"read": describe(paddle, files)}
    with paddle.utils.unique_name.guard():
        run = Run(paddle, CASES[case])
        excluded = paddle.nn.LayerNorm if case == "bf16_norm_excluded_there" else None
        if run.setup.save_dtype:  # Paddle refuses to load float32 into half parameters
            report["unmatched"] = run.model.set_state_dict(files["model"])
            run.decorate()
        else:
            run.decorate(excluded_layers=excluded)
            report["unmatched"] = run.model.set_state_dict(files["model"])
        run.optimizer.set_state_dict(files["optimizer"])
        scaler = None
        if run.setup.half == "float16":
            scaler = paddle.amp.GradScaler()
            scaler.load_state_dict(paddle.load(str(folder / f"{case}.scaler"), return_numpy=True))
        run.step(paddle.to_tensor(BATCHES[2]), scaler)
    return {**report, "stepped": snapshot(paddle, run, scaler)}


if __name__ == "__main__":
    real_paddle, directory = import_paddle(), Path(sys.argv[1])
    for name in CASES:
        (directory / f"{name}.json").write_text(json.dumps(resume(real_paddle, name, directory)))
