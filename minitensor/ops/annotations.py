"""Holding arguments to their annotations, so that an error names the call and the argument at fault."""

import functools
import inspect
import math
import numbers
import re
import reprlib
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from minitensor.core.tensor import describe
from minitensor.ops.typing import Tensor


def _is_number(value: Any) -> bool:
    if isinstance(value, Tensor | np.ndarray | np.generic):
        return math.prod(value.shape) == 1
    return isinstance(value, numbers.Real)


# These are loose on purpose: scripts pass 0.1 * steps for an int, and an array for a list.
KINDS: dict[Any, tuple[str, Callable[[Any], bool]]] = {
    int: ("a number", _is_number),
    float: ("a number", _is_number),
    str: ("a string", lambda value: isinstance(value, str)),
    Tensor: ("a Tensor", lambda value: isinstance(value, Tensor)),
    Callable: ("a function", callable),
    Sequence: ("a list", lambda value: isinstance(value, Iterable) and not isinstance(value, str)),
    types.NoneType: ("None", lambda value: value is None),
}


def _given(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """The name, the value and the allowed kinds of each argument. No kinds means that any is allowed."""
    for i, key, kinds in _expected(function):
        if i < len(args) or key in kwargs:
            yield key, args[i] if i < len(args) else kwargs[key], kinds


@functools.cache
def _expected(function: Any) -> list[tuple[Any, str, list[Any]]]:
    found = []
    for i, p in enumerate(inspect.signature(function).parameters.values()):
        is_union = typing.get_origin(p.annotation) in (types.UnionType, typing.Union)
        members = typing.get_args(p.annotation) if is_union else [p.annotation]
        kinds = [KINDS.get(typing.get_origin(each) or each) for each in members]
        if p.name != "name" and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            found.append((math.inf if p.kind is p.KEYWORD_ONLY else i, p.name, kinds if all(kinds) else []))
    return found


def _complaint(key: str, value: Any, kinds: list[Any]) -> str | None:
    if not kinds or any(fits(value) for _, fits in kinds):
        return None
    shown = describe(value) if isinstance(value, Tensor) else reprlib.repr(value)
    return f"{key} must be {' or '.join(dict.fromkeys(noun for noun, _ in kinds))}, got {shown}"


def wrong_argument(name: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> TypeError | None:
    """The error for the first argument of a call that does not fit its annotation, if there is one."""
    complaints = filter(None, (_complaint(*argument) for argument in _given(function, args, kwargs)))
    return next((TypeError(f"{name}: {complaint}") for complaint in complaints), None)


def explained(
    error: Exception, name: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Exception:
    """The error to raise for one that came out of a call: it begins with `name`.

    A value of the wrong type tends to fail deep inside, in Python's words, so the arguments are searched for
    one. Doing that only now costs a good call nothing.
    """
    message = str(error)
    if isinstance(error, TypeError | AttributeError) and not message.startswith(f"{name}()"):
        wrong = wrong_argument(name, function, args, kwargs)
        key = str(wrong).removeprefix(f"{name}: ").partition(" ")[0]
        if wrong and not (isinstance(error, TypeError) and re.search(rf"\b{key}( must|:)", message)):
            return wrong
    if not isinstance(error, AttributeError) and not message.startswith((f"{name}(", f"{name}:")):
        error.args = (f"{name}: {message}",)
    return error


def _checked(init: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(init)
    def construct(self: Any, /, *args: Any, **kwargs: Any) -> None:
        name = type(self).__name__
        for key, value, kinds in _given(init, (self, *args), kwargs):
            if complaint := _complaint(key, value, kinds):
                raise TypeError(f"{name}: {complaint}")
            if isinstance(value, float) and math.isnan(value) and key != "value":  # a fill may be NaN
                raise ValueError(f"{name}: {key} must not be NaN")
        try:
            init(self, *args, **kwargs)
        except (TypeError, ValueError, IndexError) as error:
            if not str(error).startswith((f"{name}:", f"{name}.")):
                error.args = (f"{name}: {error}",)
            raise

    return construct


class CheckedInit:
    """A base for classes that keep their arguments for later, when a bad one could no longer be named.

    The constructor of each of the library's subclasses checks them at once. A user's own is left alone.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__init__" in vars(cls) and cls.__module__.startswith("minitensor."):
            setattr(cls, "__init__", _checked(cls.__init__))  # noqa: B010 (editors would lose the signature)
