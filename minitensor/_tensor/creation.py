"""Making tensors. `auto_cast` does not apply here, and no device raises its flag.

Everywhere, `name` and `pin_memory` have no effect.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from minitensor.core import basics, mutation
from minitensor.core.dtypes import DType, DTypeLike, as_dtype, bool_, dtype_or_default, int64
from minitensor.core.rounding import Array, round_to
from minitensor.core.tensor import Number
from minitensor.core.tensor import Tensor as AnyTensor
from minitensor.device._registry import DeviceLike, resolve
from minitensor.ops.arguments import Ints, api, integers, number

from .conversion import to_array
from .tensor import Tensor

__all__ = [
    "arange",
    "assign",
    "empty",
    "empty_like",
    "eye",
    "from_numpy",
    "full",
    "full_like",
    "is_floating_point",
    "is_tensor",
    "linspace",
    "ones",
    "ones_like",
    "tensor",
    "to_tensor",
    "zeros",
    "zeros_like",
]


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


def is_tensor(x: Any) -> bool:
    """Whether `x` is a Tensor."""
    return isinstance(x, Tensor)


@api()
def is_floating_point(x: AnyTensor) -> bool:
    """Whether the dtype of `x` is a float."""
    return x.dtype._is_float


@api()
def to_tensor(
    data: Any, dtype: DTypeLike | None = None, place: DeviceLike = None, stop_gradient: bool = True
) -> Tensor:
    """A copy of a number, nested lists, an array or a tensor.

    Python floats get the default dtype, and arrays keep theirs. A uint16 array holds bfloat16 bits.
    """
    return leaf(to_array(data, None if dtype is None else as_dtype(dtype)), place, not stop_gradient)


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


@api()
def from_numpy(ndarray: Array) -> Tensor:
    """A tensor on the host that shares the array's memory."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"expected a NumPy array, got {type(ndarray).__name__}; use to_tensor")
    storage = as_dtype(ndarray.dtype)._numpy
    if not (ndarray.flags.behaved and ndarray.dtype.isnative):
        raise ValueError(
            "the array must be writable, aligned and in native byte order; use to_tensor to copy it"
        )
    return leaf(np.asarray(ndarray).view(storage), "cpu")


@api()
def assign(x: Any, output: Tensor | None = None) -> Tensor:
    """A copy of `x`, a tensor or data, put into `output` if that is given."""
    result: Any = basics.clone(x) if isinstance(x, Tensor) else to_tensor([x] if np.isscalar(x) else x)
    return result if output is None else mutation.write_out(output, result)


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
    dtype = bool_ if dtype is None and isinstance(value, bool) else dtype_or_default(dtype)
    return leaf(np.full(lengths(shape), to_array(value, dtype)), device, requires_grad)


def _filler(title: str, value: int, doc: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def of_shape(
        shape: Ints,
        dtype: DTypeLike | None = None,
        name: str | None = None,
        *,
        device: DeviceLike = None,
        requires_grad: bool = False,
        pin_memory: bool = False,
    ) -> Tensor:
        return leaf(np.full(lengths(shape), value, dtype_or_default(dtype)._numpy), device, requires_grad)

    def like(
        x: AnyTensor,
        dtype: DTypeLike | None = None,
        name: str | None = None,
        *,
        device: DeviceLike = None,
        requires_grad: bool = False,
        pin_memory: bool = False,
    ) -> Tensor:
        return full_like(x, value, dtype, device=device, requires_grad=requires_grad)

    of_shape.__name__ = of_shape.__qualname__ = title
    like.__name__ = like.__qualname__ = f"{title}_like"
    of_shape.__doc__, like.__doc__ = f"{doc}.", f"{doc}, with the shape, dtype and device of `x`."
    return api(out=True, spread="shape", size="shape")(of_shape), api()(like)


zeros, zeros_like = _filler("zeros", 0, "A tensor of zeros")
ones, ones_like = _filler("ones", 1, "A tensor of ones")
empty, empty_like = _filler("empty", 0, "A tensor to be filled later")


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
    dtype, device = x.dtype if dtype is None else dtype, device or x._device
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
    result: DType = int64 if dtype is None and whole else dtype_or_default(dtype)
    count = len(range(int(first), int(last), int(stride))) if whole else math.ceil((last - first) / stride)
    return leaf(round_to(first + np.arange(count) * stride, result), device, requires_grad)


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
    return leaf(round_to(values, dtype_or_default(dtype)), device, requires_grad)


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
    return leaf(np.eye(rows, columns, dtype=dtype_or_default(dtype)._numpy), device, requires_grad)
