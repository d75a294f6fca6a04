"""The engine's ops whose rules or derivatives differ in torch."""

from typing import Any

import numpy as np

from minitensor import ops
from minitensor.core.op import Op
from minitensor.core.rounding import Array
from minitensor.ops.nn import activations, dense, losses
from minitensor.ops.selection import select
from minitensor.ops.typing import Tensor


def _twin(op: Op, **changes: Any) -> Op:
    return op.named(op.name, derivatives=list(op.derivatives), **changes)


leaky_relu = _twin(activations.leaky_relu_op)


@leaky_relu.derivative("x")
def _leaky_relu_dx(grad: Tensor, x: Tensor, slope: float) -> Tensor:
    """At 0, torch takes the left side."""
    return select(x > 0, grad, grad * slope)


def _rows(weight: Array, ids: Array, *, padding: int | None, by_frequency: bool) -> Array:
    """The padding row gets no gradient, but is looked up like any other."""
    try:
        return dense.embedding_op.rule(weight, ids, padding=None, by_frequency=by_frequency)
    except ValueError as error:
        raise IndexError(f"index out of range in self: {error}") from None


embedding = _twin(dense.embedding_op, rule=_rows)


def _kl_div(x: Array, label: Array, *, log_target: bool) -> Array:
    """torch masks nothing: a negative target gives NaN, and so does a target of 0 where `x` is -inf."""
    loss = losses.kl_div_op.rule(x, label, log_target=log_target)
    return loss if log_target else np.where((label < 0) | ((label == 0) & ~np.isfinite(x)), np.nan, loss)


# In torch, the targets of these losses get gradients too.
kl_div = _twin(losses.kl_div_op, rule=_kl_div)
binary_cross_entropy = _twin(losses.bce_op)
with_logits = _twin(losses.bce_with_logits_op)


@kl_div.derivative("x")
def _kl_div_dx(grad: Tensor, label: Tensor, log_target: bool) -> Tensor:
    return -grad * (ops.exp(label) if log_target else label)


@kl_div.derivative("label")
def _kl_div_dlabel(grad: Tensor, x: Tensor, label: Tensor, log_target: bool) -> Tensor:
    return grad * (ops.exp(label) * (label + 1 - x) if log_target else ops.log(label) + 1 - x)


@binary_cross_entropy.derivative("label")
def _binary_cross_entropy_dlabel(grad: Tensor, x: Tensor) -> Tensor:
    return grad * (ops.log1p(-x) - ops.log(x))


npu_binary_cross_entropy = _twin(binary_cross_entropy, rule=losses.unchecked_bce)  # it checks no values


@with_logits.derivative("label")
def _with_logits_dlabel(grad: Tensor, x: Tensor, pos_weight: Tensor | None) -> Tensor:
    return grad * (-x if pos_weight is None else (1 - pos_weight) * activations.log_sigmoid(x) - x)
