"""The error for a name that upstream has and minitensor lacks. One mechanism serves every dialect."""

import contextlib
import difflib
import dis
import importlib
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .placeholders import ABSENT, AbsentModule, KeepsItsNames, Upstream


@dataclass(eq=False)
class MissingNames:
    """Words that error for one dialect. On `sys.meta_path`, it comes last, so it hears of absent modules."""

    message: str  # with {} for the name
    packages: dict[str, str]  # those that it speaks for, each with the name that users know it by
    upstream: Upstream | None = None  # under the runner, where the placeholders come from

    def _as_upstream(self, path: str) -> str:
        package, dot, rest = path.partition(".")
        return self.packages.get(package, package) + dot + rest

    def explain(self, what: str, known: Iterable[str] = ()) -> str:
        """The message for something missing, such as "torch.fft". `known` are the names beside it."""
        public = [each for each in known if not each.startswith("_")]
        close = difflib.get_close_matches(what.rpartition(".")[2], public, 1, 0.8)
        message = self.message.format(self._as_upstream(what))
        return f"{message} The nearest name is {close[0]}." if close else message

    def getattr_of(self, module: str, **lazy: str) -> Callable[[str], Any]:
        """A module's `__getattr__`. `lazy` are names that it takes, on demand, from the modules given."""

        def missing(name: str) -> Any:
            if name in lazy:
                return getattr(importlib.import_module(lazy[name]), name)
            if self.upstream and name == "__path__" and self.upstream.is_package(self._as_upstream(module)):
                return []
            with contextlib.suppress(KeyError):
                if self.upstream and not name.startswith("__"):
                    return self.upstream.find(self._as_upstream(module), name)
            if name.startswith("__"):
                raise AttributeError(f"module {module!r} has no attribute {name!r}")
            # `from ... import` drops an AttributeError's words, and only its opcode tells it from `hasattr`.
            caller = sys._getframe(1)
            importing = caller.f_code.co_code[caller.f_lasti] == dis.opmap["IMPORT_FROM"]
            if importing and f"{module}.{name}" in sys.modules:  # as Python would, after an AttributeError
                return sys.modules[f"{module}.{name}"]
            message = self.explain(f"{module}.{name}", dir(sys.modules[module]))
            raise (ImportError if importing else AttributeError)(message)

        return missing

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        ours = name.partition(".")[0] in self.packages.values()
        if ours and self.upstream and self.upstream.has_module(name):
            return ModuleSpec(name, self, origin=ABSENT)  # type: ignore[arg-type]
        return self.refuse(name) if name.partition(".")[0] in self.packages else None

    def refuse(self, name: str) -> Any:
        """For a finder: raise for a module that does not exist."""
        if (asking := sys._getframe(2).f_back) and asking.f_code.co_name == "find_spec":
            return None  # `importlib.util.find_spec` only asks
        known = getattr(sys.modules.get(name.rpartition(".")[0]), "__all__", ())
        raise ModuleNotFoundError(self.explain(name, known), name=name)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        if type(parent := sys.modules[spec.name.rpartition(".")[0]]) is ModuleType:
            parent.__class__ = KeepsItsNames
        return AbsentModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).setdefault("__getattr__", self.getattr_of(module.__name__))
        if self.upstream and isinstance(module, AbsentModule):
            vars(module).update(self.upstream.real_names(module.__name__))

    def cover(self, package: str) -> None:
        """Answer for each module of a package that has been imported, unless it does so itself."""
        for name, module in list(sys.modules.items()):
            if f"{name}.".startswith(f"{package}.") and "._" not in name:
                self.exec_module(module)


def namespaces(module: ModuleType) -> Iterator[ModuleType]:
    """A public namespace, then those inside it."""
    yield module
    for name in module.__all__:
        inner = vars(module).get(name)
        if isinstance(inner, ModuleType) and inner.__name__ == f"{module.__name__}.{name}":
            yield from namespaces(inner)
