"""New tensors. Everywhere, `pin_memory`, `layout` and `memory_format` have no effect."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minitensor._common.conversion import to_array
from minitensor.core.formats import FORMAT_OF, Format, bool_, format_or_default, int64, refuse_float8, uint8
from minitensor.core.rounding import Array, round_to
from minitensor.core.tensor import Number
from minitensor.ops.arguments import integers, number

from ._calls import plain, sizes
from ._conversion import converted, type_name
from ._device import HOST, KINDS, DeviceLike, of_type, resolve, set_default_device
from ._dtypes import TYPE_NAMES, DType, checked, common_format, dtype_of, promote, set_default_dtype
from ._tensor import Size, Tensor

__all__ = [
    "arange", "as_tensor", "empty", "empty_like", "eye", "from_numpy", "full", "full_like", "linspace",
    "logspace", "ones", "ones_like", "scalar_tensor", "set_default_tensor_type", "tensor", "zeros",
    "zeros_like",
]  # fmt: skip


def leaf(
    make: Callable[[Format], Any],
    default: Format | None = None,
    /,
    *,
    dtype: Format | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    layout: Any = None,
    memory_format: Any = None,
) -> Tensor:
    """A tensor of the values that `make` gives for its dtype. These are every factory's keywords."""
    dtype = checked(dtype, default or format_or_default())
    result = Tensor._wrap(round_to(np.asarray(make(dtype)), dtype), resolve(device))
    return result.requires_grad_() if requires_grad else result


def like(x: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    """A factory's keywords, with the dtype and device of `x` where they name none."""
    return {"dtype": x._format, "device": x._device} | {k: v for k, v in options.items() if v is not None}


def lengths(size: Any) -> tuple[int, ...]:
    """A shape, checked."""
    shape = integers(size)
    if min(shape, default=0) < 0:
        raise RuntimeError(f"Trying to create tensor with negative dimension: {list(shape)}")
    return shape


def _unpacked(data: Any, found: set[Format]) -> Any:
    """Nested sequences with arrays in place of tensors. `found` collects the dtypes that were in them."""
    if isinstance(data, Tensor):
        found.add(data._format)
        return data._real_values()
    if isinstance(data, np.ndarray | np.generic):
        data = data.astype(np.int64) if data.dtype in (np.uint16, np.uint32) else data  # dtypes that we lack
        found.add(_dtype_of(data))
    elif isinstance(data, Sequence) and not isinstance(data, str | bytes):
        kinds = set(map(type, data))
        if not kinds <= {bool, int, float}:
            return [_unpacked(each, found) for each in data]
        found.update(common_format(kind()) for kind in kinds)
    elif isinstance(data, int | float):
        found.add(common_format(data))
    elif hasattr(data, "__array__"):
        return _unpacked(np.asarray(data), found)
    else:
        raise TypeError(
            f"Could not infer dtype of {type(data).__name__}; expected numbers, or sequences of them"
        )
    return data


def _dtype_of(array: Any) -> Format:
    if (
        dtype := FORMAT_OF.get(array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype)
    ) is None:
        raise TypeError(f"can't convert np.ndarray of type {array.dtype}; convert it with astype first")
    return dtype


def tensor(data: Any, **options: Any) -> Tensor:
    """A copy of a number, an array, a tensor or nested sequences of those, outside the graph."""
    found: set[Format] = set()
    values = _unpacked(data, found)
    default = functools.reduce(promote, found) if found else None
    options = like(data, options) if isinstance(data, Tensor) else options
    return leaf(lambda dtype: _exactly(values, dtype), default, **options)


def _exactly(values: Any, dtype: Format) -> Array:
    if not dtype.is_float and dtype is not bool_ and not isinstance(values, np.ndarray):
        try:
            np.asarray(values, dtype.storage)
        except OverflowError as error:
            raise RuntimeError(f"value cannot be converted to type {dtype.name} without overflow") from error
    return to_array(values, dtype)


def from_numpy(ndarray: Array) -> Tensor:
    """A tensor on the host that shares the array's memory. That of a read-only array is copied."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"expected np.ndarray (got {type(ndarray).__name__})")
    storage = _dtype_of(ndarray).storage
    if not ndarray.dtype.isnative or any(
        s < 0 and n > 1 for s, n in zip(ndarray.strides, ndarray.shape, strict=True)
    ):
        raise ValueError(
            "from_numpy: negative strides and foreign byte orders are not supported; use array.copy()"
        )
    array = np.asarray(ndarray).view(storage)
    return Tensor._wrap(array if array.flags.behaved else array.copy(), HOST)


def as_tensor(data: Any, dtype: DType | None = None, device: DeviceLike = None) -> Tensor:
    """As `tensor`, but a tensor or an array is copied only if it must be, and gradients flow."""
    if isinstance(data, np.ndarray):
        data, device = from_numpy(data), resolve(device)
    if not isinstance(data, Tensor):
        return tensor(data, dtype=dtype, device=device)
    return converted(data, checked(dtype), None if device is None else resolve(device))


@plain
def full(size: Sequence[int], fill_value: Number, **options: Any) -> Tensor:
    """A tensor with `fill_value` everywhere, by default in the dtype for that kind of number."""
    value = number(fill_value)
    return leaf(lambda dtype: np.full(lengths(size), scalar(value, dtype)), common_format(value), **options)


def scalar(value: Number, dtype: Format) -> Array:
    """A number as a 0-d array. As in torch, it is an error if a finite one does not fit."""
    if dtype.is_float:
        fits = not math.isfinite(value) or abs(value) <= dtype.max
    else:
        fits = dtype is bool_ or -dtype.max - (dtype is not uint8) <= value <= dtype.max
    if not fits:
        raise RuntimeError(f"value {value} cannot be converted to type torch.{dtype} without overflow")
    return round_to(np.array(value, None if abs(value) < 2**63 else float), dtype)


def scalar_tensor(s: Number, **options: Any) -> Tensor:
    """A 0-d tensor, by default a float."""
    return full((), float(s), **options)


@plain
def zeros(*shape: Any, size: Any = None, **options: Any) -> Tensor:
    """A tensor of zeros."""
    return leaf(lambda dtype: np.zeros(lengths(sizes(shape, size)), dtype.storage), **options)


@plain
def ones(*shape: Any, size: Any = None, **options: Any) -> Tensor:
    """A tensor of ones."""
    return full(sizes(shape, size), 1.0, **options)


def zeros_like(input: Tensor, **options: Any) -> Tensor:
    """`zeros`, with the shape, dtype and device of `input`."""
    return zeros(input.shape, **like(input, options))


def ones_like(input: Tensor, **options: Any) -> Tensor:
    """`ones`, with the shape, dtype and device of `input`."""
    return ones(input.shape, **like(input, options))


def full_like(input: Tensor, fill_value: Number, **options: Any) -> Tensor:
    """`full`, with the shape, dtype and device of `input`."""
    return full(input.shape, fill_value, **like(input, options))


empty, empty_like = zeros, zeros_like


@plain
def eye(n: int, m: int | None = None, **options: Any) -> Tensor:
    """A matrix with ones on the diagonal."""
    return leaf(lambda dtype: np.eye(n, m), **options)


@plain
def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Any) -> Tensor:
    """The numbers from `start` up to `end`, or with no `end` from 0 up to `start`."""
    start, end, step = map(number, (0, start, step) if end is None else (start, end, step))
    if not step or not math.isfinite(end - start) or (end - start) * step < 0:
        raise RuntimeError(f"arange: a step of {step} does not lead from {start} to {end}")
    default = None if any(isinstance(each, float) for each in (start, end, step)) else int64
    return _series("arange", start + step * np.arange(math.ceil((end - start) / step)), default, **options)


def _series(name: str, values: Array, default: Format | None = None, /, **options: Any) -> Tensor:
    return leaf(lambda dtype: round_to(values, refuse_float8(name, dtype)), default, **options)


@plain
def linspace(start: Any, end: Any, steps: int, **options: Any) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    return _series("linspace", np.linspace(number(start), number(end), steps), **options)


@plain
def logspace(start: Any, end: Any, steps: int, base: float = 10.0, **options: Any) -> Tensor:
    """`base` to the power of each of `linspace`."""
    return _series("logspace", np.logspace(number(start), number(end), steps, base=base), **options)


def legacy(data: tuple[Any, ...], dtype: Format | None, device: DeviceLike) -> Tensor:
    """What `Tensor(...)` and `FloatTensor(...)` make of their arguments: a tensor, values, or lengths."""
    device = HOST if device is None else device
    if len(data) == 1 and isinstance(data[0], Tensor):
        if dtype not in (None, data[0]._format):
            raise TypeError(f"expected a tensor of dtype torch.{dtype}, got {data[0].dtype}; use to()")
        return data[0]
    shareable = len(data) == 1 and isinstance(data[0], np.ndarray) and min(data[0].strides, default=0) > 0
    if shareable and data[0].dtype == (dtype or format_or_default()).storage:
        return as_tensor(data[0], device=device)
    if len(data) == 1 and not isinstance(data[0], int | float | np.integer | Size):
        return tensor(data[0], dtype=dtype or format_or_default(), device=device)
    return zeros(*data or (0,), dtype=dtype, device=device)


class TensorType(type):
    """A type such as `torch.FloatTensor`. Calling it makes a Tensor, and `isinstance` looks at the dtype."""

    dtype: DType
    _name: str
    _device_type: str

    def __call__(cls, *data: Any, device: DeviceLike = None) -> Tensor:
        return legacy(data, cls.dtype._format, of_type(cls._device_type, device))

    def __instancecheck__(cls, value: Any) -> bool:
        kind = KINDS.get(cls._device_type, cls._device_type)
        return isinstance(value, Tensor) and value.dtype is cls.dtype and value._device.profile.kind == kind


def tensor_types(device_type: str) -> dict[str, TensorType]:
    """`FloatTensor`, `LongTensor` and the rest for a type of device, by name."""
    types = {}
    for dtype in TYPE_NAMES:
        full_name = type_name(dtype, device_type)
        module, _, name = full_name.rpartition(".")
        facts = {
            "dtype": dtype_of(dtype),
            "_name": full_name,
            "_device_type": device_type,
            "__module__": module,
        }
        types[name] = TensorType(name, (), facts | {"is_cuda": device_type == "cuda"})
    return types


def set_default_tensor_type(t: Any, /) -> None:
    """The old way to set the default dtype and device: by a type such as `FloatTensor`, or by its name."""
    example = zeros(0, device=HOST).type(t)
    set_default_dtype(example.dtype)
    set_default_device(example.device.type)


def _new(factory: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(input: Tensor, *args: Any, **options: Any) -> Tensor:
        return factory(*args, **like(input, options))

    method.__doc__ = f"`{factory.__name__}`, with this tensor's dtype and device."
    return method


def new(input: Tensor, *data: Any, device: DeviceLike = None) -> Tensor:
    """As `Tensor(...)`, with this tensor's dtype and device."""
    return legacy(data, input._format, input._device if device is None else device)


METHODS = {f"new_{name}": _new(globals()[name]) for name in ("empty", "full", "ones", "tensor", "zeros")}
METHODS["new"] = new
