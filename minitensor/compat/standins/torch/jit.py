"""TorchScript's decorators, which compile nothing. There is no tracing, and no saved program."""

from typing import Any


def script(obj: Any) -> Any:
    """The function, class or module itself, to run eagerly."""
    return obj


export = unused = interface = script_if_tracing = script


def ignore(drop: Any = False) -> Any:
    """A decorator that has no effect, with or without parentheses."""
    return drop if callable(drop) else script


def is_scripting() -> bool:
    """False: everything runs eagerly."""
    return False


is_tracing = is_scripting


def annotate(the_type: Any, the_value: Any) -> Any:
    """The value itself."""
    return the_value
