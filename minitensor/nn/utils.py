"""Clipping gradients by hand, parameters as one vector, and weight and spectral norm (`paddle.nn.utils`)."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from minitensor import ops
from minitensor._common.spectral_norm import SpectralNorm
from minitensor._common.weight_norm import WeightNorm
from minitensor._errors import UpstreamWarning, one_of, warn
from minitensor._tensor import Tensor
from minitensor._tensor.creation import zeros
from minitensor._tensor.random import randn
from minitensor.core.mode import switch
from minitensor.core.mutation import overwrite
from minitensor.core.rounding import round_to
from minitensor.core.tensor import describe
from minitensor.ops.arguments import api, axis_of, check_tensor, tensor_list
from minitensor.ops.nn.clipping import limit_norm

from ._conv import Conv1DTranspose, Conv2DTranspose, Conv3DTranspose
from ._dense import Linear
from ._layer import Layer
from .functional import normalize
from .initializer import Assign
from .parameters import ParamAttr

__all__ = [
    "clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "remove_weight_norm", "spectral_norm",
    "vector_to_parameters", "weight_norm",
]  # fmt: skip

_outside_graph = switch(grad_enabled=False, policy=None)


def _gradients(parameters: Iterable[Tensor] | Tensor) -> list[Any]:
    tensors = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    for tensor in tensors:
        check_tensor("each parameter", tensor)
    return [tensor.grad for tensor in tensors if tensor.grad is not None]


def _limit(name: str, value: float) -> float:
    if not float(value) >= 0:
        raise ValueError(f"{name} must not be negative, got {value}")
    return float(value)


@api()
def clip_grad_norm_(
    parameters: Iterable[Tensor] | Tensor,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Any:
    """Scale the gradients in place so that their joint norm is at most `max_norm`. Return the norm before.

    With a `GradScaler`, call its `unscale_` first.
    """
    one_of("clip_grad_norm_", "norm_type", norm_type, (math.inf, 0, 1, 2))
    if isinstance(parameters, Iterator):
        warn("Paddle's clip_grad_norm_ clips nothing if given an iterator; pass a list", UpstreamWarning)
    grads, max_norm = _gradients(parameters), _limit("max_norm", max_norm)
    return limit_norm(grads, max_norm, float(norm_type), error_if_nonfinite) if grads else zeros([])


@api()
@_outside_graph
def clip_grad_value_(parameters: Iterable[Tensor] | Tensor, clip_value: float) -> None:
    """Limit each element of the gradients to within `clip_value` of 0, in place."""
    limit = _limit("clip_value", clip_value)
    for grad in _gradients(parameters):
        overwrite(grad, ops.clip(grad, -limit, limit)._array)


@api()
@_outside_graph
def parameters_to_vector(parameters: Iterable[Tensor], name: str | None = None) -> Any:
    """A copy of all their values as one vector, which is a new leaf."""
    tensors = tensor_list("parameters", list(parameters))
    return ops.concat([ops.flatten(tensor) for tensor in tensors]).requires_grad_()


@api()
def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor], name: str | None = None) -> None:
    """Copy the start of a vector into the parameters, one after another. They keep their dtypes."""
    check_tensor("vec", vec)
    tensors = tensor_list("parameters", list(parameters))
    needed = sum(tensor._array.size for tensor in tensors)
    if vec.ndim != 1 or len(vec) < needed:
        raise ValueError(f"expected a vector of at least {needed} elements, got {describe(vec)}")
    rest = vec._read().copy()
    for tensor in tensors:
        values, rest = rest[: tensor._array.size], rest[tensor._array.size :]
        overwrite(tensor, round_to(values, tensor._format).reshape(tensor._array.shape))


def _hooks_for(layer: Layer, name: str) -> list[tuple[Any, WeightNorm]]:
    if not isinstance(layer, Layer):
        raise TypeError(f"layer must be a Layer, got {type(layer).__name__}")
    hooks = layer._forward_pre_hooks.items()
    return [(handle, hook) for handle, hook in hooks if isinstance(hook, WeightNorm) and hook.name == name]


def _add_copy(layer: Layer, name: str, values: Any, trainable: bool) -> None:
    attr = ParamAttr(initializer=Assign(values), trainable=trainable)
    setattr(layer, name, layer.create_parameter(values.shape, attr, values._format, device=values._device))


@api(torch_names=False)
def weight_norm(layer: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Train a weight as a direction, `name_v`, and a length for each slice along `dim`, `name_g`.

    With None, or as in Paddle -1, there is one length for the whole weight.
    """
    if _hooks_for(layer, name):
        raise RuntimeError(f"weight_norm: {name} has been normalized already")
    weight = layer.get_parameter(name)
    kept = None if dim in (None, -1) else axis_of(dim, weight.ndim)
    hook = WeightNorm(name, [axis for axis in range(weight.ndim) if axis != kept])
    with _outside_graph:
        length = ops.reshape(hook.length(weight), [] if kept is None else [-1])
    delattr(layer, name)
    _add_copy(layer, f"{name}_v", weight, weight.trainable)
    _add_copy(layer, f"{name}_g", length, weight.trainable)
    hook(layer, ())
    layer.register_forward_pre_hook(hook)
    return layer


@api()
@_outside_graph
def remove_weight_norm(layer: Layer, name: str = "weight") -> Layer:
    """Make the weight a plain parameter again, with the values that it has now."""
    for handle, hook in _hooks_for(layer, name):
        hook(layer, ())
        _add_copy(layer, name, getattr(layer, name), layer.get_parameter(f"{name}_v").trainable)
        delattr(layer, f"{name}_v")
        delattr(layer, f"{name}_g")
        handle.remove()
        return layer
    raise ValueError(f"weight_norm was not applied to {type(layer).__name__}.{name}")


class _SpectralNorm(SpectralNorm):
    def refine(self, matrix: Any, u: Any, v: Any) -> None:
        for new, old, flip in (v, u, True), (u, v, False):
            unit = normalize(ops.matmul(matrix, old, transpose_x=flip), axis=0, epsilon=self.eps)
            overwrite(new, round_to(unit._array, new._format))


@api(torch_names=False)
def spectral_norm(
    layer: Layer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Layer:
    """Keep a weight's largest singular value at 1. `name_orig` is trained, and `dim` is its output axis.

    Each call in training refines the estimate, which the buffers `name_u` and `name_v` hold.
    """
    if n_power_iterations < 1:
        raise ValueError(f"n_power_iterations must be positive, got {n_power_iterations}")
    if hasattr(layer, f"{name}_orig"):
        raise RuntimeError(f"spectral_norm: {name} has been normalized already")
    weight = layer.get_parameter(name)
    if dim is None:
        dim = int(isinstance(layer, Linear | Conv1DTranspose | Conv2DTranspose | Conv3DTranspose))
    hook = _SpectralNorm(name, n_power_iterations, eps, axis_of(dim, weight.ndim))
    delattr(layer, name)
    layer.add_parameter(f"{name}_orig", weight)
    setattr(layer, name, weight * 1.0)
    for part, length in zip("uv", hook.matrix(weight).shape, strict=True):
        start = randn([length], weight.dtype).to(weight.place)
        layer.register_buffer(f"{name}_{part}", normalize(start, axis=0, epsilon=eps))
    layer.register_forward_pre_hook(hook)
    return layer
