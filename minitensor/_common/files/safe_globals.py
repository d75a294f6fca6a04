"""The classes that a caller lets files rebuild. One list serves every dialect, and the runner adds to it."""

import enum
import os
import pkgutil
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

VARIABLE = "MINITENSOR_SAFE_GLOBALS"  # dotted names between commas, which child processes inherit

# Each is a class, a class and the name that files call it by, or the dotted name of a class or a module.
LISTED: list[Any] = []

# Their classes turn a name or bytes into any function or address, so listing one would list everything.
_REFLECTIVE = {"builtins", "operator", "_operator", "_ctypes", "pickle", "_pickle", "numpy"}
_DATA = (object, int, float, complex, str, bytes, bytearray, tuple, list, set, frozenset, dict, slice)


def obstacle(value: Any) -> str | None:
    """Why listing `value` cannot let a file use it, if it cannot."""
    if not issubclass(type(value), type):  # `isinstance` would wake a lazy proxy
        return "is no class"
    for base in value.__mro__:
        if base.__module__ in _REFLECTIVE and base not in _DATA and not issubclass(base, BaseException):
            return "would let a file reach any function or memory"
    return None


def _classes_in(owner: ModuleType | type, module: str, prefix: str = "") -> Iterator[type]:
    """Those defined there, nested ones too, and none that it has imported."""
    for name, value in list(vars(owner).items()):
        if isinstance(value, type) and (value.__module__, value.__qualname__) == (module, prefix + name):
            yield value
            yield from _classes_in(value, module, f"{prefix}{name}.")


def listed(also: Iterable[Any] = ()) -> list[Any]:
    """Every entry: the runner's, the program's, and those of one call."""
    return [*filter(None, os.environ.get(VARIABLE, "").split(",")), *LISTED, *also]


def by_name(entries: Iterable[Any]) -> tuple[dict[str, Any], list[str]]:
    """What they stand for, by the names that files use, and a sentence on each dotted name that is not found.

    Dotted names are imported only now: the script's own classes do not exist when the runner starts.
    """
    found, failures = dict[str, Any](), list[str]()
    for entry in entries:
        if isinstance(entry, tuple):
            found[entry[1]] = entry[0]
            continue
        try:
            value = pkgutil.resolve_name(entry) if type(entry) is str else entry
        except (ImportError, AttributeError, ValueError) as error:
            failures.append(f"{entry} is listed, but was not found ({error}).")
            continue
        if isinstance(value, ModuleType):
            found |= {f"{it.__module__}.{it.__qualname__}": it for it in _classes_in(value, value.__name__)}
        elif isinstance(kind := type(value) if isinstance(value, enum.Enum) else value, type):
            found[f"{kind.__module__}.{kind.__qualname__}"] = kind
            found |= {entry: value} if type(entry) is str else {}  # a file may use that name too
    return found, failures
