"""The errors for whatever the stand-ins for torch and its companions lack."""

import difflib
import dis
import importlib
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from minitensor.compat._standins import NAMES

# Scripts import these at the top, for an option that is seldom chosen. They fail only when a name is used.
_EMPTY = (
    "apex.fp16_utils",
    "torch.hub",
    "torch.onnx",
    "torch.utils.model_zoo",
    "torch_npu.profiler",
)


def explain(what: str, known: Iterable[str] = ()) -> str:
    """The message for something missing, such as "torch.fft". `known` are the names beside it."""
    name = what.rpartition(".")[2]
    close = difflib.get_close_matches(name, [each for each in known if not each.startswith("_")], 1, 0.8)
    return f"minitensor's stand-in does not have {what}. docs/dialects.md lists what it covers." + (
        f" The nearest name is {close[0]}." if close else ""
    )


def lacks(what: str) -> NotImplementedError:
    """The error to raise for an option that is not covered: `raise lacks("torch.sort(out=...)")`."""
    return NotImplementedError(explain(what))


def getattr_of(module: str, **plug_ins: str) -> Callable[[str], Any]:
    """What says so when a namespace lacks a name: `__getattr__ = getattr_of(__name__)`.

    `plug_ins` are names that it gets once another package, which each one names, has been imported.
    """

    def missing(name: str) -> Any:
        if name in plug_ins:
            return getattr(importlib.import_module(plug_ins[name]), name)
        if name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        # `from ... import` would put words of its own in place of an AttributeError's.
        caller = sys._getframe(1)
        importing = caller.f_code.co_code[caller.f_lasti] == dis.opmap["IMPORT_FROM"]
        raise (ImportError if importing else AttributeError)(
            explain(f"{module}.{name}", vars(sys.modules[module]))
        )

    return missing


class _NoSuchModule:
    """The last finder that Python asks, so it hears only of modules that do not exist."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in _EMPTY:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        if name.partition(".")[0] in NAMES:
            raise ModuleNotFoundError(explain(name), name=name)
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave it to Python."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = getattr_of(module.__name__)


sys.meta_path.append(_NoSuchModule())
