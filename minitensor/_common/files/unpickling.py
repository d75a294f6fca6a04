"""Reading a pickle without running it.

A pickle is a program that looks up functions by name and calls them. Here it finds only a short list, and
NumPy's are not on it: they trust their arguments, and would make object pointers out of a file's bytes.
It gets stand-ins, which check everything and keep the real arrays and dtypes out of its reach.
"""

import argparse
import collections
import math
import pathlib
import pickle
import re
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import numpy as np

from minitensor.core.formats import bfloat16
from minitensor.core.rounding import Array

from .plain import BUILT_IN_TYPES, PURE_PATHS, TIMES, NotPlainError, check_plain, rebuild


class UnsupportedError(Exception):
    """A sound file holds something that minitensor cannot represent. The message is a noun phrase."""


class _Sealed:
    """A value that the pickle can pass around, but not touch."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __setstate__(self, state: Any) -> None:
        raise pickle.UnpicklingError("it tries to alter a finished value")


def _unseal(data: Any) -> Any:
    return rebuild(data, lambda it, where: it.value if isinstance(it, _Sealed) else check_plain(it, where))


class _Function:
    """A function that the pickle can call, but not touch."""

    __slots__ = ("_function",)
    __setstate__ = _Sealed.__setstate__

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *args: Any) -> _Sealed:
        # One of these may be passed to another, but never kept in a container.
        result = self._function(*(it._function if type(it) is _Function else _unseal(it) for it in args))
        return result if isinstance(result, _Sealed) else _Sealed(result)


class _DType(_Sealed):
    __slots__ = ()

    def __init__(self, code: Any, align: bool = False, copy: bool = True) -> None:
        if code is not bfloat16.storage and not (type(code) is str and re.fullmatch(r"[biufcSU]\d+", code)):
            raise NotPlainError(f"it holds NumPy's dtype {code!r}, and only numbers and text are plain data")
        self.value = np.dtype(code)

    def __setstate__(self, state: Any) -> None:
        if state[1] in ("<", ">") and self.value != bfloat16.storage:  # the rest follows from the code
            self.value = np.dtype(state[1] + self.value.str[1:])


class _Array(_Sealed):
    __slots__ = ()

    def __init__(self, *placeholder: Any) -> None:
        self.value = np.zeros(0, np.int8)

    def __setstate__(self, state: Any) -> None:
        shape, dtype, fortran, data = _unseal(state)[-4:]
        self.value = _array(data, dtype, shape, "F" if fortran else "C")


def pickled_class(build: Callable[..., Any]) -> type:
    """A stand-in for a class. An instance is `build(*arguments)`, with its state last if it has one."""

    class Instance(_Sealed):
        __slots__ = ("_arguments",)
        _arguments: tuple[Any, ...]

        def __new__(cls, *arguments: Any) -> "Instance":  # pickle may call no __init__
            sealed = super().__new__(cls)
            sealed._arguments = _unseal(arguments)
            sealed.value = build(*sealed._arguments)
            return sealed

        def __init__(self, *arguments: Any) -> None:
            pass

        def __setstate__(self, state: Any) -> None:
            self.value = build(*self._arguments, _unseal(state))

    return Instance


def _namespace(state: Any = ()) -> argparse.Namespace:
    vars(namespace := argparse.Namespace()).update(state)
    return namespace


def _bytes(data: Any = b"", encoding: str = "latin1") -> bytes | bytearray:
    """Protocol 2 and Python 2 store bytes as text."""
    if type(data) not in (str, bytes, bytearray) or encoding not in ("latin1", "latin-1"):
        raise pickle.UnpicklingError("it has something else where bytes belong")
    return data.encode("latin1") if isinstance(data, str) else data


def _array(data: Any, dtype: Any, shape: Any, order: Any = "C", axes: Any = None) -> Array:
    data = _bytes(data)
    if (
        not isinstance(dtype, np.dtype)
        or min(shape, default=0) < 0
        or math.prod(shape) * dtype.itemsize != len(data)
    ):
        raise pickle.UnpicklingError(f"{len(data)} bytes are no array of shape {shape} and dtype {dtype}")
    flat = np.frombuffer(data, dtype).copy() if data else np.zeros(math.prod(shape), dtype)
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


_NAMES: dict[str, Any] = {
    **{f"{kind.__module__}.{kind.__name__}": kind for kind in BUILT_IN_TYPES},
    "builtins.long": int,  # as protocol 2 calls these two
    "builtins.xrange": range,
    "builtins.tuple": _Function(tuple),
    "builtins.bytes": _Function(_bytes),
    "builtins.bytearray": _Function(lambda *args: bytearray(_bytes(*args))),
    "_codecs.encode": _Function(_bytes),
    "collections.Counter": _Function(collections.Counter),
    "argparse.Namespace": pickled_class(_namespace),
    **{f"datetime.{kind.__name__}": _Function(kind) for kind in TIMES},
    **{f"pathlib.{kind.__name__}": _Function(kind) for kind in PURE_PATHS},
    "pathlib.PosixPath": _Function(pathlib.PurePosixPath),  # the other system's paths cannot be used here
    "pathlib.WindowsPath": _Function(pathlib.PureWindowsPath),
    f"pathlib.{type(pathlib.Path()).__name__}": _Function(pathlib.Path),
    "ml_dtypes.bfloat16": _Sealed(bfloat16.storage),
    "numpy.dtype": _Function(_DType),
    "numpy.ndarray": _Sealed(None),  # only ever an argument of the next
    "numpy._core.multiarray._reconstruct": _Function(_Array),
    "numpy._core.multiarray.scalar": _Function(lambda dtype, data: _array(data, dtype, ())[()]),
    "numpy._core.numeric._frombuffer": _Function(_array),
}
_MODULE_ALIASES = {"__builtin__": "builtins", "numpy.core.": "numpy._core.", "pathlib._local": "pathlib"}


class _Unpickler(pickle.Unpickler):
    names: dict[str, Any]

    def find_class(self, module: str, name: str) -> Any:
        for alias, usual in _MODULE_ALIASES.items():
            module = module.replace(alias, usual)
        if (found := self.names.get(f"{module}.{name}")) is None:
            raise NotPlainError(f"it refers to {module}.{name}, which is not plain data")
        if isinstance(found, _Sealed) and isinstance(found.value, UnsupportedError):
            raise UnsupportedError(*found.value.args)
        return found


def _guarded(value: Any) -> Any:
    if isinstance(value, type) and issubclass(value, _Sealed):
        return value
    return _Function(value) if callable(value) else _Sealed(value)


def unpickle(
    file: BinaryIO,
    name: str,
    functions: Mapping[str, Any] | None = None,
    fetch: Callable[[Any], Any] | None = None,
    encoding: str = "latin1",
) -> Any:
    """The plain data in the next pickle of `file`, which errors call `name`.

    `functions` are further ones that it may call, by dotted name, or else a `pickled_class`, a constant, or
    the `UnsupportedError` to raise. `fetch` gives what it keeps outside itself, by persistent ID. They must
    all check their arguments.
    """
    unpickler = _Unpickler(file, encoding=encoding)
    unpickler.names = _NAMES | {key: _guarded(it) for key, it in (functions or {}).items()}
    if fetch is not None:
        unpickler.persistent_load = _Function(fetch)  # type: ignore[method-assign]
    try:
        return _unseal(unpickler.load())
    except NotPlainError as error:
        raise ValueError(
            f"{name} was refused, and nothing in it was run: {error}. If you trust the file, open it with "
            "pickle.load and save its plain parts again."
        ) from None
    except (OSError, UnsupportedError, Warning):  # the last, if warnings are errors
        raise
    except Exception as error:  # a damaged pickle can fail in any way at all
        raise ValueError(
            f"{name} is cut short, damaged or no checkpoint ({type(error).__name__}: {error})"
        ) from error
