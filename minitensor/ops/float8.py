"""The product of float8 matrices, which is all the arithmetic that float8 has."""

from typing import NoReturn

import numpy as np

from minitensor._errors import UpstreamWarning, one_of, warn
from minitensor.core.basics import as_type
from minitensor.core.formats import FORMAT_OF, Format, as_format, float8_e4m3fn, float32
from minitensor.core.op import define_op
from minitensor.core.promotion import any_floats
from minitensor.core.rounding import Array, widen
from minitensor.core.summation import contract
from minitensor.core.tensor import describe
from minitensor.device import Device, MatrixUnit
from minitensor.ops.typing import Tensor

from .arguments import api, constant, number
from .layout import swapaxes
from .nn.activations import gelu, relu
from .nn.fused import uncast
from .nn.operands import check_optional

RESTART = 128  # terms. A tensor core keeps so few bits of a float8 sum that cuBLAS moves it into float32.


@define_op("fp8_fp8_half_gemm_fused:scaled_matmul", promote=any_floats, autocast=False)
def scaled_matmul(
    x: Array,
    y: Array,
    x_scale: Array,
    y_scale: Array,
    bias: Array | None,
    *,
    fast: bool,
    dtype: Format,
    unit: MatrixUnit,
) -> Array:
    """`(x @ y) * (x_scale * y_scale) + bias` in float32. If `fast`, the unit never restarts its sum."""
    terms, sums = x.shape[-1], np.zeros((*x.shape[:-1], y.shape[-1]), FORMAT_OF[x.dtype].compute)
    part, length = np.empty_like(sums), RESTART if unit.adder and not fast else max(terms, 1)
    for k in range(0, terms, length):
        contract(unit, x[..., k : k + length], y[..., k : k + length, :], part, x.ndim - 2, 1)
        sums += part
    scaled = sums.astype(np.float64) * (x_scale * y_scale)  # exact, as in a fused multiply-add
    return (scaled + (0.0 if bias is None else widen(bias))).astype(sums.dtype)


@scaled_matmul.derivative("x", "y", "x_scale", "y_scale", "bias", one_step=True)
def _scaled_matmul_refuses(grad: Tensor) -> NoReturn:
    raise NotImplementedError(
        "backward: the derivative for _scaled_mm is not implemented. Call it inside an autograd Function, "
        "whose backward chooses the scales for the gradients' products."
    )


def check_chip(function: str, device: Device) -> None:
    if not device.profile.float8:
        raise RuntimeError(f"{function}: {device} cannot multiply float8; 'l40s', 'h100' and 'gpu' can")


@api(torch_names=False)
def fp8_fp8_half_gemm_fused(
    x: Tensor,
    y: Tensor,
    transpose_x: bool = False,
    transpose_y: bool = False,
    bias: Tensor | None = None,
    scale: float = 1.0,
    output_dtype: str = "float16",
    act: str = "identity",
    name: str | None = None,
) -> Tensor:
    """`act(scale * (x @ y) + bias)` for float8_e4m3fn matrices, or equal batches of them. It has no gradient.

    Args:
        transpose_x, transpose_y: Paddle's kernel is right only with False and True.
        bias: One value for each column, in `output_dtype`.
        output_dtype: "float16" or "bfloat16".
        act: "identity", "relu", or "gelu" in its tanh approximation.

    >>> x = paddle.full([1, 16], 3.0).astype("float8_e4m3fn")
    >>> paddle.linalg.fp8_fp8_half_gemm_fused(x, x, transpose_y=True, scale=0.5).item()
    72.0
    """
    function = "fp8_fp8_half_gemm_fused"
    dtype = as_format(one_of(function, "output_dtype", output_dtype, ("float16", "bfloat16")))
    one_of(function, "act", act, ("identity", "relu", "gelu"))
    check_optional(bias=bias)
    if not x._format is y._format is float8_e4m3fn:
        raise TypeError(f"x and y must be float8_e4m3fn, got {x._format} and {y._format}; use astype()")
    if not 2 <= x.ndim == y.ndim or x.shape[:-2] != y.shape[:-2]:
        raise ValueError(f"expected matrices or equal batches, got {list(x.shape)} and {list(y.shape)}")
    a = swapaxes(x._detached(), -1, -2) if transpose_x else x._detached()
    b = swapaxes(y._detached(), -1, -2) if transpose_y else y._detached()
    if a.shape[-1] != b.shape[-2] or a.shape[-1] % 16:
        raise ValueError(f"x and y must share a k that 16 divides, got {a.shape[-1]} and {b.shape[-2]}")
    if bias is not None and (bias._format, bias._array.shape) != (dtype, b._array.shape[-1:]):
        raise ValueError(f"bias must be {dtype}[{b.shape[-1]}], got {describe(bias)}")
    check_chip(function, device := x._common_device([x, y]))
    if device.place.is_cpu_place():
        warn(f"Paddle's {function} has no CPU kernel; use a GPU", UpstreamWarning)
    if transpose_x or not transpose_y:
        warn(
            f"{function}: Paddle's kernel reads x as [m, k] and y as [n, k] whatever the flags say, so there "
            "this result is wrong. Store them so, and pass transpose_y=True.",
            UpstreamWarning,
        )
    scales = (constant(each, a, float32) for each in (number(scale), 1.0))
    bias = None if bias is None else bias._detached()
    if act == "identity":
        return scaled_matmul(a, b, *scales, bias, fast=False, dtype=dtype)
    with uncast:
        wide = scaled_matmul(a, b, *scales, bias, fast=False, dtype=float32)
        return as_type(relu(wide) if act == "relu" else gelu(wide, approximate=True), dtype)
