"""Softmax fused with the step before it or after it, which so cannot overflow a half."""

import numpy as np

from minitensor.core.formats import bool_
from minitensor.core.op import define_op
from minitensor.core.promotion import any_floats
from minitensor.core.rounding import Array
from minitensor.core.summation import total
from minitensor.ops.selection import select
from minitensor.ops.typing import Tensor

from .softmax import _log_softmax, _softmax, _softmax_dx


@define_op("fused_softmax_mask:masked_softmax", promote=any_floats)
def masked_softmax(x: Array, mask: Array | None, *, scale: float) -> Array:
    """A mask of floats is added, one of bools puts -10000 where it is True, and None is the causal mask."""
    if mask is None:
        scores = np.where(np.tri(*x.shape[-2:]), x * scale, -np.inf)
    else:
        scores = np.where(mask, -1e4, x * scale) if mask.dtype == bool else x * scale + mask.astype(x.dtype)
    return _softmax.on_arrays(scores, axis=-1)


@masked_softmax.derivative("x")
def _masked_softmax_dx(grad: Tensor, out: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    grad = _softmax_dx(grad, out, -1) * scale
    return select(mask, 0.0, grad) if mask is not None and mask._format is bool_ else grad


@define_op("softmax_with_cross_entropy:dense_cross_entropy", promote=any_floats)
def dense_cross_entropy(x: Array, labels: Array) -> Array:
    return -total(labels * _log_softmax.on_arrays(x, axis=-1), (x.ndim - 1,))


@dense_cross_entropy.derivative("x")
def _dense_cross_entropy_dx(grad: Tensor, x: Tensor, labels: Tensor) -> Tensor:
    """Ascend's formula. It is the true derivative only where the labels sum to 1."""
    return (_softmax(x, axis=-1) - labels) * grad[..., None]
