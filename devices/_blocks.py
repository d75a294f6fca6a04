"""Settings that last for a `with` block or a decorated function."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def block(generator: Callable[P, Iterator[T]]) -> Callable[P, "contextlib._GeneratorContextManager[T]"]:
    """`contextmanager`, but refusing to decorate without parentheses, which would never run the function."""
    manager, name = contextlib.contextmanager(generator), generator.__name__

    @functools.wraps(generator)
    def begin(*args: P.args, **kwargs: P.kwargs) -> "contextlib._GeneratorContextManager[T]":
        if args and (inspect.isroutine(args[0]) or inspect.isclass(args[0])):
            raise TypeError(f"{name}: to decorate a function, write @{name}(...) with its parentheses")
        return manager(*args, **kwargs)

    return begin
