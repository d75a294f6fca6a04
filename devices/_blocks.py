"""Settings that last for a `with` block or a decorated function."""

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class _Layer:
    def __init__(self, *value: Any) -> None:
        self.value, self.thread = value, threading.get_ident()  # no value: it shows what is beneath it


class Setting(Generic[T]):
    """A value of the process that blocks may cover, and may leave in any order and on any thread.

    A thread sees the latest of its own open blocks or, if it has none, the latest of anyone's.
    """

    def __init__(self, value: T) -> None:
        self._layers = [_Layer(value)]

    def _visible(self) -> list[_Layer]:
        layers, me = self._layers[::-1], threading.get_ident()
        threads = [layer.thread for layer in layers[:-1]]
        return layers[threads.index(me) :] if me in threads else layers

    def get(self) -> T:
        layers = self._visible() if self._layers[1:] else self._layers
        while not layers[0].value:
            layers = layers[1:]
        return layers[0].value[0]

    def set(self, value: T) -> None:
        """Change it until the block in force ends, or for good if there is none."""
        self._visible()[0].value = (value,)

    @contextlib.contextmanager
    def covered(self, *value: T) -> Iterator[None]:
        """A block with this value. With none, it only keeps what is set inside it from lasting."""
        layer = _Layer(*value)
        try:
            self._layers.append(layer)
            yield
        finally:
            self._layers.remove(layer)


def block(generator: Callable[P, Iterator[T]]) -> Callable[P, "contextlib._GeneratorContextManager[T]"]:
    """`contextmanager`, but refusing to decorate without parentheses, which would never run the function."""
    manager, name = contextlib.contextmanager(generator), generator.__name__

    @functools.wraps(generator)
    def begin(*args: P.args, **kwargs: P.kwargs) -> "contextlib._GeneratorContextManager[T]":
        if args and (inspect.isroutine(args[0]) or inspect.isclass(args[0])):
            raise TypeError(f"{name}: to decorate a function, write @{name}(...) with its parentheses")
        return manager(*args, **kwargs)

    return begin
