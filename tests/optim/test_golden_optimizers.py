"""Optimizer trajectories, against recordings of real Paddle."""

import numpy as np
import pytest

import minitensor as paddle
from oracle import read_rows
from oracle.scenarios import dtype_name, optimizer_steps, values

ROWS = read_rows("paddle_optimizers.json")


def label(row):
    return row["expr"].replace("paddle.optimizer.", "").replace("parameters=params", "...")


def keeps_gradients_exact(row):
    """Clipping and coupled decay round in the gradient's dtype, so in half they leave the recording."""
    coupled_decay = "weight_decay=" in row["expr"] and "AdamW" not in row["expr"]
    return not coupled_decay and "grad_clip=" not in row["expr"]


def assert_close(tensors, expected):
    for tensor, wanted in zip(tensors, expected, strict=True):
        assert dtype_name(tensor) == "float32"
        np.testing.assert_allclose(values(tensor), wanted, rtol=0, atol=2e-6)


@pytest.mark.parametrize("row", ROWS, ids=label)
def test_float32(row):
    for (_, params), expected in zip(optimizer_steps(paddle, row), row["after"], strict=True):
        assert_close(params, expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("row", [row for row in ROWS if keeps_gradients_exact(row)], ids=label)
def test_master_weights_follow_float32(row, dtype):
    row = {**row, "expr": row["expr"].removesuffix(")") + ", multi_precision=True)"}
    for (optimizer, params), expected in zip(optimizer_steps(paddle, row, dtype), row["after"], strict=True):
        masters = [optimizer.state_dict()["master_weights"][param.name] for param in params]
        assert_close(masters, expected)
        for param, master in zip(params, masters, strict=True):
            assert dtype_name(param) == dtype
            assert values(param) == values(master.astype(dtype))
