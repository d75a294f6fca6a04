"""Imports, version checks and nested structures."""

import functools
import importlib
import re
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from minitensor import version
from minitensor._errors import one_of, warn


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """Import a module, or raise an ImportError with `err_msg`."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(err_msg or f"Failed importing {module_name}; install its package") from error


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raise unless the release of Paddle that minitensor follows is within these bounds."""

    def parts(text: str) -> list[int]:
        if not re.fullmatch(r"\d+(\.\d+){0,3}", text):
            raise ValueError(f"require_version: expected a version such as '2.5.0', got {text!r}")
        return [*map(int, text.split(".")), 0, 0, 0][:4]

    ours = version.full_version
    if not parts(min_version) <= parts(ours) <= parts(max_version or ours):
        wanted = f"{min_version} to {max_version}" if max_version else f"{min_version} or higher"
        raise RuntimeError(f"VersionError: Paddle {wanted} is required, and minitensor follows {ours}")


def deprecated(
    update_to: str = "", since: str = "", reason: str = "", level: int = 0
) -> Callable[[Any], Any]:
    """Mark a function as outdated. When it is called, level 1 warns and level 2 raises."""
    one_of("deprecated", "level", level, (0, 1, 2))

    def mark(function: Callable[..., Any]) -> Callable[..., Any]:
        first = f"{function.__name__} is deprecated{since and f' since {since}'}"
        message = "; ".join(filter(None, [first, reason, update_to and f"use {update_to}"]))

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if level == 2:
                raise RuntimeError(message)
            warn(message)
            return function(*args, **kwargs)

        return call if level else function

    return mark


def is_sequence(seq: Any) -> bool:
    """Whether the functions here look inside it: a dict, or any sequence but a string."""
    return isinstance(seq, dict | Sequence) and not isinstance(seq, str)


def flatten(nest: Any) -> list[Any]:
    """The leaves of nested sequences and dicts. A dict's come in the order of its sorted keys."""
    if not is_sequence(nest):
        return [nest]
    items = [nest[key] for key in sorted(nest)] if isinstance(nest, dict) else nest
    return [leaf for item in items for leaf in flatten(item)]


def _pack(structure: Any, leaves: Iterator[Any]) -> Any:
    if not is_sequence(structure):
        return next(leaves)
    if isinstance(structure, dict):
        values = {key: _pack(structure[key], leaves) for key in sorted(structure)}
        return type(structure)((key, values[key]) for key in structure)
    return getattr(structure, "_make", type(structure))([_pack(item, leaves) for item in structure])


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    """The inverse of `flatten`: `structure` with other leaves."""
    if (count := len(flatten(structure))) != len(flat_sequence):
        raise ValueError(f"pack_sequence_as: the structure has {count} leaves, got {len(flat_sequence)}")
    return _pack(structure, iter(flat_sequence))


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """The first structure, with `func` of the structures' leaves in place of each leaf."""
    return pack_sequence_as(structure[0], list(map(func, *map(flatten, structure))))
