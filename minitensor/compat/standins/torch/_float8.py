"""`torch._scaled_mm`. On a GPU, it refuses what cuBLAS does."""

from minitensor.core.basics import as_type
from minitensor.core.formats import Format, bfloat16, float8_e5m2, float16, float32
from minitensor.core.tensor import describe
from minitensor.ops.float8 import check_chip, scaled_matmul

from ._calls import plain
from ._casting import uncast
from ._dtypes import DType, checked
from ._missing import lacks
from ._tensor import Tensor


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise RuntimeError(f"_scaled_mm: {problem}")


def _is_column_major(x: Tensor) -> bool:
    return x.stride(0) == 1 and x.stride(1) >= x.shape[0]


def _check_for_cublas(a: Tensor, b: Tensor, bias: Tensor | None, dtype: Format) -> None:
    _require(not (b.shape[0] % 16 or b.shape[1] % 16), f"mat2 shape {tuple(b.shape)} must be divisible by 16")
    _require(
        not a._format is b._format is float8_e5m2,
        "Multiplication of two Float8_e5m2 matrices is not supported",
    )
    _require(
        not (a.numel() and b.numel())
        or (_is_column_major(b) and (a.is_contiguous() or not _is_column_major(a))),
        "Only multiplication of row-major and column-major matrices is supported by cuBLASLt; "
        "pass input.contiguous() and mat2.t().contiguous().t()",
    )
    _require(dtype.compute == float32.compute, f"cuBLASLt cannot give a result in {dtype}")
    _require(
        dtype is not float8_e5m2 or float8_e5m2 in (a._format, b._format),
        "cuBLASLt gives float8_e5m2 only if an input has it",
    )
    if bias is not None:
        _require(dtype is not float32, "Bias is not supported when out_dtype is set to Float32")
        allowed = (float16, bfloat16) if dtype.is_float8 else (dtype,)
        _require(bias._format in allowed, f"bias must be {' or '.join(map(str, allowed))}, got {bias.dtype}")


@plain
def _scaled_mm(
    input: Tensor,
    mat2: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: DType | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    """`(input * scale_a) @ (mat2 * scale_b) + bias` for float8 matrices. It has no derivative.

    The scales are single numbers, or a column and a row. `scale_result` multiplies a float8 result on a GPU.
    Unless `use_fast_accum`, tensor cores restart their sum every 128 terms.
    """
    a, b, dtype = input, mat2, checked(out_dtype, input._format)
    shown = f"{describe(a)} and {describe(b)}"
    _require(a.ndim == b.ndim == 2 and a.shape[1] == b.shape[0], f"{shown} cannot be multiplied")
    _require(a._format.is_float8 and b._format.is_float8, f"expected float8 matrices, got {shown}")
    _require(dtype.is_float, f"out_dtype must be a float, got {dtype}")
    given = [each for each in (b, scale_a, scale_b, bias, scale_result) if each is not None]
    _require(
        all(each._device is a._device for each in given), "Expected all tensors to be on the same device"
    )
    check_chip("_scaled_mm", a._device)
    scales = f"{describe(scale_a)} and {describe(scale_b)}"
    _require(scale_a._format is scale_b._format is float32, f"the scales must be float32, got {scales}")
    if scale_a.numel() == scale_b.numel() == 1:
        scale_a, scale_b = scale_a.reshape(()), scale_b.reshape(())
    elif (scale_a.shape, scale_b.shape) == ((a.shape[0], 1), (1, b.shape[1])):
        _require(a.is_cpu or not dtype.is_float8, "row-wise scaling needs an out_dtype of 16 or 32 bits")
    else:
        raise lacks(f"_scaled_mm with the scales {scales}, which are neither single nor a column and a row")
    if bias is not None:
        _require(bias.numel() == b.shape[1], f"Bias must be size {b.shape[1]} but got {bias.numel()}")
        bias = bias.reshape(-1)
    if scale_result is not None:
        _require(
            scale_result.numel() == 1 and scale_result._format is float32,
            "scale_result must be a float scalar",
        )
    if not a.is_cpu:
        _check_for_cublas(a, b, bias, dtype)
    if a.is_cpu or not dtype.is_float8:
        return scaled_matmul(a, b, scale_a, scale_b, bias, fast=bool(use_fast_accum), dtype=dtype)
    with uncast:
        wide = scaled_matmul(a, b, scale_a, scale_b, bias, fast=bool(use_fast_accum), dtype=float32)
        wide = wide if scale_result is None else wide * scale_result.reshape(())
        # cuBLAS saturates, as a cast to float8_e4m3fn does by itself.
        return as_type(wide.clamp(dtype.min, dtype.max) if dtype.has_inf else wide, dtype)
