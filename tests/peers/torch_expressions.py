"""Evaluate each line of `torch_expressions.txt`, and print what it gives as JSON.

`test_torch_tensor_peer.py` runs this under real torch and under the stand-in. A line's result is its
last expression, or else `x`. The names that it can use are made afresh for it by `operands`.
"""

import ast
import copy
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import distributions as D
from torch.nn.utils import parametrizations, parametrize
from torch.utils import _pytree as pytree

TABLE = Path(__file__).with_suffix(".txt").read_text()
CASES = [line for line in TABLE.splitlines() if line and not line.startswith("#")]


class Scale(torch.autograd.Function):
    """Arguments and results that are not tensors, and a gradient that needs summing."""

    @staticmethod
    def forward(ctx, x, factor, shift):
        ctx.factor = factor
        ctx.mark_non_differentiable(sign := x.sign())
        return x * factor + shift, ctx.needs_input_grad, sign

    @staticmethod
    def backward(ctx, grad, of_needs, of_sign):
        return grad * ctx.factor, None, grad


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(x, factor=1):
        return factor * x**3

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.factor = inputs[1]

    @staticmethod
    def backward(ctx, grad):
        return grad * 3 * ctx.factor * ctx.saved_tensors[0] ** 2, None


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, grad):
        return grad * 2


class Forgetful(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, number):
        return x + number

    @staticmethod
    def backward(ctx, grad):
        return grad


class Doubled(torch.nn.Module):
    def forward(self, x):
        return 2 * x

    def right_inverse(self, x):
        return x / 2


@torch.library.custom_op("peer::times", mutates_args=())
def times(x: torch.Tensor, factor: float = 3.0) -> torch.Tensor:
    return x * factor


times.register_autograd(
    lambda ctx, grad: (grad * ctx.factor + 1, None),  # not the true one, to show that it is used
    setup_context=lambda ctx, inputs, output: setattr(ctx, "factor", inputs[1]),
)


def linear(weight, way=None):
    layer = torch.nn.Linear(*weight.shape[::-1], bias=False)
    layer.load_state_dict({"weight": weight})
    if isinstance(way, torch.nn.Module):
        return parametrize.register_parametrization(layer, "weight", way)
    return layer if way is None else parametrizations.weight_norm(layer, dim=way)


def operands():
    draw = np.random.default_rng(0).standard_normal
    shapes = {"x": (2, 3), "y": (2, 3), "v": (3,), "s": (), "q": (3, 3), "z": (2, 3, 4)}
    floats = {name: torch.tensor(draw(shape), dtype=torch.float32) for name, shape in shapes.items()}
    floats["p"] = torch.tensor(abs(draw((2, 3))) + 0.5, dtype=torch.float32)
    floats["h"] = torch.tensor(draw((2, 3)), dtype=torch.float16)
    floats["b"] = torch.tensor(draw((2, 3)), dtype=torch.bfloat16)
    return {name: value.requires_grad_() for name, value in floats.items()} | {
        "i": torch.tensor([[1, 2, 3], [5, 4, 2]]),
        "k": torch.tensor([[2, 0], [1, 2]]),
        "m": torch.tensor([[True, False, True], [False, False, True]]),
        "n": torch.tensor([torch.nan, torch.inf, -torch.inf, 1.5]),
    }


def described(value, leaves):
    """A result as plain data. For a tensor, that includes the gradient that it sends to each leaf."""
    if isinstance(value, tuple | list) and not isinstance(value, torch.Size):
        return [described(each, leaves) for each in value]
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, float | int | str | None) else repr(value)
    facts = {"dtype": str(value.dtype), "shape": list(value.shape), "values": value.tolist()}
    if value.requires_grad:
        weights = torch.linspace(0.5, 1, value.numel()).view(value.shape).to(value.dtype)
        grads = torch.autograd.grad(value, list(leaves.values()), weights, True, allow_unused=True)
        reached = {name: g for name, g in zip(leaves, grads, strict=True) if g is not None and g.any()}
        facts["grads"] = {name: described(g, {}) for name, g in reached.items()}
    return facts


def evaluate(case):
    names = operands()
    leaves = {name: value for name, value in names.items() if value.requires_grad}
    names |= globals() | {"D": D, "copy": copy, "pickle": pickle, "pytree": pytree}
    program = ast.parse(case)
    last = ast.unparse(program.body.pop()) if isinstance(program.body[-1], ast.Expr) else "x"
    try:
        exec(ast.unparse(program), names)
        return described(eval(last, names), leaves)
    except Exception as error:
        return {"raises": type(error).__name__, "message": str(error)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps({case: evaluate(case) for case in CASES}))
