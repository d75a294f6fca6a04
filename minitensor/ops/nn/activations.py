"""Activation functions. At a corner, each derivative takes the side that Paddle's does."""

import math

import numpy as np

from minitensor._errors import one_of
from minitensor.core.basics import Shape, sum_to
from minitensor.core.mutation import in_place
from minitensor.core.op import define_op
from minitensor.core.promotion import floats
from minitensor.core.rounding import Array, in_float64
from minitensor.ops.arguments import api, axis_of, number, unary
from minitensor.ops.elementary import erf, error_function, exp, logistic, sigmoid, square, tanh
from minitensor.ops.joining import split
from minitensor.ops.layout import with_shape
from minitensor.ops.selection import pick, select
from minitensor.ops.typing import Tensor

from .operands import channel_axis, check_lengths, only_floats
from .softmax import log_softmax, softmax

__all__ = [
    "celu", "elu", "gelu", "glu", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "log_sigmoid",
    "log_softmax", "mish", "prelu", "relu", "relu6", "relu_", "selu", "sigmoid", "silu", "softmax",
    "softplus", "softsign", "swish", "tanh", "tanhshrink",
]  # fmt: skip


@unary("relu", promote=floats)
def relu(x: Array) -> Array:
    """`max(x, 0)`. A NaN stays NaN."""
    return np.maximum(x, 0, order="C")


@define_op("relu_grad:where_positive")
def _where_positive(x: Array, gate: Array) -> Array:
    return np.asarray(np.where(gate > 0, x, 0), order="C")


@relu.derivative("x", one_step=True)
def _relu_dx(grad: Tensor, out: Tensor) -> Tensor:
    return _where_positive(grad, out)


@_where_positive.derivative("x", one_step=True)
def _where_positive_dx(grad: Tensor, gate: Tensor) -> Tensor:
    return _where_positive(grad, gate)


@api(torch_names=False)
def relu_(x: Tensor, name: str | None = None) -> Tensor:
    """`relu` in place. The tensor keeps its dtype, and `auto_cast` does not apply."""
    return in_place(relu, x)


@define_op("leaky_relu", promote=floats)
def leaky_relu_op(x: Array, *, slope: float) -> Array:
    return pick(x < 0, x * slope, x)


@leaky_relu_op.derivative("x")
def _leaky_relu_dx(grad: Tensor, x: Tensor, slope: float) -> Tensor:
    return select(x < 0, grad * slope, grad)


@api(torch_names=False)
def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    return leaky_relu_op(x, slope=number(negative_slope))


@define_op("prelu", promote=only_floats)
def _prelu(x: Array, weight: Array, *, shape: Shape) -> Array:
    """`shape` is that in which the weight broadcasts against `x`."""
    return pick(x > 0, x, x * weight.reshape(shape))


@_prelu.derivative("x")
def _prelu_dx(grad: Tensor, x: Tensor, weight: Tensor, shape: Shape) -> Tensor:
    return select(x > 0, grad, grad * with_shape(weight, shape=shape))


@_prelu.derivative("weight")
def _prelu_dweight(grad: Tensor, x: Tensor, weight_shape: Shape, shape: Shape) -> Tensor:
    return with_shape(sum_to(select(x > 0, 0.0, grad * x), shape=shape), shape=weight_shape)


@api(torch_names=False)
def prelu(x: Tensor, weight: Tensor, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """`leaky_relu` with slopes that can be learnt: one for all of `x`, or one for each channel."""
    if weight._array.shape in ((), (1,)):
        return _prelu(x, weight, shape=())
    axis = channel_axis("prelu", x, data_format)
    check_lengths(x.shape[axis], "channel", weight=weight)
    return _prelu(x, weight, shape=(x.shape[axis],) + (1,) * (x.ndim - axis - 1))


@define_op("brelu:hardtanh", promote=floats)
def _hardtanh(x: Array, *, low: float, high: float) -> Array:
    return np.clip(x, low, high)


@_hardtanh.derivative("x")
def _hardtanh_dx(grad: Tensor, x: Tensor, low: float, high: float) -> Tensor:
    return select((x > low) & (x < high), grad, 0.0)


@api(torch_names=False)
def hardtanh(x: Tensor, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Tensor:
    """Each element, limited to the range from `min` to `max`."""
    if min > max:
        raise ValueError(f"min ({min}) must not be greater than max ({max})")
    return _hardtanh(x, low=number(min), high=number(max))


_relu6 = _hardtanh.named("relu6", label="relu6")


@api(torch_names=False)
def relu6(x: Tensor, name: str | None = None) -> Tensor:
    """Each element, limited to the range from 0 to 6."""
    return _relu6(x, low=0.0, high=6.0)


@define_op("hard_sigmoid:hardsigmoid", promote=floats)
def _hardsigmoid(x: Array, *, slope: float, offset: float) -> Array:
    return np.clip(x * slope + offset, 0, 1)


@_hardsigmoid.derivative("x")
def _hardsigmoid_dx(grad: Tensor, out: Tensor, slope: float) -> Tensor:
    return select((out > 0) & (out < 1), grad * slope, 0.0)


@api(torch_names=False)
def hardsigmoid(x: Tensor, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None) -> Tensor:
    """`slope * x + offset`, limited to the range from 0 to 1."""
    return _hardsigmoid(x, slope=number(slope), offset=number(offset))


@unary("hard_swish:hardswish", promote=floats)
def hardswish(x: Array) -> Array:
    """`x * relu6(x + 3) / 6`."""
    return np.multiply(x, np.clip(x + 3, 0, 6) / 6, order="C")


@hardswish.derivative("x")
def _hardswish_dx(grad: Tensor, x: Tensor) -> Tensor:
    return select(x <= -3, 0.0, select(x >= 3, grad, grad * (x / 3 + 0.5)))


@define_op("elu", promote=floats)
def _elu(x: Array, *, alpha: float, scale: float, width: float) -> Array:
    """ELU, SELU and CELU differ only in these three numbers."""
    return in_float64(lambda x: scale * np.where(x > 0, x, alpha * np.expm1(x / width)), x)


@_elu.derivative("x")
def _elu_dx(grad: Tensor, x: Tensor, alpha: float, scale: float, width: float) -> Tensor:
    curve = exp(select(x > 0, 0.0, x) / width)  # an unused inf would make the second derivative NaN
    return grad * select(x > 0, scale, curve * (scale * alpha / width))


_selu, _celu = (_elu.named(name, label=name) for name in ("selu", "celu"))


@api(torch_names=False)
def elu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return _elu(x, alpha=number(alpha), scale=1.0, width=1.0)


@api(torch_names=False)
def selu(
    x: Tensor, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str | None = None
) -> Tensor:
    """`scale * elu(x, alpha)`."""
    if scale <= 1 or alpha < 0:
        raise ValueError(f"scale must be above 1 and alpha at least 0, got scale={scale} and alpha={alpha}")
    return _selu(x, alpha=number(alpha), scale=number(scale), width=1.0)


@api(torch_names=False)
def celu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise ZeroDivisionError("celu: alpha cannot be 0")
    return _celu(x, alpha=number(alpha), scale=1.0, width=number(alpha))


@define_op("gelu", promote=floats)
def _gelu(x: Array) -> Array:
    x = np.asarray(x, order="C")
    return in_float64(lambda x: x * 0.5 * error_function(np.asarray(x * -math.sqrt(0.5)), math.erfc), x)


@_gelu.derivative("x")
def _gelu_dx(grad: Tensor, x: Tensor) -> Tensor:
    density = exp(x * x * -0.5) / math.sqrt(2 * math.pi)
    return grad * ((1 + erf(x * math.sqrt(0.5))) * 0.5 + x * density)


# The approximation is x * (1 + tanh(u)) / 2, which equals x * sigmoid(2u). These are the coefficients of 2u.
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


@define_op("gelu:tanh_gelu", promote=floats)
def _tanh_gelu(x: Array) -> Array:
    x = np.asarray(x, order="C")
    return in_float64(lambda x: x * logistic(x * (_LINEAR + _CUBIC * x * x)), x)


@_tanh_gelu.derivative("x")
def _tanh_gelu_dx(grad: Tensor, x: Tensor) -> Tensor:
    squared = square(x)
    gate = sigmoid(x * (_LINEAR + _CUBIC * squared))
    return grad * (gate + x * gate * (1 - gate) * (_LINEAR + 3 * _CUBIC * squared))


@api()
def gelu(x: Tensor, approximate: bool | str = False, name: str | None = None) -> Tensor:
    """`x` times the chance that a standard normal is below it. True or "tanh" approximates that by tanh."""
    one_of("gelu", "approximate", approximate, (False, True, "none", "tanh"))
    return _tanh_gelu(x) if approximate in (True, "tanh") else _gelu(x)


@unary("swish", promote=floats)
def swish(x: Array) -> Array:
    """`x * sigmoid(x)`."""
    return in_float64(lambda x: x * logistic(x), np.asarray(x, order="C"))


@swish.derivative("x")
def _swish_dx(grad: Tensor, x: Tensor) -> Tensor:
    gate = sigmoid(x)
    return grad * (gate * (1 + x * (1 - gate)))


_silu = swish.op.named("silu", label="silu")


@api()
def silu(x: Tensor, inplace: bool = False, name: str | None = None) -> Tensor:
    """`x * sigmoid(x)`, written into `x` if `inplace`."""
    return in_place(silu, x) if inplace else _silu(x)


def log_one_plus_exp(x: Array) -> Array:
    """`log(1 + exp(x))` without overflow, for the rules that build on it."""
    if x.dtype == np.float64:
        return np.asarray(np.logaddexp(x, 0))
    # The same formula in steps that NumPy vectorizes. Rounded to float32, the two agree.
    wide = np.array(-np.abs(x), np.float64)
    np.log1p(np.exp(wide, out=wide), out=wide)
    return np.add(wide, np.maximum(x, 0), out=wide).astype(x.dtype)


@define_op("softplus", promote=floats)
def _softplus(x: Array, *, beta: float, threshold: float) -> Array:
    return np.where(x * beta > threshold, x, log_one_plus_exp(x * beta) / beta)


@_softplus.derivative("x")
def _softplus_dx(grad: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor:
    return select(x * beta > threshold, grad, grad * sigmoid(x * beta))


@api()
def softplus(x: Tensor, beta: float = 1, threshold: float = 20, name: str | None = None) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, and simply `x` where `beta * x` is above `threshold`."""
    return _softplus(x, beta=number(beta), threshold=number(threshold))


@unary("logsigmoid:log_sigmoid", promote=floats)
def log_sigmoid(x: Array) -> Array:
    """`log(sigmoid(x))`, which stays finite where the sigmoid itself would round to 0."""
    return -log_one_plus_exp(-x)


@log_sigmoid.derivative("x")
def _log_sigmoid_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad * sigmoid(-x)


@unary("mish", promote=floats)
def mish(x: Array) -> Array:
    """`x * tanh(softplus(x))`."""
    return in_float64(lambda x: x * np.tanh(log_one_plus_exp(x)), x)


@mish.derivative("x")
def _mish_dx(grad: Tensor, x: Tensor) -> Tensor:
    gate = tanh(softplus(x))
    return grad * (gate + x * (1 - gate * gate) * sigmoid(x))


@unary("softsign", promote=floats)
def softsign(x: Array) -> Array:
    """`x / (1 + |x|)`."""
    return x / (1 + np.abs(x))


@softsign.derivative("x")
def _softsign_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad / square(1 + abs(x))


@unary("tanh_shrink:tanhshrink", promote=floats)
def tanhshrink(x: Array) -> Array:
    """`x - tanh(x)`."""
    return in_float64(lambda x: x - np.tanh(x), x)


@tanhshrink.derivative("x")
def _tanhshrink_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad * square(tanh(x))


@api()
def glu(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The first half of `x` along an axis, times the sigmoid of the second half."""
    if not x.ndim or x.shape[axis_of(axis, x.ndim)] % 2:
        raise ValueError(f"axis {axis} must have an even length, but the shape is {list(x.shape)}")
    values, gates = split(x, 2, axis)
    return values * sigmoid(gates)
