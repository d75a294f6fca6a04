"""Softmax and its logarithm. Both subtract the largest element first, so that `exp` cannot overflow."""

import numpy as np

from minitensor.core.basics import as_type
from minitensor.core.formats import DTypeLike, as_format
from minitensor.core.op import Op, define_op
from minitensor.core.promotion import floats
from minitensor.core.rounding import Array, in_float64
from minitensor.core.summation import total
from minitensor.ops import reduction
from minitensor.ops.arguments import api, axis_of
from minitensor.ops.elementary import exp
from minitensor.ops.typing import Tensor


def _shifted(x: Array, axis: int) -> Array:
    """`x` less its largest element along `axis`. A 0-d input becomes a vector, so that it has that axis."""
    x = np.ascontiguousarray(x)
    return x - np.maximum.reduce(x, axis, keepdims=True, initial=-np.inf)


@define_op("softmax", promote=floats)
def _softmax(x: Array, *, axis: int) -> Array:
    powers = in_float64(np.exp, _shifted(x, axis))
    return (powers / total(powers, (axis,), True)).reshape(x.shape)


@_softmax.derivative("x")
def _softmax_dx(grad: Tensor, out: Tensor, axis: int) -> Tensor:
    return out * (grad - reduction.sum(grad * out, axis, keepdim=True))


@define_op("log_softmax", promote=floats)
def _log_softmax(x: Array, *, axis: int) -> Array:
    shifted = _shifted(x, axis)
    return (shifted - in_float64(np.log, total(in_float64(np.exp, shifted), (axis,), True))).reshape(x.shape)


@_log_softmax.derivative("x")
def _log_softmax_dx(grad: Tensor, out: Tensor, axis: int) -> Tensor:
    return grad - exp(out) * reduction.sum(grad, axis, keepdim=True)


def _along(op: Op, x: Tensor, axis: int, dtype: DTypeLike | None) -> Tensor:
    return op(x if dtype is None else as_type(x, as_format(dtype)), axis=axis_of(axis, x.ndim))


@api(out=True)
def softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`exp(x) / sum(exp(x))` along an axis, after casting `x` to `dtype` if one is given."""
    return _along(_softmax, x, axis, dtype)


@api()
def log_softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`log(softmax(x))` as one op, which stays finite where the softmax itself would round to 0."""
    return _along(_log_softmax, x, axis, dtype)
