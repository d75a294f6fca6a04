"""minitensor's stand-in for Ascend's graph mode. `torch.compile` runs eagerly, so a backend does nothing."""

from collections.abc import Callable
from typing import Any

import torch_npu
from torch._missing import getattr_of

from .configs.compiler_config import CompilerConfig

__all__ = ["CompilerConfig", "get_npu_backend"]
__getattr__ = getattr_of(__name__)


def get_npu_backend(
    *, compiler_config: CompilerConfig | None = None, custom_decompositions: dict[Any, Any] | None = None
) -> Callable[..., Any]:
    """A backend for `torch.compile`, which leaves a graph as it is. The arguments have no effect."""
    return lambda graph, example_inputs: graph
