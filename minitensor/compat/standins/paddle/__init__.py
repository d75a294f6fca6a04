"""`paddle` is `minitensor` itself, and each module inside it is minitensor's own, never a second copy."""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import minitensor
from minitensor._tensor.missing import MISSING

_INTERNAL = ("compat", "core", "kernels", "ops")


class _Aliases:
    """Finds and loads `paddle.x`. Left alone, Python would run the file of `minitensor.x` a second time."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("paddle."):
            return None
        owner, _, child = name.rpartition(".")
        parent = sys.modules[owner]
        module = vars(parent).get(child)
        public = not child.startswith("_") and not (parent is minitensor and child in _INTERNAL)
        if public and isinstance(module, ModuleType) and module.__name__.startswith("minitensor."):
            return ModuleSpec(name, self, loader_state=module.__name__)  # type: ignore[arg-type]
        if public and (spec := importlib.util.find_spec(f"{parent.__name__}.{child}")):
            return ModuleSpec(name, self, loader_state=spec.name)  # type: ignore[arg-type]
        raise ModuleNotFoundError(MISSING.explain(name, getattr(parent, "__all__", ())), name=name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, blank: Any) -> None:
        sys.modules[blank.__name__] = importlib.import_module(blank.__spec__.loader_state)


sys.meta_path.insert(0, _Aliases())
sys.modules["paddle"] = minitensor
