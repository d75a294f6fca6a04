"""The code in a prescription: a dialect's recipe that keeps layers in float32, or the user's line, edited.

A trial runs the very text of a recipe that the user is given.
"""

import ast
import contextlib
import importlib
import inspect
import itertools
import linecache
from collections.abc import Callable
from types import FrameType
from typing import Any

from minitensor._common.adapters import ADAPTERS


def apply(code: str, model: Any, undo: Callable[..., Any]) -> None:
    """Run a recipe on a model, having given `undo` the calls that will take it back."""
    for _, layer in model.named_modules():
        undo(_put_back, layer, vars(layer).get("forward"))
        undo(layer._buffers.update, dict(layer._buffers))
        halves = [each for each in layer._parameters.values() if each is not None and each._format.is_narrow]
        for weight, name in itertools.product(halves, ("_array", "_memory", "_node")):
            undo(setattr, weight, name, getattr(weight, name))
    exec(code, {"model": model} | {each.package: importlib.import_module(each.module) for each in ADAPTERS})


def _put_back(layer: Any, forward: Any) -> None:
    vars(layer).pop("forward", None)
    if forward is not None:
        vars(layer)["forward"] = forward


def edited(frame: FrameType, function: Callable[..., Any], argument: str, value: Any) -> str:
    """The statement that `frame` is running, with its call of `function` given this argument."""
    at = inspect.getframeinfo(frame).positions
    with contextlib.suppress(SyntaxError):  # the file has changed, or is no Python
        for statement in ast.walk(ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))):
            if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr | ast.Return):
                continue
            for call in ast.walk(statement):
                if (
                    isinstance(call, ast.Call)
                    and at is not None
                    and (call.end_lineno, call.end_col_offset) == (at.end_lineno, at.end_col_offset)
                    and ast.unparse(call.func).rpartition(".")[2] == function.__name__
                    and _give(call, list(inspect.signature(function).parameters), argument, value)
                ):
                    return f", write:\n{ast.unparse(statement)}"
    return f", see that {function.__name__} is given {argument}={value!r}."


def _give(call: ast.Call, parameters: list[str], argument: str, value: Any) -> bool:
    if any(isinstance(each, ast.Starred) for each in call.args) or not all(it.arg for it in call.keywords):
        return False  # it may be among those
    if argument in parameters[: len(call.args)]:
        call.args[parameters.index(argument)] = ast.Constant(value)
    else:
        keywords = {each.arg: each for each in call.keywords}
        call.keywords = [*(keywords | {argument: ast.keyword(argument, ast.Constant(value))}).values()]
    return True
