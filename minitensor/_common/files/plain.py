"""What counts as plain data. Saving and loading share this one definition."""

import datetime
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import NoneType, SimpleNamespace
from typing import Any

import numpy as np

from minitensor.core.formats import FORMAT_OF

_ATOMS = {NoneType, bool, int, float, complex, str, bytes, bytearray, range}
_COLLECTIONS = {list, tuple, set, frozenset}
_MAPPINGS = {dict, OrderedDict, Counter}
_RECORDS = {Namespace, SimpleNamespace}
_CONTAINERS = {*_COLLECTIONS, *_MAPPINGS, *_RECORDS, deque, defaultdict}
TIMES = datetime.date, datetime.datetime, datetime.timedelta, datetime.timezone
PURE_PATHS = PurePosixPath, PureWindowsPath
_VALUES = {*TIMES, *PURE_PATHS, type(Path())}  # as a script's saved arguments hold

# A file may name these, as a defaultdict names its factory. None can be altered, or runs other code.
BUILT_IN_TYPES = (
    int,
    float,
    complex,
    range,
    list,
    set,
    frozenset,
    dict,
    OrderedDict,
    defaultdict,
    deque,
    SimpleNamespace,
)


class NotPlainError(TypeError, ValueError):
    """Something that a file may not hold. Pickle would raise the first, and Paddle the second."""


def is_plain_dtype(dtype: np.dtype) -> bool:
    """Whether any bytes make a harmless element: numbers and text do, object pointers do not."""
    return (dtype.kind in "biufcSU" and dtype.isbuiltin != 2) or dtype in FORMAT_OF  # 2: an add-on


def check_plain(value: Any, where: str) -> Any:
    """Return `value` if it is plain itself, whatever it contains, and raise otherwise."""
    kind = type(value)
    if kind is np.ndarray or isinstance(value, np.generic | np.dtype):
        dtype = value if isinstance(value, np.dtype) else value.dtype
        if not is_plain_dtype(dtype):
            raise NotPlainError(f"{where} has dtype {dtype}, and only numbers and text are plain data")
    elif kind is defaultdict and value.default_factory not in (None, *BUILT_IN_TYPES):
        raise NotPlainError(
            f"{where} is a defaultdict that calls {value.default_factory!r}; save dict() of it"
        )
    elif kind is datetime.datetime and value.tzinfo is not None:
        check_plain(value.tzinfo, f"{where}.tzinfo")
    elif kind not in _ATOMS and kind not in _CONTAINERS and kind not in _VALUES:
        advice = (
            "its state_dict()"
            if hasattr(kind, "state_dict")
            else "it as a dict, list, string, number or array"
        )
        raise NotPlainError(f"{where} is a {kind.__qualname__}, which is not plain data; save {advice}")
    return value


def rebuild(root: Any, convert: Callable[[Any, str], Any], name: str = "checkpoint") -> Any:
    """A copy of nested containers, in which `convert(value, where)` replaces each value, innermost first.

    `where` reads like `checkpoint['extra'][2]`. Python's numbers and strings are left as they are,
    and a value that appears twice is converted once.
    """
    done: dict[int, Any] = {}
    entered: set[int] = set()

    def visit(value: Any, where: str) -> Any:
        if type(value) in _ATOMS:
            return value
        if id(value) not in done:
            if id(value) in entered:
                raise NotPlainError(f"{where} refers back to a container that holds it")
            entered.add(id(value))
            done[id(value)] = convert(copy(value, where), where)
        return done[id(value)]

    def copy(value: Any, where: str) -> Any:
        kind = type(value)
        if kind in _COLLECTIONS or kind is deque:
            # Long lists of numbers are common, and naming each element's place is slow.
            items = [it if type(it) in _ATOMS else visit(it, f"{where}[{i}]") for i, it in enumerate(value)]
            return deque(items, value.maxlen) if kind is deque else kind(items)
        if kind in _MAPPINGS or kind is defaultdict:
            entries = {
                visit(key, f"a key of {where}"): visit(item, f"{where}[{key!r}]")
                for key, item in value.items()
            }
            return defaultdict(value.default_factory, entries) if kind is defaultdict else kind(entries)
        if kind in _RECORDS:
            record = kind()
            vars(record).update({key: visit(item, f"{where}.{key}") for key, item in vars(value).items()})
            return record
        return value

    return visit(root, name)
