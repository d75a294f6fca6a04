"""`torch.compile`, which compiles nothing: the function runs eagerly, and refuses what a graph would."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from minitensor.core.observers import Observer

from .nn import Module

_compiling = ContextVar("torch_compiling", default=False)


class _NoRegions(Observer):
    def on_region(self, function: str) -> None:
        if _compiling.get():  # observers hear from every thread
            raise AssertionError(
                f"Attempt to trace forbidden callable {function}; call it outside torch.compile"
            )


def _run(function: Callable[..., Any], compiling: bool, /, *args: Any, **kwargs: Any) -> Any:
    token = _compiling.set(compiling)
    try:
        with _NoRegions():
            return function(*args, **kwargs)
    finally:
        _compiling.reset(token)


def _wrapped(function: Callable[..., Any], compiling: bool) -> Callable[..., Any]:
    return functools.wraps(function)(lambda *args, **kwargs: _run(function, compiling, *args, **kwargs))


class OptimizedModule(Module):
    """A compiled module. It has the attributes of `_orig_mod`, whose name begins its state-dict keys."""

    def __init__(self, module: Module) -> None:
        super().__init__()
        self._orig_mod = module
        self.training = module.training

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return _run(self._orig_mod, True, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_"):
                raise
            return getattr(self._orig_mod, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or name == "training" or not hasattr(self, "_orig_mod"):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)


def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = "inductor",
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """A function or module that computes as `model` does. Of the options, only `disable` has an effect."""
    if model is None:
        return functools.partial(compile, disable=disable)
    if not callable(model):
        raise TypeError(f"torch.compile: expected a function or a module, got {type(model).__name__}")
    return (
        model if disable else OptimizedModule(model) if isinstance(model, Module) else _wrapped(model, True)
    )


def disable(fn: Any = None, recursive: bool = True) -> Any:
    """Keep a function, and always what it calls too, out of `compile`."""
    return disable if fn is None else _wrapped(fn, False)


def is_compiling() -> bool:
    """Whether a compiled function is running."""
    return _compiling.get()
