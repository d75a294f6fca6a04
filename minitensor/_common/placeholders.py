"""Under the runner, every name that upstream has can be imported, since real code imports more than it calls.

The names are data, written by `tools/record_names.py` and read at the first miss. A name that is upstream's
other path to something we have gives that thing. Any other gives a placeholder, which raises when it is used.
"""

import ast
import functools
import importlib.util
import linecache
import lzma
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn, Union

_FOLDER = Path(__file__).parents[1] / "compat" / "upstream"
ABSENT = "absent from minitensor"  # the origin of such a module


class Placeholder:
    """What stands for a function, class or constant that we lack.

    It can be subclassed, annotated with and compared. It is no class itself, since its metaclass would then
    clash with that of a subclass's other bases.
    """

    def __init__(self, path: str, explain: Callable[[str], str]) -> None:
        self._path, self._explain = path, explain
        self.__module__, _, self.__name__ = path.rpartition(".")
        self.__qualname__ = self.__name__

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(self._explain(self._path))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1)
        if linecache.getline(caller.f_code.co_filename, caller.f_lineno).lstrip().startswith("@"):
            return self  # what it decorates fails when that is used, and not when its module is imported
        self._refuse()

    @functools.cached_property
    def _class(self) -> type:
        def refuse(cls: type, *args: Any, **kwargs: Any) -> NoReturn:
            raise NotImplementedError(f"{cls.__name__} is built on it: {self._explain(self._path)}")

        return type(self.__name__, (), {"__new__": refuse, "__init_subclass__": lambda cls, **options: None})

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        return (self._class,)

    def __subclasscheck__(self, cls: type) -> bool:
        return issubclass(cls, self._class)

    def __instancecheck__(self, value: Any) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "dtype":  # NumPy would follow `dtype` for ever
            raise AttributeError(f"{self!r} has no attribute {name!r}")
        return _placeholder(f"{self._path}.{name}", self._explain)  # such as a member of an enumeration

    def __getitem__(self, parameters: Any) -> Any:
        return self  # as in an annotation

    def __or__(self, other: Any) -> Any:
        return Union[self, other]  # noqa: UP007

    def __deepcopy__(self, memo: Any) -> Any:
        return self

    def __repr__(self) -> str:
        return f"<{self._path}, which minitensor lacks>"

    __ror__ = __or__
    __iter__ = __contains__ = __int__ = __float__ = __neg__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = _refuse


class _Constant(Placeholder):
    """That of a tuple or a text, whose truth we do not know."""

    __bool__ = Placeholder._refuse


@functools.cache
def _placeholder(path: str, explain: Callable[[str], str], kind: str = "") -> Any:
    if kind == "!":  # `except` takes only a true class, and an exception's is whole without a body
        module, _, name = path.rpartition(".")
        return type(name, (Exception,), {"__module__": module})
    return (_Constant if kind == "?" else Placeholder)(path, explain)


class KeepsItsNames(ModuleType):
    """A module of ours with an absent one inside it, which Python must not set on it when that is imported.

    It would show in `dir()`, and might replace a function of the same name, as `paddle.amp.auto_cast` would.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if not (isinstance(value, AbsentModule) and value.__name__.endswith(f".{name}")):
            super().__setattr__(name, value)


class AbsentModule(KeepsItsNames):
    """One of upstream's modules of which we have no file. Its placeholders are found on a miss."""


@functools.cache
def _lines(package: str) -> dict[str, str]:
    file = _FOLDER / f"{package}.txt.xz"
    lines = lzma.decompress(file.read_bytes()).decode().splitlines() if file.exists() else ()
    return dict(line.partition(" ")[::2] for line in lines)


@functools.cache
def _packages(package: str) -> set[str]:
    return {module.rpartition(".")[0] for module in _lines(package)}


@functools.cache
def _entries(module: str) -> dict[str, tuple[str, list[str]]]:
    """For each name of an upstream module, its kind, and upstream's paths to it or its value."""
    entries = {}
    for entry in _lines(module.partition(".")[0]).get(module, "").split():
        marked, _, homes = entry.partition("=")
        name = marked.rstrip("/!?")
        entries[name] = marked[len(name) :], homes.split(",") if homes else [f"{module}.{name}"]
    return entries


class Upstream:
    """The names of one dialect's packages.

    `left_out` are modules and names that scripts try to import and do without. A placeholder there would
    turn a script that works into one that fails. `internals` are what we have for upstream's private names,
    by their paths.
    """

    def __init__(
        self, explain: Callable[[str], str], left_out: Collection[str], internals: Mapping[str, Any]
    ) -> None:
        self._explain, self._left_out = explain, tuple(f"{each}." for each in left_out)
        self._internals = internals

    @functools.cached_property
    def _internal_homes(self) -> dict[str, Any]:
        """The internals by all of upstream's paths to them. A build without CUDA lacks some."""
        found: dict[str, Any] = {}
        for path, value in self._internals.items():
            module, _, name = path.rpartition(".")
            found |= dict.fromkeys([path, *_entries(module).get(name, ("", ()))[1]], value)
        return found

    def has_module(self, name: str) -> bool:
        return name in _lines(name.partition(".")[0]) and not f"{name}.".startswith(self._left_out)

    def is_package(self, module: str) -> bool:
        return module in _packages(module.partition(".")[0])

    def find(self, module: str, name: str) -> Any:
        """What `module.name` is under the runner. Raise KeyError if upstream has no such name."""
        if f"{module}.{name}" in self._internals:
            return self._internals[f"{module}.{name}"]
        kind, homes = _entries(module)[name]
        if any(f"{path}.".startswith(self._left_out) for path in (f"{module}.{name}", *homes)):
            raise KeyError(name)
        if kind == "?" and homes != [f"{module}.{name}"]:
            return ast.literal_eval(homes[0])
        if kind == "/" and self.has_module(homes[0]):
            return importlib.import_module(homes[0])
        for value in self._ours(homes):
            return value
        named = [home for home in homes if home.endswith(f".{name}")] or [f"{module}.{name}"]
        path = min(named, key=lambda home: (home.count("."), "._" in home))
        return _placeholder(path, self._explain, kind)

    def functions(self, module: str) -> dict[str, Any]:
        """What `find` gives for each of a module's public names in lower case, other than modules."""
        names = [name for name, (kind, _) in _entries(module).items() if not kind and name[0].islower()]
        return {name: self.find(module, name) for name in names}

    def real_names(self, module: str) -> dict[str, Any]:
        """Those of an absent module's names for which we have the real thing. Scripts search `__dict__`."""
        entries = _entries(module).items()
        return {name: it for name, (kind, homes) in entries if not kind for it in self._ours(homes)}

    def _ours(self, homes: list[str]) -> list[Any]:
        """What we have at the first of these paths that has anything, if one does."""
        for home in homes:
            if home in self._internal_homes:
                return [self._internal_homes[home]]
            owner, _, member = home.rpartition(".")
            if (module := self._own_module(owner)) and member in vars(module):
                return [vars(module)[member]]
        return []

    def _own_module(self, name: str) -> ModuleType | None:
        """The module, unless it is absent. No absent one is imported, since each would bring many more."""
        if (
            name.partition(".")[0] in sys.stdlib_module_names
        ):  # scripts take `List` from `torch.jit.annotations`
            return importlib.import_module(name)
        if name not in sys.modules and self.has_module(name) and self._own_module(name.rpartition(".")[0]):
            spec = importlib.util.find_spec(name)
            if spec and spec.origin != ABSENT:
                return importlib.import_module(name)
        module = sys.modules.get(name)
        return None if isinstance(module, AbsentModule) else module
