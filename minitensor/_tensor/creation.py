"""Making tensors. `auto_cast` does not apply here, and no device raises its flag.

Everywhere, `name` and `pin_memory` have no effect.
"""

import math
import operator
from math import e, inf, nan, pi
from typing import Any

import numpy as np

from minitensor._common.conversion import from_bits, to_array
from minitensor.core import basics, mutation
from minitensor.core.formats import (
    DTypeLike,
    Format,
    as_format,
    bfloat16,
    bool_,
    format_or_default,
    int64,
    refuse_float8,
)
from minitensor.core.mode import is_grad_enabled, switch
from minitensor.core.observers import notify, observers, round_constant
from minitensor.core.rounding import Array, ignore_float_errors, round_to
from minitensor.core.tensor import Number
from minitensor.device import DeviceLike, resolve
from minitensor.ops.arguments import Ints, api, index_dtype, integers, number, spread_api
from minitensor.ops.typing import Tensor as AnyTensor

from .dtypes import PADDLE
from .sharing import from_dlpack, from_numpy, to_dlpack
from .tensor import Tensor

__all__ = [
    "arange", "as_tensor", "assign", "e", "empty", "empty_like", "eye", "from_dlpack", "from_numpy", "full",
    "full_like", "inf", "is_tensor", "linspace", "logspace", "nan", "newaxis", "ones", "ones_like", "pi",
    "tensor", "to_dlpack", "to_tensor", "tolist", "tril_indices", "triu_indices", "zeros", "zeros_like",
]  # fmt: skip


newaxis = None


def leaf(array: Array, device: DeviceLike = None, requires_grad: bool = False) -> Tensor:
    """A new tensor that owns `array`."""
    tensor = Tensor._wrap(array, resolve(device))
    tensor._requires_grad = bool(requires_grad)
    return tensor


def lengths(shape: Ints) -> tuple[int, ...]:
    """The shape of a new tensor."""
    sizes = integers(shape)
    if min(sizes, default=0) < 0:
        raise ValueError(f"no length in a shape may be negative, got {list(sizes)}")
    return sizes


@api(obj="x")
def is_tensor(x: Any) -> bool:
    """Whether `x` is a Tensor."""
    return isinstance(x, Tensor)


@api()
def tolist(x: AnyTensor) -> Any:
    """The values as nested Python lists."""
    return x.tolist()


@api()
def to_tensor(
    data: Any, dtype: DTypeLike | None = None, place: DeviceLike = None, stop_gradient: bool = True
) -> Tensor:
    """A copy of a number, nested lists, an array or a tensor.

    Python floats get the default dtype, and arrays keep theirs. A uint16 array holds bfloat16 bits,
    unless another dtype is asked for, and an int8 array holds float8 bits if that is asked for.
    """
    dtype = None if dtype is None else as_format(dtype)
    if isinstance(data, np.ndarray) and data.dtype == np.uint16 and dtype not in (None, bfloat16):
        data = data.astype(np.int32)
    return leaf(to_array(from_bits(data, dtype), dtype, PADDLE.clamped), place, not stop_gradient)


@api()
def tensor(
    data: Any,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`to_tensor` under torch's names."""
    return to_tensor(data, dtype, device, not requires_grad)


as_tensor = tensor


@api()
def assign(x: Any, output: Tensor | None = None) -> Tensor:
    """A copy of `x`, a tensor or data, put into `output` if that is given. A parameter stays a leaf."""
    is_parameter = isinstance(output, Tensor) and output.is_leaf and not output.stop_gradient
    with switch(grad_enabled=is_grad_enabled() and not is_parameter):
        if isinstance(x, Tensor):
            result = basics.clone(x)
        elif isinstance(x, np.ndarray) or not isinstance(output, Tensor):
            result = to_tensor(np.array([x] if np.isscalar(x) else x))  # as in Paddle, floats become float64
        else:
            result = to_tensor([x] if np.isscalar(x) else x, output._format)
        if output is None:
            return result
        return mutation.write_out(
            output, basics.on_device(result, getattr(output, "_device", result._device))
        )


@api(out=True, size="shape")
def full(
    shape: Ints,
    fill_value: Number | Tensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor filled with one value. Its dtype is the default float type, or bool for a bool."""
    value = float(fill_value) if isinstance(fill_value, str) else number(fill_value)
    dtype = bool_ if dtype is None and isinstance(value, bool) else format_or_default(dtype)
    result = leaf(np.full(lengths(shape), to_array(value, dtype, PADDLE.clamped)), device, requires_grad)
    if observers:
        notify("on_fill", result)
    return result


@spread_api("shape", out=True, size="shape")
def zeros(
    shape: Ints,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor of zeros."""
    return leaf(np.full(lengths(shape), 0, format_or_default(dtype).storage), device, requires_grad)


@api()
def zeros_like(
    x: AnyTensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor of zeros, with the shape, dtype and device of `x`."""
    return full_like(x, 0, dtype, device=device, requires_grad=requires_grad)


@spread_api("shape", out=True, size="shape")
def ones(
    shape: Ints,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor of ones."""
    return leaf(np.full(lengths(shape), 1, format_or_default(dtype).storage), device, requires_grad)


@api()
def ones_like(
    x: AnyTensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor of ones, with the shape, dtype and device of `x`."""
    return full_like(x, 1, dtype, device=device, requires_grad=requires_grad)


@spread_api("shape", out=True, size="shape")
def empty(
    shape: Ints,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor to be filled later."""
    return leaf(np.full(lengths(shape), 0, format_or_default(dtype).storage), device, requires_grad)


@api()
def empty_like(
    x: AnyTensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor to be filled later, with the shape, dtype and device of `x`."""
    return full_like(x, 0, dtype, device=device, requires_grad=requires_grad)


@api()
def full_like(
    x: AnyTensor,
    fill_value: Number | Tensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor filled with one value, with the shape, dtype and device of `x`."""
    dtype, device = x._format if dtype is None else dtype, device or x._device
    return full(x._array.shape, fill_value, dtype, device=device, requires_grad=requires_grad)


@api(out=True)
def arange(
    start: Number | Tensor = 0,
    end: Number | Tensor | None = None,
    step: Number | Tensor = 1,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    name: str | None = None,
) -> Tensor:
    """`start`, `start + step`, and so on, short of `end`. It is int64 unless one of them is a float."""
    first, last, stride = map(number, (0, start, step) if end is None else (start, end, step))
    if not stride or not all(map(math.isfinite, (first, last, stride))):
        raise ValueError(f"the bounds must be finite and the step not 0, got {first}, {last} and {stride}")
    whole = float not in map(type, (first, last, stride))
    result: Format = int64 if dtype is None and whole else refuse_float8("arange", format_or_default(dtype))
    count = len(range(int(first), int(last), int(stride))) if whole else math.ceil((last - first) / stride)
    return leaf(round_constant(first + np.arange(count) * stride, result), device, requires_grad)


@api(out=True, end="stop", steps="num")
def linspace(
    start: Number | Tensor,
    stop: Number | Tensor,
    num: int | Tensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, both included."""
    values = np.linspace(number(start), number(stop), operator.index(num))
    return leaf(
        round_constant(values, refuse_float8("linspace", format_or_default(dtype))), device, requires_grad
    )


@api()
def logspace(
    start: Number | Tensor,
    stop: Number | Tensor,
    num: int | Tensor,
    base: Number | Tensor = 10.0,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`base` to the power of `linspace(start, stop, num)`."""
    values = ignore_float_errors(np.logspace)(
        number(start), number(stop), operator.index(num), base=number(base)
    )
    return leaf(round_to(values, refuse_float8("logspace", format_or_default(dtype))))


@api()
def tril_indices(row: int, col: int, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The rows and the columns of the elements that `tril` keeps."""
    row, col = lengths([row, row if col is None else col])
    return leaf(round_to(np.array(np.tril_indices(row, offset, col)), index_dtype(dtype)))


@api()
def triu_indices(row: int, col: int | None = None, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The rows and the columns of the elements that `triu` keeps."""
    row, col = lengths([row, row if col is None else col])
    return leaf(round_to(np.array(np.triu_indices(row, offset, col)), index_dtype(dtype)))


@api(out=True, n="num_rows", m="num_columns")
def eye(
    num_rows: int,
    num_columns: int | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A matrix with ones on its diagonal, and zeros elsewhere."""
    rows, columns = lengths([num_rows, num_rows if num_columns is None else num_columns])
    return leaf(np.eye(rows, columns, dtype=format_or_default(dtype).storage), device, requires_grad)
