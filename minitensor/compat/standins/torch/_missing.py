"""What is said of a name of torch's, torch_npu's or APEX's that we lack, and the placeholder for it."""

import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from minitensor._common.missing import MissingNames
from minitensor._common.placeholders import Upstream
from minitensor._errors import UpstreamWarning, warn
from minitensor.compat._standins import FOLDER, NAMES

# Scripts try to import these, and do without them. Most of APEX's need its CUDA kernels.
_LEFT_OUT = (
    "apex.contrib.groupbn", "apex.contrib.multihead_attn", "apex.contrib.optimizers", "apex.contrib.xentropy",
    "apex.mlp", "apex.normalization",
)  # fmt: skip

_MISSING = MissingNames(
    "minitensor's stand-in does not have {}. docs/dialects.md lists what it covers.",
    {name: name for name in NAMES},
)
INTERNALS: dict[str, Any] = {}  # what we have for upstream's private names, by their paths
UPSTREAM = _MISSING.upstream = Upstream(_MISSING.explain, _LEFT_OUT, INTERNALS)
explain, getattr_of = _MISSING.explain, _MISSING.getattr_of


class _Covering(SourceFileLoader):
    """Loads a module inside a stand-in, and has it answer for the names that it lacks."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        inside = path and name.partition(".")[0] in NAMES and next(iter(path)).startswith(str(FOLDER))
        spec = PathFinder.find_spec(name, path) if inside else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _MISSING.exec_module(module)


sys.meta_path[:] = [_Covering, *sys.meta_path, _MISSING]


def torch_refuses(problem: str) -> None:
    """Warn of a call that has a sound result here, but that torch does not take."""
    warn(f"{problem}. It works here, but torch raises an error.", UpstreamWarning)


def lacks(what: str) -> NotImplementedError:
    """The error to raise for an option that is not covered: `raise lacks("torch.sort(out=...)")`."""
    return NotImplementedError(explain(what))
