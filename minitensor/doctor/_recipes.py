"""Trying a recipe: the code, from a dialect, that keeps layers in float32.

A trial runs the very text that the user is given.
"""

import importlib
import itertools
from collections.abc import Callable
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
