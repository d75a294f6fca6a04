"""`paddle` is `minitensor` itself, and each module inside it is minitensor's own, never a second copy."""

import contextlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import minitensor
from minitensor._common.placeholders import KeepsItsNames, Upstream
from minitensor._tensor.missing import MISSING

from ._internals import INTERNALS

_ENGINE = ("compat", "core", "kernels", "ops")


class _Aliases:
    """Finds and loads `paddle.x`. Left alone, Python would run the file of `minitensor.x` a second time."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("paddle."):
            return None
        owner, _, child = name.rpartition(".")
        parent = sys.modules[owner]
        module = vars(parent).get(child)
        public = not child.startswith("_") and not (parent is minitensor and child in _ENGINE)
        if public and isinstance(module, ModuleType) and module.__name__.startswith("minitensor."):
            return ModuleSpec(name, self, loader_state=module.__name__)  # type: ignore[arg-type]
        if public and (
            spec := PathFinder.find_spec(f"{parent.__name__}.{child}", vars(parent).get("__path__", []))
        ):
            return ModuleSpec(name, self, loader_state=spec.name)  # type: ignore[arg-type]
        if MISSING.upstream and MISSING.upstream.has_module(name):
            return MISSING.find_spec(name)
        return MISSING.refuse(name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def get_code(self, name: str) -> Any:
        """For `python -m`."""
        spec: Any = importlib.util.find_spec(name.replace("paddle", "minitensor", 1))
        return spec.loader.get_code(spec.name)

    def exec_module(self, blank: Any) -> None:
        sys.modules[blank.__name__] = module = importlib.import_module(blank.__spec__.loader_state)
        MISSING.exec_module(module)


class _TensorModule(KeepsItsNames):
    """`paddle.tensor` is a function, and a package too."""

    __call__ = staticmethod(minitensor.tensor)


# Paddle imports these, and scripts count on it: setuptools, for one, cannot be imported after pip.
for _name in "setuptools", "PIL.Image":
    with contextlib.suppress(ImportError):
        importlib.import_module(_name)

sys.meta_path.insert(0, _Aliases())
sys.modules["paddle"] = minitensor
MISSING.upstream = Upstream(MISSING.explain, (), INTERNALS)
MISSING.exec_module(minitensor)
for _name in minitensor.__all__:
    MISSING.cover(f"minitensor.{_name}")
vars(minitensor)["__version__"] = minitensor.version.full_version  # trainers branch on it
vars(minitensor)["__git_commit__"] = minitensor.version.commit

_tensor = sys.modules["paddle.tensor"] = _TensorModule("paddle.tensor")
vars(_tensor).update(vars(minitensor.tensor))
MISSING.exec_module(_tensor)
vars(minitensor)["tensor"] = _tensor
