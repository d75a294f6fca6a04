"""Weights that a hook computes from other parameters before each call."""

from typing import Any, TypeVar

from minitensor._common.spectral_norm import SpectralNorm
from minitensor._common.weight_norm import WeightNorm
from minitensor.core.mode import no_grad

from ..._random import randn
from ..._tensor import Tensor
from .. import functional as F
from ..modules import Module
from ..parameter import Parameter

M = TypeVar("M", bound=Module)


class _SpectralNorm(SpectralNorm):
    def refine(self, matrix: Tensor, u: Tensor, v: Tensor) -> None:
        v.copy_(F.normalize(matrix.t().mv(u), dim=0, eps=self.eps))
        u.copy_(F.normalize(matrix.mv(v), dim=0, eps=self.eps))


def _handles(module: Module, kind: Any, name: str) -> list[Any]:
    hooks: Any = module._forward_pre_hooks
    return [handle for handle, hook in hooks.items() if isinstance(hook, kind) and hook.name == name]


def _take(module: Module, kind: type, name: str) -> Parameter:
    if _handles(module, kind, name):
        raise RuntimeError(f"Cannot register two such hooks on the same parameter {name}")
    return module.get_parameter(name)


def _install(module: M, hook: Any, **parameters: Parameter) -> M:
    delattr(module, hook.name)
    for part, parameter in parameters.items():
        module.register_parameter(f"{hook.name}_{part}", parameter)
    with no_grad():
        hook(module, None)
    module.register_forward_pre_hook(hook)
    return module


def _remove(module: M, kind: type, name: str, parts: tuple[str, ...]) -> M:
    for handle in _handles(module, kind, name):
        module._forward_pre_hooks.pop(handle)(module, None)
        for part in parts:
            delattr(module, f"{name}_{part}")
        setattr(module, name, Parameter(getattr(module, name)))
        return module
    raise ValueError(f"there is no such norm of {name!r} in {module}")


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Train a weight as a direction, `name_v`, and a length for each slice along `dim`, `name_g`."""
    weight = _take(module, WeightNorm, name)
    kept = None if dim is None or dim == -1 else dim % weight.ndim
    hook = WeightNorm(name, [axis for axis in range(weight.ndim) if axis != kept])
    length = hook.length(weight.data)
    return _install(
        module, hook, g=Parameter(length.reshape(()) if kept is None else length), v=Parameter(weight)
    )


def spectral_norm(
    module: M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> M:
    """Keep a weight's largest singular value at 1. `name_orig` is trained, and `dim` is its output axis."""
    weight = _take(module, _SpectralNorm, name)
    hook = _SpectralNorm(
        name, n_power_iterations, eps, int(getattr(module, "transposed", 0)) if dim is None else dim
    )
    for part, length in zip("uv", hook.matrix(weight).shape, strict=True):
        start = randn(length, dtype=weight._format, device=weight.device)
        module.register_buffer(f"{name}_{part}", F.normalize(start, dim=0, eps=eps))
    _install(module, hook, orig=weight)
    setattr(module, name, weight.data)  # so that initializing `module.weight` afterwards still reaches it
    return module


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Make the weight a plain parameter again, with the values that it has now."""
    return _remove(module, WeightNorm, name, ("g", "v"))


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Make the weight a plain parameter again, with the values that it has now."""
    return _remove(module, _SpectralNorm, name, ("orig", "u", "v"))
