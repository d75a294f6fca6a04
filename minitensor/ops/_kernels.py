"""Which kernel stands in for which rule or derivative, and for which inputs.

Nothing here changes a result. A kernel gets arrays that are not widened, the first of them a float16,
bfloat16 or float32 one with elements. It returns the rounded result, or None to leave the call to the rule.
That of a derivative is also told the dtype to round to. Both kernel and rule give C-contiguous arrays.
"""

import functools
import math
from typing import Any

import numpy as np

from minitensor import kernels
from minitensor.core import basics
from minitensor.core.basics import Shape
from minitensor.core.formats import FORMAT_OF
from minitensor.core.op import Op
from minitensor.core.rounding import Array, ignore_float_errors, round_nearest
from minitensor.core.summation import point_for

from . import arithmetic, elementary, selection
from .nn import activations, classification, dense, normalization, pools, softmax
from .nn.windows import channels_first, in_format

# ---- Elementwise


def _arithmetic(name: str, commutes: bool, x: Any, y: Any) -> Array | None:
    if commutes and type(y) is np.ndarray and getattr(x, "size", 1) < y.size:
        x, y = y, x
    if type(x) is not np.ndarray or x.dtype not in kernels.IN_FLOAT32 or not x.size:
        return None
    # In float32, NumPy needs one pass too, so only threads gain. And its result keeps the inputs' layout.
    if x.dtype == np.float32 and (x.size < 1 << 17 or not (x.flags.carray and np.asarray(y).flags.carray)):
        return None
    y = y if isinstance(y, np.ndarray) else np.array(y, np.float32)
    return _pointwise(name, x.dtype, x, y)


for _op, _name in (basics.add, "add"), (arithmetic._multiply, "multiply"):
    _op.add_kernel(functools.partial(_arithmetic, _name, True))
for _op, _name in (arithmetic._subtract, "subtract"), (arithmetic._divide, "divide"):
    _op.add_kernel(functools.partial(_arithmetic, _name, False))


def _pointwise(name: str, dtype: np.dtype, *operands: Any) -> Array | None:
    return kernels.pointwise.apply(getattr(kernels.pointwise, name), dtype, *operands)


activations.relu.op.add_kernel(lambda x: _pointwise("relu", x.dtype, x))
activations._where_positive.add_kernel(lambda x, gate: _pointwise("where_positive", x.dtype, x, gate))
activations.hardswish.op.add_kernel(lambda x: _pointwise("hardswish", x.dtype, x))
activations.hardswish.op.add_kernel(functools.partial(_pointwise, "hardswish_gradient"), "x")


@selection._where.add_kernel
def _where(x: Array, y: Array, condition: Array) -> Array | None:
    fits = all(it.flags.carray and it.shape in ((), condition.shape) for it in (x, y, condition))
    fits = fits and condition.size >= 1024 and condition.dtype.kind == "b" and x.dtype == y.dtype
    return kernels.pointwise.where(condition, x, y) if fits else None


# A half has only 65,536 values, so a costly function of one is computed for them all, once.


@ignore_float_errors
def _every(half: np.dtype) -> Array:
    return np.arange(1 << 16, dtype=np.uint16).view(half).astype(np.float32)


@functools.lru_cache(64)
@ignore_float_errors
def _values(op: Op, half: np.dtype, **attrs: float) -> Array:
    return round_nearest(op.rule(_every(half), **attrs), FORMAT_OF[half])


@functools.cache
def _slopes(name: str, half: np.dtype) -> Any:
    return _pointwise(name, np.dtype(np.float32), np.ones(1 << 16, np.float32), _every(half))


def _costly(op: Op, name: str | None, x: Array, **attrs: float) -> Array | None:
    if x.itemsize != 2:
        return _pointwise(name, x.dtype, x) if name else None
    # Attributes may change with each call, and each time need a new table. The cache takes -0 for 0.
    if attrs and (x.size < 1 << 13 or 0 in attrs.values()):
        return None
    return kernels.pointwise.look_up(_values(op, x.dtype, **attrs), x)


def _costly_gradient(name: str, dtype: np.dtype, grad: Array, x: Array) -> Array | None:
    """Of one that is `grad` times a function of `x`."""
    if x.itemsize != 2:
        return _pointwise(name, dtype, grad, x)
    return _pointwise("multiply", dtype, grad, kernels.pointwise.look_up(_slopes(name, x.dtype), x))


_COSTLY = {  # and the function in `kernels.pointwise`, if any, that serves for float32
    elementary.sigmoid.op: "sigmoid",
    elementary.tanh.op: "tanh",
    elementary.exp.op: "exponential",
    elementary.erf.op: "erf",
    activations._gelu: "gelu",
    activations._tanh_gelu: "tanh_gelu",
    activations.swish.op: "silu",
    activations.leaky_relu_op: None,
    activations._elu: None,
    activations._softplus: None,
    activations.log_sigmoid.op: None,
    activations.mish.op: None,
}
for _op in _COSTLY:
    _op.add_kernel(functools.partial(_costly, _op, _COSTLY[_op]))
for _op in activations._gelu, activations._tanh_gelu, activations.swish.op:
    _op.add_kernel(functools.partial(_costly_gradient, f"{_COSTLY[_op]}_gradient"), "x")


@dense._dropout.add_kernel
def _dropout(x: Array, keep: Array | None, *, factor: float) -> Array | None:
    return None if keep is None else _pointwise("where_positive", x.dtype, x, keep.view(np.uint8), factor)


# ---- Sums


@functools.lru_cache(256)
def _as_channels(whole: Shape, shape: Shape) -> Shape | None:
    """`whole` as five axes, if those that are kept lie side by side, as in a bias's gradient."""
    padded = (1,) * (len(whole) - len(shape)) + shape
    kept = [axis for axis, length in enumerate(padded) if length > 1]
    if not kept or padded[kept[0] : kept[-1] + 1] != whole[kept[0] : kept[-1] + 1]:
        return None
    return math.prod(whole[: kept[0]]), 1, 1, math.prod(shape), math.prod(whole[kept[-1] + 1 :])


@basics.sum_to.add_kernel
def _sum_to(x: Array, *, shape: Shape) -> Array | None:
    blocks = _as_channels(x.shape, shape)
    return _by_channel(x, blocks, x.dtype, shape) if blocks else None


def _by_channel(x: Array, blocks: Shape, dtype: np.dtype, shape: Shape, *standardized: Any) -> Array | None:
    samples, before, _, _, after = blocks
    sums = kernels.sums.by_channel(x, blocks, dtype, point_for(samples * before * after), *standardized)
    return None if sums is None else sums.reshape(shape)


# ---- Softmax and cross-entropy


def _softmax_forward(log: bool, x: Array, *, axis: int) -> Array | None:
    fits = x.ndim and axis in (-1, x.ndim - 1)
    return kernels.softmax.forward(x, log, point_for(x.shape[axis])) if fits else None


def _softmax_backward(log: bool, dtype: np.dtype, grad: Array, out: Array, axis: int) -> Array | None:
    fits = axis == out.ndim - 1
    return kernels.softmax.backward(grad, out, log, dtype, point_for(out.shape[axis])) if fits else None


for _op, _log in (softmax._softmax, False), (softmax._log_softmax, True):
    _op.add_kernel(functools.partial(_softmax_forward, _log))
    _op.add_kernel(functools.partial(_softmax_backward, _log), "x")


def _cross_entropy(
    dtype: np.dtype,
    grad: Array | None,
    x: Array,
    label: Array,
    axis: int,
    ignore_index: int,
    from_logits: bool,
) -> Array | None:
    if not (from_logits and axis == x.ndim - 1 and label.shape == (*x.shape[:-1], 1)):
        return None
    label = label.astype(np.int64, copy=False)
    return kernels.softmax.cross_entropy(grad, x, label, ignore_index, dtype, point_for(x.shape[axis]))


classification._hard_cross_entropy.add_kernel(
    lambda x, label, **attrs: _cross_entropy(x.dtype, None, x, label, **attrs)
)
classification._hard_cross_entropy.add_kernel(_cross_entropy, "x")


# ---- Norms


@normalization._norm.add_kernel
def _norm(
    x: Array, weight: Any, bias: Any, mean: Any, variance: Any, *, cuts: Any, groups: int, epsilon: float
) -> Any:
    blocks = normalization._five_axes(x.shape, cuts, groups)
    fixed, channels = None if mean is None else (mean, variance), blocks[2] * blocks[3]
    if not kernels.norm.fits(blocks) or math.prod(blocks) != x.size:
        return None
    if any(each is not None and each.size != channels for each in (weight, bias)):
        return None
    return kernels.norm.forward(x, weight, bias, fixed, blocks, epsilon, _point_in_group(blocks))


def _point_in_group(blocks: Shape) -> float:
    _, before, _, width, after = blocks
    return point_for(before * width * after)


def _norm_dx(
    dtype: np.dtype,
    grad: Array,
    x: Array,
    weight: Any,
    mean: Array,
    inverse_std: Array,
    fixed: Any,
    cuts: Any,
    groups: int,
    epsilon: float,
) -> Array | None:
    blocks = normalization._five_axes(x.shape, cuts, groups)
    if fixed is not None or not kernels.norm.fits(blocks):
        return None
    return kernels.norm.backward(grad, x, weight, mean, inverse_std, blocks, dtype, _point_in_group(blocks))


def _norm_dweight(
    dtype: np.dtype,
    grad: Array,
    x: Array,
    shape: Shape,
    mean: Array,
    inverse_std: Array,
    fixed: Any,
    cuts: Any,
    groups: int,
    epsilon: float,
) -> Array | None:
    blocks, standardized = normalization._five_axes(x.shape, cuts, groups), (x, mean, inverse_std)
    return _by_channel(grad, blocks, dtype, shape, standardized)


def _norm_dbias(dtype: np.dtype, grad: Array, shape: Shape, cuts: Any, groups: int) -> Array | None:
    blocks = normalization._five_axes(grad.shape, cuts, groups)
    return _by_channel(grad, blocks, dtype, shape)


for _kernel, _name in (_norm_dx, "x"), (_norm_dweight, "weight"), (_norm_dbias, "bias"):
    normalization._norm.add_kernel(_kernel, _name)


# ---- Max pooling


@pools.max_pool.add_kernel
def _max_pool(x: Array, *, pool: Any, channels_last: bool, as_mask: bool) -> Any:
    x = channels_first(x, channels_last)
    if (places := pools._places(pool, x.shape[2:])).min() < 0:
        return None
    best, winner = kernels.pooling.forward(x, places, np.int32 if as_mask else places.dtype)
    return in_format(best, channels_last), winner


@pools._to_winners.add_kernel
def _to_winners(y: Array, winner: Array, *, size: Shape, channels_last: bool) -> Array | None:
    if (y := channels_first(y, channels_last)).shape != winner.shape:
        return None
    return in_format(kernels.pooling.backward(y, winner, size), channels_last)
