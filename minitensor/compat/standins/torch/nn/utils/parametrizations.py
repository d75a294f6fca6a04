"""Weight normalization, as a parametrization."""

from typing import Any

from minitensor._common.weight_norm import WeightNorm

from ..modules import Module
from .parametrize import register_parametrization


class _WeightNorm(Module):
    def __init__(self, ndim: int, dim: int | None) -> None:
        super().__init__()
        self._kept = None if dim is None or dim == -1 else dim % ndim
        self._length = WeightNorm("", [axis for axis in range(ndim) if axis != self._kept]).length

    def forward(self, g: Any, v: Any) -> Any:
        return v / self._length(v) * g

    def right_inverse(self, weight: Any) -> tuple[Any, Any]:
        length = self._length(weight)
        return length.reshape(()) if self._kept is None else length, weight


def weight_norm(module: Any, name: str = "weight", dim: int | None = 0) -> Any:
    """Train a weight as a length for each slice along `dim`, `original0`, and a direction, `original1`."""

    def rename_older_keys(module: Module, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for i, key in enumerate((f"{prefix}{name}_g", f"{prefix}{name}_v")):
            if key in state:
                state[f"{prefix}parametrizations.{name}.original{i}"] = state.pop(key)

    module.register_load_state_dict_pre_hook(rename_older_keys)
    return register_parametrization(module, name, _WeightNorm(getattr(module, name).ndim, dim))
