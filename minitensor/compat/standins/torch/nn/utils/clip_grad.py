"""Clipping gradients in place. With a `GradScaler`, call its `unscale_` first. `foreach` has no effect."""

import functools
import inspect
import math
from collections.abc import Iterable

from minitensor._errors import warn
from minitensor.core.mode import no_grad
from minitensor.ops.nn.clipping import check_finite_norm, limit_norm, scale_gradients, total_norm

from ..._creation import zeros
from ..._dtypes import promote
from ..._tensor import Tensor

Tensors = Iterable[Tensor] | Tensor


def _listed(tensors: Tensors) -> list[Tensor]:
    found = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    if not found and inspect.isgenerator(tensors):
        warn("`parameters` is an empty generator, no gradient clipping will occur.")
    return found


def _gradients(parameters: Tensors) -> list[Tensor]:
    return [each.grad for each in _listed(parameters) if each.grad is not None]


def _limit(
    tensors: list[Tensor], max_norm: float, norm_type: float | str, error_if_nonfinite: bool
) -> Tensor:
    if not tensors:
        return zeros(())
    p, dtype = float(norm_type), functools.reduce(promote, (each._format for each in tensors))
    if not any(each._format.is_narrow for each in tensors):
        return limit_norm(tensors, max_norm, p, error_if_nonfinite)
    # torch holds each tensor's norm in that tensor's dtype. One that overflows there makes every gradient 0.
    norms = [total_norm([each], p).to(each._format).to(dtype) for each in tensors]
    norm = total_norm(norms, p).to(dtype)
    check_finite_norm(norm.item(), p, error_if_nonfinite)
    if not norm.item() + 1e-6 <= max_norm:
        scale_gradients(tensors, (max_norm / (norm + 1e-6)).item())
    return norm


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`. Return the norm from before."""
    return _limit(_gradients(parameters), float(max_norm), norm_type, error_if_nonfinite)


clip_grad_norm = clip_grad_norm_


def get_total_norm(
    tensors: Tensors,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors as one vector."""
    return _limit(
        [each.detach().clone() for each in _listed(tensors)], math.inf, norm_type, error_if_nonfinite
    )


def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """The second half of `clip_grad_norm_`, given the result of `get_total_norm`."""
    if not total_norm.item() + 1e-6 <= max_norm:
        scale_gradients(_gradients(parameters), (max_norm / (total_norm + 1e-6)).item())


@no_grad()
def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Limit each element of the gradients to within `clip_value` of 0."""
    for grad in _gradients(parameters):
        grad.clamp_(-float(clip_value), float(clip_value))
