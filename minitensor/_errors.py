"""Warnings and argument checks that every layer shares."""

import contextlib
import functools
import inspect
import os
import sys
import warnings
from collections.abc import Collection, Iterable
from types import FrameType
from typing import TypeVar

import numpy as np

T = TypeVar("T")

# Code that is not the user's. It goes by file, so that the stand-ins count; the last two hold our decorators.
_PACKAGE = os.path.dirname(__file__)
LIBRARY = (
    _PACKAGE + os.sep,
    os.path.realpath(_PACKAGE) + os.sep,
    contextlib.__file__,
    np.errstate.__call__.__code__.co_filename,
)


class UpstreamWarning(UserWarning):
    """This works here, but the real framework would crash on it or give a wrong result."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line, however deep in the library the call is."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith((*LIBRARY, "<frozen importlib")):
        level += frame.f_code.co_filename.startswith(LIBRARY)  # `warnings` does not count importlib's
        frame = frame.f_back
    warnings.warn(message, category, stacklevel=level)


@functools.cache
def _is_ours(file: str) -> bool:
    return file.startswith(LIBRARY)


def users_frame() -> FrameType:
    """The innermost frame of code that is not ours."""
    frame = sys._getframe(1)
    while frame.f_back is not None and _is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def users_line() -> tuple[str, int]:
    frame = users_frame()
    return frame.f_code.co_filename, frame.f_lineno


def one_of(where: str, argument: str, value: T, choices: Collection[T]) -> T:
    """Return `value` if it is among `choices`, and otherwise raise an error that lists them."""
    if value not in tuple(choices):
        raise ValueError(f"{where}: {argument} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def listed(names: Iterable[object]) -> str:
    """The first few names, for a message."""
    texts = [*map(str, names)]
    return ", ".join(texts[:4]) + (f" and {len(texts) - 4} more" if texts[4:] else "")
