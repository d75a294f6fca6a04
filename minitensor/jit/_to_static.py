"""`to_static`, which here only remembers the inputs for `jit.save`. Everything keeps running eagerly."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from minitensor.nn import Layer

from ._inputs import as_spec, mapped


class _Memory:
    """The `input_spec` that was given, or else that of the latest call."""

    def __init__(self, given: Sequence[Any] | None) -> None:
        self.spec, self._given = given, given is not None

    def __call__(self, layer: Any, args: Sequence[Any]) -> None:
        if not self._given:
            self.spec = mapped(as_spec, args)


def to_static(
    function: Any = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: Any = None,
    backend: str | None = "CINN",
    *,
    full_graph: bool | None = None,
) -> Any:
    """Let `jit.save` know the inputs of a layer or function. The other arguments have no effect."""
    if function is None:
        return functools.partial(to_static, input_spec=input_spec)
    if not callable(function):
        raise TypeError(f"to_static: expected a layer or a function, got {type(function).__name__}")
    memory = _Memory(input_spec)
    if isinstance(function, Layer):
        function._static_inputs = memory
        function.register_forward_pre_hook(memory)
        return function
    is_method = next(iter(inspect.signature(function).parameters), None) == "self"

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        memory(None, args[is_method:])
        return function(*args, **kwargs)

    call.__dict__["_static_inputs"] = memory
    return call


def not_to_static(func: Callable[..., Any] | None = None) -> Any:
    """No effect: return the function."""
    return not_to_static if func is None else func


def enable_to_static(enable_to_static_bool: bool) -> None:
    """No effect: everything runs eagerly either way."""


def remembered_spec(function: Any) -> Sequence[Any] | None:
    for owner in function, getattr(function, "forward", None):
        if memory := getattr(owner, "_static_inputs", None):
            return memory.spec
    return None
