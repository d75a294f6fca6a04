"""Warnings and argument checks that every layer shares."""

import contextlib
import inspect
import os
import warnings
from collections.abc import Collection
from typing import TypeVar

T = TypeVar("T")

_LIBRARY = os.path.dirname(__file__) + os.sep, contextlib.__file__  # by file, so the stand-ins count too


class UpstreamWarning(UserWarning):
    """This works here, but the real framework would crash on it or give a wrong result."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line, however deep in the library the call is."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARY):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def one_of(where: str, argument: str, value: T, choices: Collection[T]) -> T:
    """Return `value` if it is among `choices`, and otherwise raise an error that lists them."""
    if value not in tuple(choices):
        raise ValueError(f"{where}: {argument} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value
