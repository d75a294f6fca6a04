"""The methods that mirror a function: `x.sum()` for `sum(x)`, and in-place forms such as `x.exp_()`."""

from collections.abc import Callable
from typing import Any

from minitensor import ops
from minitensor.core.basics import clone
from minitensor.core.dtypes import DTypeLike
from minitensor.core.tensor import Number, Tensor
from minitensor.device._registry import DeviceLike, get_device
from minitensor.ops import in_place
from minitensor.ops.arguments import Ints, api
from minitensor.ops.nn._top_level import softmax

from . import creation, fills, random

_NOT_METHODS = {"cat", "concatenate", "einsum", "hstack", "meshgrid", "searchsorted", "shape", "vstack"}
_NOT_METHODS |= {"erf_", "expm1_"}
_CASTS = {"half": "float16", "bfloat16": "bfloat16", "float": "float32", "double": "float64", "bool": "bool"}
_CASTS |= {"long": "int64", "int": "int32", "short": "int16", "char": "int8", "byte": "uint8"}


def _cast_to(dtype: str) -> Callable[[Tensor], Tensor]:
    def method(x: Tensor) -> Tensor:
        return ops.cast(x, dtype)

    method.__doc__ = f"The tensor as {dtype}."
    return method


@api()
def type_as(x: Tensor, other: Tensor) -> Tensor:
    """`x` in the dtype of `other`."""
    return ops.cast(x, other.dtype)


def contiguous(x: Tensor) -> Tensor:
    """`x` itself if its elements lie in row-major order with no gaps, and otherwise such a copy."""
    return x if x._array.flags.c_contiguous else _copy(x)


_copy = clone.named("contiguous", autocast=False)


@api(spread="repeats")
def repeat(input: Tensor, repeats: Ints) -> Tensor:
    """`tile` under torch's name."""
    return ops.tile(input, repeats)


@api()
def new_full(
    x: Tensor,
    size: Ints,
    fill_value: Number,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`full`, with the dtype and device of `x`. `pin_memory` has no effect."""
    dtype, device = x.dtype if dtype is None else dtype, device or x._device
    return creation.full(size, fill_value, dtype, device=device, requires_grad=requires_grad)


def _new(kind: str, value: int) -> Callable[..., Tensor]:
    def method(
        x: Tensor,
        size: Ints,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike = None,
        requires_grad: bool = False,
        pin_memory: bool = False,
    ) -> Tensor:
        return new_full(x, size, value, dtype=dtype, device=device, requires_grad=requires_grad)

    method.__name__ = method.__qualname__ = f"new_{kind}"
    method.__doc__ = f"`{kind}`, with the dtype and device of `x`. `pin_memory` has no effect."
    return api(spread="size")(method)


def attach_to(cls: type) -> None:
    """Add all of these to Paddle's Tensor."""
    methods = {name: getattr(ops, name) for name in ops.__all__ if name not in _NOT_METHODS}
    methods |= in_place.forms_of(vars(ops), in_place.METHODS_ONLY)
    methods |= {name: _cast_to(dtype) for name, dtype in _CASTS.items()}
    own: list[Any] = [type_as, contiguous, repeat, softmax, random.multinomial, get_device]
    own += [new_full, _new("zeros", 0), _new("ones", 1), _new("empty", 0)]
    own += [creation.is_floating_point, creation.is_integer, creation.is_complex]
    own += [fills.fill_, fills.zero_, fills.fill_diagonal_, fills.copy_]
    own += [fills.uniform_, fills.normal_, fills.bernoulli_, fills.exponential_]
    for name, method in (methods | {function.__name__: function for function in own}).items():
        setattr(cls, name, method)
