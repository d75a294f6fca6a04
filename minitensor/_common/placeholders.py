"""Under the runner, every name that upstream has can be imported, since real code imports more than it calls.

The names are data, written by `tools/record_names.py` and read at the first miss. A name that is upstream's
other path to something we have gives that thing. Any other gives a placeholder, which raises when it is used.
"""

import abc
import functools
import importlib
import lzma
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

_FOLDER = Path(__file__).parents[1] / "compat" / "upstream"


class Placeholder(abc.ABCMeta):
    """The type of placeholders. Each is a class, so it can be subclassed, annotated with and compared."""

    _explain: Callable[[str], str]
    _path: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        message = cls._explain(cls._path)
        raise NotImplementedError(
            message if "_path" in vars(cls) else f"{cls.__name__} is built on it: {message}"
        )

    def __getattr__(cls, name: str) -> Any:
        # NumPy would follow `dtype` for ever.
        if name.startswith("_") or name == "dtype" or "_path" not in vars(cls):
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
        return _placeholder(f"{cls._path}.{name}", cls._explain)  # such as a member of an enumeration

    def __getitem__(cls, parameters: Any) -> Any:
        return cls  # as in an annotation

    def __repr__(cls) -> str:
        return f"<{cls._path}, which minitensor lacks>" if "_path" in vars(cls) else super().__repr__()

    __iter__ = __contains__ = __int__ = __float__ = __neg__ = __call__
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __call__
    __lt__ = __le__ = __gt__ = __ge__ = __call__


class _Constant(Placeholder):
    """That of a flag or a number, whose truth we do not know."""

    __bool__ = Placeholder.__call__


@functools.cache
def _placeholder(path: str, explain: Callable[[str], str], kind: str = "") -> Placeholder:
    module, _, name = path.rpartition(".")
    facts = {"_path": path, "_explain": staticmethod(explain), "__module__": module}
    facts["__init_subclass__"] = classmethod(lambda cls, **options: None)
    return (_Constant if kind == "?" else Placeholder)(name, (Exception,) * (kind == "!"), facts)


class KeepsItsNames(ModuleType):
    """A module of ours with an absent one inside it, which Python must not set on it when that is imported.

    It would show in `dir()`, and might replace a function of the same name, as `paddle.amp.auto_cast` would.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if not (isinstance(value, AbsentModule) and value.__name__.endswith(f".{name}")):
            super().__setattr__(name, value)


class AbsentModule(KeepsItsNames):
    """One of upstream's modules of which we have no file. Its names are all found on a miss."""


@functools.cache
def _lines(package: str) -> dict[str, str]:
    file = _FOLDER / f"{package}.txt.xz"
    lines = lzma.decompress(file.read_bytes()).decode().splitlines() if file.exists() else ()
    return dict(line.partition(" ")[::2] for line in lines)


@functools.cache
def _entries(module: str) -> dict[str, tuple[str, list[str]]]:
    """For each name of an upstream module, its kind and the paths that upstream has to it."""
    entries = {}
    for entry in _lines(module.partition(".")[0]).get(module, "").split():
        marked, _, homes = entry.partition("=")
        name = marked.rstrip("/!?")
        entries[name] = marked[len(name) :], homes.split(",") if homes else [f"{module}.{name}"]
    return entries


class Upstream:
    """The names of one dialect's packages.

    `left_out` are modules and names that scripts try to import and do without. A placeholder there would
    turn a script that works into one that fails.
    """

    def __init__(self, explain: Callable[[str], str], left_out: Collection[str] = ()) -> None:
        self._explain, self._left_out = explain, tuple(f"{each}." for each in left_out)

    def has_module(self, name: str) -> bool:
        return name in _lines(name.partition(".")[0]) and not f"{name}.".startswith(self._left_out)

    def is_package(self, module: str) -> bool:
        return any(name.startswith(f"{module}.") for name in _lines(module.partition(".")[0]))

    def find(self, module: str, name: str) -> Any:
        """What `module.name` is under the runner. Raise KeyError if upstream has no such name."""
        kind, homes = _entries(module)[name]
        if any(f"{path}.".startswith(self._left_out) for path in (f"{module}.{name}", *homes)):
            raise KeyError(name)
        if kind == "/" and self.has_module(homes[0]):
            return importlib.import_module(homes[0])
        for home in homes:
            owner, _, member = home.rpartition(".")
            if self.has_module(owner) and member in vars(
                found := sys.modules.get(owner) or importlib.import_module(owner)
            ):
                return vars(found)[member]
        path = next((home for home in homes if home.endswith(f".{name}")), f"{module}.{name}")
        return _placeholder(path, self._explain, kind)
