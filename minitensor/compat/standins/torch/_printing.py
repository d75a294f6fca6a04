"""How a tensor and its `grad_fn` print."""

from typing import Any

GradFn = Any


def grad_fn_of(node: Any) -> Any:
    return node


def show(x: Any) -> str:
    return f"tensor({x.tolist()}, device='{x.device}', dtype={x.dtype})"
