"""The names that a pickle may use, and what each means here. Saving and loading share this one definition.

NumPy's own functions are never among them: they trust their arguments, and would make object pointers out of
a file's bytes. A file gets stand-ins, which check everything.
"""

import datetime
import enum
import math
import pathlib
import pickle
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from minitensor._errors import LIBRARY
from minitensor.core.formats import bfloat16, float8_e4m3fn, float8_e5m2
from minitensor.core.rounding import Array

from .plain import CONTAINERS
from .safe_globals import by_name, listed, obstacle


class RefusedError(TypeError, ValueError, pickle.PicklingError):
    """Something that a file may not hold. Pickle would raise the first or the last, and Paddle the second."""


class UnsupportedError(Exception):
    """A sound file holds something that minitensor cannot represent. The message is a noun phrase."""


_ADD_ONS = [each.storage.type for each in (bfloat16, float8_e4m3fn, float8_e5m2)]

# Paddle saves float8 as int8, and forgets what it was. We say so in the dtype's metadata, which it ignores.
MARKED_BITS = {
    each.storage: np.dtype(np.int8, metadata={"bits of": each.name}) for each in (float8_e4m3fn, float8_e5m2)
}


def _dtype(code: Any, align: bool = False, copy: bool = True, state: Any = (3, "=")) -> np.dtype:
    if any(code is each for each in _ADD_ONS):
        return np.dtype(code)
    for storage, marked in MARKED_BITS.items():
        if code == "i1" and state[8:] == (marked.metadata,):
            return storage
    if not (type(code) is str and re.fullmatch(r"[biufcSU]\d+", code)):
        raise RefusedError(f"it holds NumPy's dtype {code!r}, and only numbers and text are plain data")
    return np.dtype(state[1] + code if state[1] in ("<", ">") else code)  # the rest follows from the code


def _bytes(data: Any = b"", encoding: str = "latin1") -> bytes | bytearray:
    """Protocol 2 and Python 2 store bytes as text."""
    if type(data) not in (str, bytes, bytearray) or encoding not in ("latin1", "latin-1"):
        raise pickle.UnpicklingError("it has something else where bytes belong")
    return data.encode("latin1") if isinstance(data, str) else data


def _array(data: Any, dtype: Any, shape: Any, order: Any = "C", axes: Any = None) -> Array:
    data = _bytes(data)
    if (
        not isinstance(dtype, np.dtype)
        or dtype.hasobject
        or min(shape, default=0) < 0
        or math.prod(shape) * dtype.itemsize != len(data)
    ):
        raise pickle.UnpicklingError(f"{len(data)} bytes are no array of shape {shape} and dtype {dtype}")
    flat = np.frombuffer(data, dtype).copy() if data else np.zeros(math.prod(shape), dtype)
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


def _reconstruct(*placeholder: Any, state: Any) -> Array:
    shape, dtype, fortran, data = state[-4:]
    return _array(data, dtype, shape, "F" if fortran else "C")


def _named(*kinds: type) -> dict[str, Any]:
    return {usual_name(f"{kind.__module__}.{kind.__name__}"): kind for kind in kinds}


_ALIASES = {
    "__builtin__.long": "builtins.int",  # as protocol 2 calls these
    "__builtin__.unicode": "builtins.str",
    "__builtin__.xrange": "builtins.range",
    "__builtin__": "builtins",
    "__mp_main__": "__main__",  # the script, in a process that it spawned
    "numpy.core": "numpy._core",
    "numpy.bool_": "numpy.bool",
    "pathlib._local": "pathlib",
}


def usual_name(path: str) -> str:
    """One spelling for a name that differs between protocols, processes and versions."""
    alias = next((each for each in _ALIASES if f"{path}.".startswith(f"{each}.")), "")
    return _ALIASES.get(alias, "") + path.removeprefix(alias)


_CLASSES = _named(int, float, complex, range, slice, *CONTAINERS)
_SCALAR_TYPES = {np.dtype(code).type for code in f"?{np.typecodes['AllInteger']}{np.typecodes['AllFloat']}"}
_VALUES = _CLASSES | _named(bool, str, bytes, *_ADD_ONS, *_SCALAR_TYPES)
_FUNCTIONS: dict[str, Any] = {
    "builtins.bytes": _bytes,
    "builtins.bytearray": lambda *args: bytearray(_bytes(*args)),
    "_codecs.encode": _bytes,
    **_named(datetime.date, datetime.datetime, datetime.timedelta, datetime.timezone),
    **_named(pathlib.PurePosixPath, pathlib.PureWindowsPath),
    "pathlib.PosixPath": pathlib.PurePosixPath,  # the other system's paths cannot be used here
    "pathlib.WindowsPath": pathlib.PureWindowsPath,
    f"pathlib.{type(pathlib.Path()).__name__}": pathlib.Path,
    "numpy.dtype": _dtype,
    "numpy.ndarray": None,  # only ever an argument of the next
    "numpy._core.multiarray._reconstruct": _reconstruct,
    "numpy._core.multiarray.scalar": lambda dtype, data: _array(data, dtype, ())[()],
    "numpy._core.numeric._frombuffer": _array,
}


class Vocabulary:
    """What each name means during one save or load. A dialect's subclass adds its own.

    Attributes:
        functions: What runs when a file calls a name; it gets `state=` too if the file gives the result one.
            Each checks its arguments. A file can pass one to another, but not keep it. An
            `UnsupportedError` in place of one is raised.
        classes: Those that a file may construct: Python's containers, and what the caller has listed.
        own: Classes of ours, which a file may only give attributes. No constructor of theirs runs.
        values: What a name is when a file only mentions it.
    """

    how_to_list: ClassVar[str] = "torch.serialization.add_safe_globals([{}])"  # with {} for the classes

    def __init__(self, functions: Mapping[str, Any], safe_globals: Iterable[Any] = ()) -> None:
        self.functions = _FUNCTIONS | dict(functions)
        self.classes, self.values, self.own = dict(_CLASSES), dict(_VALUES), dict[str, type]()
        self._safe_globals = list(safe_globals)

    def public(self) -> Mapping[str, Any]:
        """Our classes and functions by the names that upstream has for them, the best name first."""
        return {}

    def is_trusted(self, path: str, value: Any) -> bool:
        """Whether that one of them needs no listing."""
        return False

    def adapt(self, obj: Any, state: Any) -> Any:
        """The state to give `obj`, from the one in a file."""
        return state

    def learn(self, names: Collection[str]) -> str:
        """Look up a file's names. If any may not be used, return why, and what to do."""
        known = self.functions.keys() | self.values.keys()
        if not (unknown := sorted(set(names) - known)):
            return ""
        public = self.public()
        found, failures = by_name(listed(self._safe_globals))
        allowed = {usual_name(path): it for path, it in found.items()}
        unlisted, barred = [], []
        for path in unknown:
            module, _, name = path.rpartition(".")  # upstream may define it a module below the public one
            home = path if path in public else f"{module.rpartition('.')[0]}.{name}"
            value = allowed.get(path, public.get(home))
            if home in public and value is public[home] and self.is_trusted(home, value):
                self.values[path] = value
                self.own.update({path: value} if isinstance(value, type) else {})
            elif isinstance(owner := allowed.get(module), enum.EnumType) and name in owner.__members__:
                self.values[path] = owner.__members__[name]
            elif (seen := _imported(path) if value is None else value) is not None and obstacle(seen):
                barred.append(f"{path} {obstacle(seen)}")
            elif value is not None and any(value is each for each in allowed.values()):
                self.classes[path] = self.values[path] = value
            else:
                unlisted.append(path)
        return " ".join([*self._advice(unlisted, barred), *failures]) if unlisted or barred else ""

    def _advice(self, unlisted: list[str], barred: list[str]) -> Iterable[str]:
        if unlisted:
            code = self.how_to_list.format(", ".join(each.removeprefix("__main__.") for each in unlisted))
            yield (
                f"It needs classes that are not listed: {', '.join(unlisted)}. If you trust them with this "
                f"file, list them with {code}, or with minitensor run --safe-globals {','.join(unlisted)} "
                "(a module's name there lists all the classes that it defines)."
            )
        if barred:
            yield f"It needs what cannot be listed: {'; '.join(barred)}."


def is_ours(value: Any) -> bool:
    """Whether minitensor or one of its stand-ins defines a class or function."""
    file = getattr(sys.modules.get(getattr(value, "__module__", "")), "__file__", None)
    return isinstance(file, str) and file.startswith(LIBRARY[:2])


def _imported(path: str) -> Any:
    """What a name is, if that can be seen without running anything. It only serves to word a refusal."""
    module, _, name = path.rpartition(".")
    return vars(sys.modules[module]).get(name) if sys.modules.get(module) else None
