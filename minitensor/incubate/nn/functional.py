"""The fused ops of language models (`paddle.incubate.nn.functional`). Each computes in float32."""

import math
from typing import Any

from minitensor import ops
from minitensor._errors import UpstreamWarning, warn
from minitensor.core.formats import bfloat16, float32
from minitensor.core.mode import is_grad_enabled
from minitensor.core.tensor import describe
from minitensor.ops.arguments import api, axis_of, number
from minitensor.ops.layout import with_shape
from minitensor.ops.nn.dense import dropout
from minitensor.ops.nn.fused import FLOATS, HALVES, check_same_dtype, kernel_inputs, uncast
from minitensor.ops.nn.gates import swiglu
from minitensor.ops.nn.normalization import layer_norm_op
from minitensor.ops.nn.operands import check_lengths
from minitensor.ops.nn.root_mean_square import rms_norm_op
from minitensor.ops.products import linear_op
from minitensor.ops.typing import Tensor

from ._rotary import fused_rotary_position_embedding

__all__ = [
    "fused_dropout_add", "fused_layer_norm", "fused_linear", "fused_matmul_bias", "fused_rms_norm",
    "fused_rms_norm_ext", "fused_rotary_position_embedding", "swiglu",
]  # fmt: skip

_gemm_epilogue = linear_op.named("fused_gemm_epilogue")
_rms_norm, _rms_norm_ext = map(rms_norm_op.named, ("fused_rms_norm_quant", "fused_rms_norm_ext"))
_layer_norm = layer_norm_op.named("fused_bias_residual_layernorm")


@api(torch_names=False)
def fused_matmul_bias(
    x: Tensor,
    y: Tensor,
    bias: Tensor | None = None,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
) -> Tensor:
    """`x @ y + bias`, rounded once. With a bias, `y` is a matrix, and so is `x` if it is transposed."""
    if bias is None:
        return ops.matmul(x, y, transpose_x, transpose_y)
    if y.ndim != 2 or x.ndim < 2 or (transpose_x and x.ndim > 2):
        raise ValueError(
            f"expected matrices, or a batch of rows and a matrix; got {describe(x)} and {describe(y)}"
        )
    inputs = kernel_inputs(_gemm_epilogue.name, FLOATS, x=x, y=y, bias=bias)
    return _gemm_epilogue(*inputs, flip_x=bool(transpose_x), flip_y=bool(transpose_y))


@api(torch_names=False)
def fused_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    transpose_weight: bool = False,
    name: str | None = None,
) -> Tensor:
    """`x @ weight + bias`. Under `auto_cast` the bias is a half too, on every device."""
    return fused_matmul_bias(x, weight, bias, False, transpose_weight)


@api(torch_names=False)
def fused_dropout_add(
    x: Tensor,
    y: Tensor,
    p: float = 0.5,
    training: bool = True,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """`dropout(x) + y`. Despite the name these are two ops, as in Paddle."""
    return dropout(x, p, training=training, mode=mode) + y


def _norm_start(x: Tensor, axis: int, quant_scale: float, **vectors: Tensor | None) -> int:
    """The first axis to normalize, once the flat weights and biases are seen to fit."""
    if quant_scale > 0:
        raise NotImplementedError(
            f"quantized results are not covered, so quant_scale cannot be {quant_scale}"
        )
    if not x.ndim:
        raise ValueError("x must have at least one axis")
    start = axis_of(axis, x.ndim)
    check_lengths(math.prod(x.shape[start:]), "normalized position", **vectors)
    return start


@uncast
def _unflattened(vector: Tensor | None, x: Tensor, start: int) -> Any:
    return (
        vector if vector is None or start == x.ndim - 1 else with_shape(vector, shape=x._array.shape[start:])
    )


@uncast
def _with_residual(
    x: Tensor, residual: Tensor | None, bias: Tensor | None, start: int, alpha: float
) -> Tensor:
    """The kernels add in the dtype of `x`, so the sum can overflow."""
    check_same_dtype(x=x, residual=residual, bias=bias)
    if residual is not None:
        if residual.shape != x.shape:
            raise ValueError(f"residual must have the shape of x, {describe(x)}, got {describe(residual)}")
        x = x + (residual if alpha == 1 else residual * alpha)
    elif bias is not None:
        warn("the bias is added here, but Paddle ignores it unless there is a residual", UpstreamWarning)
    return x if bias is None else x + _unflattened(bias, x, start)


def _is_recorded(*inputs: Tensor | None) -> bool:
    return is_grad_enabled() and any(x is not None and x._requires_grad for x in inputs)


@api(torch_names=False)
def fused_rms_norm(
    x: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor | None,
    epsilon: float,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: float = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor | None]:
    """RMS norm of `x + residual + bias` over the axes from `begin_norm_axis` on, with flat parameters.

    It returns the result and that sum, or None if there is no residual. Quantizing is refused, and without it
    the other `quant_` arguments have no effect.
    """
    vectors = {"norm_weight": norm_weight, "norm_bias": norm_bias, "bias": bias}
    start = _norm_start(x, begin_norm_axis, quant_scale, **vectors)
    inputs = kernel_inputs(_rms_norm.name, (*HALVES, float32), [float32], x=x, residual=residual, **vectors)
    x, residual, norm_weight, norm_bias, bias = inputs
    check_same_dtype(x=x, norm_weight=norm_weight, norm_bias=norm_bias)
    if _is_recorded(*inputs) and any(each is not None for each in (residual, norm_bias, bias)):
        warn("Paddle has no gradient for fused_rms_norm with a residual or a bias", UpstreamWarning)
    x = _with_residual(x, residual, bias, start, 1)
    parameters = (_unflattened(each, x, start) for each in (norm_weight, norm_bias))
    out, _ = _rms_norm(x, *parameters, start=start, epsilon=number(epsilon), dtype=None)
    return out, None if residual is None else x


@api(torch_names=False)
def fused_rms_norm_ext(
    x: Tensor, scale: Tensor, epsilon: float = 1e-5, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """RMS norm over the last axis, in the dtype of `scale`, and `1 / rms` of each row. No float16."""
    start = _norm_start(x, -1, 0, scale=scale)
    x, scale = kernel_inputs(_rms_norm_ext.name, (bfloat16, float32), x=x, scale=scale)
    if scale._format not in (bfloat16, float32):
        raise TypeError(f"scale must be bfloat16 or float32, got {scale._format}")
    out, inverse_rms = _rms_norm_ext(
        x, scale, None, start=start, epsilon=number(epsilon), dtype=scale._format
    )
    with uncast:
        return out, ops.flatten(inverse_rms)


@api(torch_names=False)
def fused_layer_norm(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    epsilon: float,
    residual_alpha: float = 1.0,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: float = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor | None, Tensor | None, Tensor | None]:
    """Layer norm of `x + residual_alpha * residual + bias`, with flat float32 parameters, for inference.

    It returns the result, that sum if there is a residual, and the mean and variance of each row. With a
    residual and no parameters, the result is the sum itself. Quantizing is refused, as in `fused_rms_norm`.
    """
    vectors = {"norm_weight": norm_weight, "norm_bias": norm_bias, "bias": bias}
    start = _norm_start(x, begin_norm_axis, quant_scale, **vectors)
    inputs = kernel_inputs(_layer_norm.name, (*HALVES, float32), [float32], x=x, residual=residual, **vectors)
    x, residual, norm_weight, norm_bias, bias = inputs
    for each in norm_weight, norm_bias:
        if each is not None and each._format is not float32:
            raise TypeError(f"norm_weight and norm_bias must be float32, got {each._format}")
    if _is_recorded(*inputs):
        warn("Paddle's fused_layer_norm passes no gradient on; to train, use layer_norm", UpstreamWarning)
    x = _with_residual(x, residual, bias, start, number(residual_alpha))
    if residual is not None and norm_weight is None and norm_bias is None:
        return x, None, None, None
    attrs = {"cuts": (start, start, x.ndim), "groups": 1, "epsilon": number(epsilon)}
    out, mean, _, variance = _layer_norm(x, norm_weight, norm_bias, None, None, **attrs)
    with uncast:
        return out, None if residual is None else x, ops.flatten(mean), ops.flatten(variance)
