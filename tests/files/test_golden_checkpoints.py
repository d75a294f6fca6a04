"""Checkpoint files written by real Paddle: we read them, resume from them, and lay ours out alike."""

import contextlib
import copy

import pytest

import minitensor as paddle
from oracle import CHECKPOINTS, read_rows
from oracle.scenarios import SETUPS, Run, describe, train_two_steps

RECORDED = {row["file"]: row["content"] for row in read_rows("checkpoints/expected.json")}
SCALER = "scaler.pdscaler"


def load(file, **options):
    return paddle.load(str(CHECKPOINTS / file), **options)


def expected_states(stem):
    """The recorded model and optimizer states, with our one deliberate difference applied."""
    model, optimizer = copy.deepcopy((RECORDED[f"{stem}.pdparams"], RECORDED[f"{stem}.pdopt"]))
    if SETUPS[stem].half != "bfloat16":
        return model, optimizer
    # Paddle casts LayerNorm to bfloat16. Ours stays float32, and so has no master weights.
    for tensor in model["4.weight"], model["4.bias"]:
        assert tensor["dtype"] == "bfloat16"
        tensor["dtype"] = "float32"
        del optimizer["master_weights"][tensor["name"]]
    for key in [key for key in optimizer if key.startswith("layer_norm")]:
        name = key.replace("_fp32_master_0", "")
        optimizer[name] = {**optimizer.pop(key), "name": name}
    return model, optimizer


def layout(state):
    """A described state without the tensors' values."""
    if isinstance(state, dict):
        return {key: layout(value) for key, value in state.items() if key != "values"}
    return state


@pytest.mark.parametrize("file", [file for file in RECORDED if file != SCALER])
def test_load(file):
    assert describe(paddle, load(file)) == RECORDED[file]


def test_load_scaler_file():
    assert describe(paddle, load(SCALER, return_numpy=True)) == RECORDED[SCALER]
    assert isinstance(load(SCALER)["scale"], paddle.Tensor)


@pytest.mark.parametrize("stem", SETUPS)
def test_model_and_optimizer_take_the_recorded_state(stem):
    model, optimizer = expected_states(stem)
    with paddle.utils.unique_name.guard():
        run = Run(paddle, SETUPS[stem])
        run.decorate()
        recast = stem in ("bf16_o2", "fp16_o2_save_fp32")  # their dtypes are not the model's
        with pytest.warns(paddle.UpstreamWarning, match="cast here") if recast else contextlib.nullcontext():
            assert run.model.set_state_dict(load(f"{stem}.pdparams")) == ([], [])
        assert describe(paddle, run.model.state_dict()) == model
        run.optimizer.set_state_dict(load(f"{stem}.pdopt"))
        assert describe(paddle, run.optimizer.state_dict()) == optimizer


@pytest.mark.parametrize("return_numpy", [False, True])
def test_scaler_takes_the_recorded_state(return_numpy):
    scaler = paddle.amp.GradScaler(True, 8.0, 3.0, 0.25, 7, 5)  # every number differs from the file's
    scaler.load_state_dict(load(SCALER, return_numpy=return_numpy))
    assert describe(paddle, scaler.state_dict()) == RECORDED[SCALER]


@pytest.mark.parametrize("stem", SETUPS)
def test_our_state_has_the_recorded_keys_names_and_dtypes(stem):
    model, optimizer = expected_states(stem)
    run = train_two_steps(paddle, SETUPS[stem])
    assert list(run.model.state_dict()) == list(model)
    assert layout(describe(paddle, run.model.state_dict())) == layout(model)
    assert layout(describe(paddle, run.optimizer.state_dict())) == layout(optimizer)


def test_our_scaler_state_is_the_recorded_one():
    assert describe(paddle, paddle.amp.GradScaler().state_dict()) == RECORDED[SCALER]
