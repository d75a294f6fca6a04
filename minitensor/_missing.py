"""The error for a name of Paddle's that minitensor lacks."""

import difflib
import dis
import functools
import sys
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any, NoReturn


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


class _NoSuchModule:
    """The last finder that Python asks, so it hears only of modules that do not exist."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        owner, _, child = name.rpartition(".")
        asking = sys._getframe(1).f_back  # `importlib.util.find_spec` only asks, and must get None
        if name.startswith("minitensor.") and asking and asking.f_code.co_name != "find_spec":
            known = getattr(sys.modules.get(owner), "__all__", ())
            raise ModuleNotFoundError(
                explain(owner.replace("minitensor", "paddle", 1), child, known), name=name
            )


def explain_missing_names(package: str) -> None:
    """Give each public namespace a `__getattr__` that says what is the matter, and do so for imports."""
    sys.meta_path.append(_NoSuchModule())
    for module in namespaces(sys.modules[package]):
        vars(module).setdefault("__getattr__", functools.partial(refuse, module.__name__))


def refuse(module: str, name: str) -> NoReturn:
    """Raise for a name that a namespace lacks."""
    if name.startswith("_"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    caller = sys._getframe(1)
    if caller.f_code.co_name == "__getattr__" and caller.f_back is not None:
        caller = caller.f_back
    # `from ... import` would put words of its own in place of an AttributeError's.
    importing = caller.f_code.co_code[caller.f_lasti] == dis.opmap["IMPORT_FROM"]
    message = explain(module.replace("minitensor", "paddle", 1), name, sys.modules[module].__all__)
    raise (ImportError if importing else AttributeError)(message)
