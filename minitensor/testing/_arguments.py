"""Checks that keep a test with a wrong argument from passing."""

from numbers import Integral
from typing import Any


def check_count(where: str, name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{where}: {name} must be an integer, got {value!r:.80}")
    if int(value) < least:
        raise ValueError(f"{where}: {name} must be at least {least}, got {value}")
    return int(value)


def check_functions(where: str, **functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"{where}: {name} must be something to call, got {type(function).__name__}")
