"""Result dtypes under auto_cast, against recordings of real Paddle."""

import ast
from collections import defaultdict

import pytest

import minitensor as paddle
from oracle import read_rows
from oracle.scenarios import make_inputs, result_dtype

# Device profile -> the column it follows. A row leaves a column out where it equals `out`.
COLUMNS = {
    "gpu": "out",
    "npu": "out_npu",
}

ROWS = defaultdict(list)
for recorded in read_rows("paddle_dtype_flow.json"):
    ROWS[recorded["expr"]].append(recorded)


def missing_names(expr):
    """The functions and methods in `expr` that minitensor does not have."""
    namespaces = {"paddle": paddle, "F": paddle.nn.functional}

    def resolve(node):
        if isinstance(node, ast.Attribute):
            return getattr(resolve(node.value), node.attr, None)
        # Whatever else has an attribute taken from it is a tensor.
        return namespaces.get(ast.unparse(node), paddle.Tensor)

    attributes = (node for node in ast.walk(ast.parse(expr)) if isinstance(node, ast.Attribute))
    return [ast.unparse(node) for node in attributes if resolve(node) is None]


def test_only_absent_names_are_skipped():
    assert missing_names("F.relu(paddle.exp(x).flatten() + y.T)") == []
    assert missing_names("F.absent(x)") == ["F.absent"]
    assert missing_names("x.absent()") == ["x.absent"]
    assert missing_names("paddle.absent.norm(x)") == ["paddle.absent.norm", "paddle.absent"]


# Some rows list an API's name instead of its op's, to show that this has no effect. minitensor warns.
@pytest.mark.filterwarnings("ignore:.*list")
@pytest.mark.parametrize("device", COLUMNS)
@pytest.mark.parametrize("expr", ROWS)
def test_result_dtype(expr, device):
    if missing := missing_names(expr):
        pytest.skip(f"minitensor has no {missing[0]}")
    wrong = []
    with paddle.device.simulate(device):
        for row in ROWS[expr]:
            dtype = result_dtype(paddle, row, make_inputs(paddle, row))
            if dtype != row.get(COLUMNS[device], row["out"]):
                wrong.append(f"got {dtype} for {row}")
    assert not wrong, "\n".join(wrong)
