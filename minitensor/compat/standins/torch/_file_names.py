"""The names that real torch has for our classes and functions, and which of them a file may use unlisted."""

import functools
import importlib.util
import inspect
import sys
from collections.abc import Collection, Mapping
from typing import Any

from minitensor._common.files.vocabulary import Vocabulary, is_ours
from minitensor._errors import LIBRARY

from . import _methods, nn, optim
from ._file_layers import from_torch
from ._tensor import Tensor

_RESNETS = "torchvision.models.resnet"


@functools.cache
def _own() -> dict[str, Any]:
    """Layers, optimizers and schedules, and the mathematics that a layer may keep as its activation."""
    homes = {
        name: f"torch.nn.modules.{file}" for file, names in nn.modules.HOMES.items() for name in names.split()
    }
    layers = [getattr(nn, name) for name in vars(nn.modules)["__all__"]]
    layers += nn.modules.linear.NonDynamicallyQuantizableLinear, nn.DataParallel
    functions = {
        name: it
        for name, it in vars(nn.functional).items()
        if inspect.isfunction(it) and it.__module__.startswith(("torch.nn.functional.", "torch._pointwise"))
    }  # and none of the helpers that it imports
    optimizers = {name: it for name, it in vars(optim).items() if isinstance(it, type)}
    schedules = optim.lr_scheduler
    return {
        **{f"{homes.get(it.__name__, it.__module__)}.{it.__name__}": it for it in layers},
        **{f"torch.optim.{name.lower()}.{name}": it for name, it in optimizers.items()},
        **{f"{schedules.__name__}.{name}": getattr(schedules, name) for name in schedules.__all__},
        **{f"torch.{name}": it for name, it in _methods.FUNCTIONS.items()},
        **{f"torch.nn.functional.{name}": it for name, it in functions.items()},
        # Where torch has those that it writes in C++.
        **{f"torch._C._VariableFunctionsClass.{k}": it for k, it in (functions | _methods.FUNCTIONS).items()},
        **{f"torch._C._nn.{name}": it for name, it in functions.items()},
        "torch._C._nn.log_sigmoid": nn.functional.logsigmoid,
    }


class TorchNames(Vocabulary):
    def __init__(self, functions: Mapping[str, Any]) -> None:
        super().__init__(functions)
        self.values |= {"torch.Tensor": Tensor, "torch.nn.parameter.Parameter": nn.Parameter}

    def public(self) -> Mapping[str, Any]:
        resnets = vars(sys.modules[_RESNETS]) if _RESNETS in sys.modules else {}
        names = "BasicBlock", "Bottleneck", "ResNet"
        return _own() | {f"{_RESNETS}.{name}": resnets[name] for name in names if is_ours(resnets.get(name))}

    def is_trusted(self, path: str, value: Any) -> bool:
        return True

    def learn(self, names: Collection[str]) -> str:
        if any(name.startswith(_RESNETS) for name in names):
            spec = importlib.util.find_spec("torchvision")  # a project may have one of its own
            if spec and str(spec.origin).startswith(LIBRARY):
                importlib.import_module(_RESNETS)
        return super().learn(names)

    def adapt(self, obj: Any, state: Any) -> Any:
        is_usual = isinstance(obj, nn.Module) and isinstance(state, dict) and "_modules" in state
        return from_torch(obj, state) if is_usual else state
