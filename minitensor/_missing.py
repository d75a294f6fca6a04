"""The error for a name of Paddle's that minitensor lacks."""

import difflib
import dis
import sys
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import NoReturn


def explain(owner: str, name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, [each for each in known if not each.startswith("_")], 1, 0.8)
    return (
        f"minitensor does not have {owner}.{name}. It covers a part of Paddle's API, which docs/api.md lists."
        + (f" The nearest name is {close[0]}." if close else "")
    )


def namespaces(module: ModuleType) -> Iterator[ModuleType]:
    """A public namespace, then those inside it."""
    yield module
    for name in module.__all__:
        inner = vars(module).get(name)
        if isinstance(inner, ModuleType) and inner.__name__ == f"{module.__name__}.{name}":
            yield from namespaces(inner)


def explain_missing_names(package: str) -> None:
    """Give each public namespace a `__getattr__` that says what is the matter."""
    for module in namespaces(sys.modules[package]):
        vars(module).setdefault("__getattr__", _getattr_of(module))


def _getattr_of(module: ModuleType) -> Callable[[str], NoReturn]:
    def missing(name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        # `from ... import` would put words of its own in place of an AttributeError's.
        caller = sys._getframe(1)
        importing = caller.f_code.co_code[caller.f_lasti] == dis.opmap["IMPORT_FROM"]
        owner = module.__name__.replace("minitensor", "paddle", 1)
        raise (ImportError if importing else AttributeError)(explain(owner, name, module.__all__))

    return missing
