"""What counts as plain data, and walks through its containers."""

from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from types import NoneType, SimpleNamespace
from typing import Any

import numpy as np

from minitensor.core.formats import FORMAT_OF

ATOMS = {NoneType, bool, int, float, complex, str, bytes, bytearray, range}
_RECORDS = {Namespace, SimpleNamespace}
_MAPPINGS = {dict, OrderedDict, Counter, defaultdict}
CONTAINERS = {list, tuple, set, frozenset, deque, *_MAPPINGS, *_RECORDS}


def is_plain_dtype(dtype: np.dtype) -> bool:
    """Whether any bytes make a harmless element: numbers and text do, object pointers do not."""
    return (dtype.kind in "biufcSU" and dtype.isbuiltin != 2) or dtype in FORMAT_OF  # 2: an add-on


def walk(root: Any) -> Iterator[Any]:
    """Each value in nested plain containers once, keys too. Python's numbers and strings are left out."""
    seen, waiting = set(), [root]
    while waiting:
        if type(value := waiting.pop()) not in ATOMS and id(value) not in seen:
            seen.add(id(value))
            yield value
            if type(value) in CONTAINERS:
                inner = vars(value) if type(value) in _RECORDS else value
                waiting += [*inner, *dict.values(inner)] if isinstance(inner, dict) else inner


def replace(root: Any, convert: Callable[[Any], Any]) -> Any:
    """Put `convert(value)` for each value in nested plain containers, in place where those can change.

    A value that appears twice is converted once, and what `convert` replaces is not entered.
    """
    done: dict[int, tuple[Any, Any]] = {}  # it keeps each old value, so that no other gets its id

    def visit(value: Any) -> Any:
        if id(value) not in done:
            done[id(value)] = value, convert(value)
            if done[id(value)][1] is value and type(value) in CONTAINERS:
                done[id(value)] = value, enter(value)
        return done[id(value)][1]

    def enter(value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return value
        inner = vars(value) if type(value) in _RECORDS else list(value) if type(value) is tuple else value
        changed = False
        for key, item in list(dict.items(inner) if isinstance(inner, dict) else enumerate(inner)):
            if type(item) not in ATOMS and (new := visit(item)) is not item:
                inner[key], changed = new, True
        return tuple(inner) if changed and type(value) is tuple else value

    return visit(root)
