"""`assert_resumes` and `isolated`, under each of torch's ways to train in mixed precision."""

import sys

import pytest
import torch
from apex import amp
from dialect_runs import make as make
from dialect_runs import under
from torch import nn

from minitensor import testing

# ---- Resuming


def check_resume(make, parts):
    def pieces(run):
        return {"model": run.model, "optimizer": run.optimizer, "scaler": amp if run.apex else run.scaler}

    def save(run, path):
        masters = [each.detach() for each in amp.master_params(run.optimizer)]
        torch.save(
            {name: each.state_dict() for name, each in pieces(run).items()} | {"masters": masters}, path
        )

    def load(run, path):
        saved = torch.load(path)
        for name in pieces(run).keys() & parts:
            pieces(run)[name].load_state_dict(saved[name])
        for own, values in zip(amp.master_params(run.optimizer), saved["masters"], strict=True):
            "masters" in parts and own.data.copy_(values)

    def step(run, i):
        run.step(1 + i / 7, weight=1e5 if i == 1 else 1)

    testing.assert_resumes(lambda: make(nn.Tanh(), rate=0.01), step, save, load)


@under()
def test_assert_resumes_names_what_was_missing(make):
    everything, way = {"model", "optimizer", "scaler", "masters"}, make.keywords["way"]
    check_resume(make, everything)
    words = {
        "optimizer": r"optimizer\['state'\]",
        "scaler": r"amp.state_dict\(\)" if "O" in way else "scaler",
    }
    for part, named in (words | {"masters": "APEX's master weights"} if way == "O2" else words).items():
        with pytest.raises(AssertionError, match=f"did not restore: {named}"):
            check_resume(make, everything - {part})


# ---- Isolation


def squared(x):
    return x * x / x


def test_isolated_starts_without_apex_and_puts_it_back():
    def dtypes():
        x = torch.ones(1, 1).cuda()
        return (x @ x).dtype, squared(x).dtype

    half, full = torch.float16, torch.float32
    with testing.isolated("gpu"):
        amp.initialize(nn.Linear(1, 1).cuda(), opt_level="O1", verbosity=0, dynamic_init_scale=4)
        with testing.isolated():
            assert dtypes() == (full, full)
            with pytest.raises(RuntimeError, match="not been initialized"):
                amp.state_dict()
            amp.register_half_function(sys.modules[__name__], "squared")
            amp.initialize(nn.Linear(1, 1).cuda(), opt_level="O1", verbosity=0)
            assert dtypes() == (half, half)
        assert (dtypes(), amp.state_dict()["loss_scaler0"]["loss_scale"]) == ((half, full), 4)
    assert amp._amp_state.opt_properties is None
