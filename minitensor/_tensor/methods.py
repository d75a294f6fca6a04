"""The methods that mirror a function: `x.sum()` for `sum(x)`, and in-place forms such as `x.exp_()`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from minitensor import ops
from minitensor.core import mutation
from minitensor.core.dtypes import DType, DTypeLike, as_dtype
from minitensor.core.random import draw_normal, draw_uniform, generator
from minitensor.core.tensor import Number, Tensor
from minitensor.ops.arguments import api, constant, integers, number
from minitensor.ops.indexing import setitem

from . import creation, random

_NOT_METHODS = {"shape", "einsum", "meshgrid", "cat", "add_n"}
_IN_PLACE = """
    abs acos add asin atan atanh ceil clamp clip cos cosh cumprod cumsum div divide exp expm1 floor floor_divide
    index_add lerp log log10 log1p log2 logical_and logical_not logical_or masked_fill mod mul multiply nan_to_num
    neg pow put_along_axis reciprocal remainder round rsqrt scale scatter sigmoid sin sinh sqrt square sub subtract
    tan tanh tril triu trunc
"""
_RESHAPING = "cast flatten reshape squeeze t transpose unsqueeze"
_CASTS = {"half": "float16", "bfloat16": "bfloat16", "float": "float32", "double": "float64", "bool": "bool"}
_CASTS |= {"long": "int64", "int": "int32", "short": "int16", "char": "int8", "byte": "uint8"}


def in_place_form(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`f_` for `f`."""

    @functools.wraps(function)
    def method(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return mutation.in_place(function, x, *args, **kwargs)

    method.__name__ = method.__qualname__ = f"{function.__name__}_"
    method.__doc__ = (
        f"`{function.__name__}` in place. The tensor keeps its dtype, and `auto_cast` does not apply."
    )
    return method


def _reshaping_form(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(function)
    def method(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return mutation.rearrange(function, x, *args, **kwargs)

    method.__name__ = method.__qualname__ = f"{function.__name__}_"
    method.__doc__ = f"`{function.__name__}`, changing the tensor itself."
    return method


def _cast_to(dtype: str) -> Callable[[Tensor], Tensor]:
    def method(x: Tensor) -> Tensor:
        return ops.cast(x, dtype)

    method.__doc__ = f"The tensor as {dtype}."
    return method


def _refill(x: Tensor, values: Any) -> Tensor:
    """Paddle's fills work on a parameter without `no_grad`. On a recorded result they are a recorded write."""
    if x.is_leaf:
        mutation.overwrite(x, constant(values, x)._array)
    else:
        setitem(x, ..., values)
    return x


@api()
def fill_(x: Tensor, value: Number) -> Tensor:
    """Set every element to `value`."""
    return _refill(x, number(value))


def zero_(x: Tensor) -> Tensor:
    """Set every element to 0."""
    return _refill(x, 0)


@api(to="max", **{"from": "min"})  # type: ignore[arg-type]
def uniform_(x: Tensor, min: float = 0, max: float = 1.0, seed: int = 0, name: str | None = None) -> Tensor:
    """Fill with values drawn evenly from `min` up to `max`."""
    source = np.random.default_rng(seed) if seed else generator
    return _refill(x, draw_uniform(x._array.shape, x.dtype, min, max, source))


@api()
def normal_(x: Tensor, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> Tensor:
    """Fill with values drawn from a normal distribution."""
    return _refill(x, draw_normal(x._array.shape, x.dtype, mean, std))


@api(src="other")
def copy_(x: Tensor, other: Tensor, blocking: bool = True, non_blocking: bool = False) -> Tensor:
    """Take the values of `other`, broadcast and rounded to fit, outside the graph. Blocking has no effect."""
    return _refill(x, ops.expand(other._detached(), x.shape))


@api(spread="shape_or_dtype", size="shape_or_dtype", dtype="shape_or_dtype")
def view(x: Tensor, shape_or_dtype: Any, name: str | None = None) -> Tensor:
    """`reshape` or, given a dtype, the same bits read as that dtype."""
    if isinstance(shape_or_dtype, DType | str | np.dtype):
        return x._dialect._wrap(x._read().view(as_dtype(shape_or_dtype)._numpy), x._device, x._memory)
    return ops.reshape(x, shape_or_dtype)


def view_as(x: Tensor, other: Tensor) -> Tensor:
    """`x` in the shape of `other`."""
    return ops.reshape(x, other.shape)


def type_as(x: Tensor, other: Tensor) -> Tensor:
    """`x` in the dtype of `other`."""
    return ops.cast(x, other.dtype)


def contiguous(x: Tensor) -> Tensor:
    """`x` itself if its elements lie in row-major order with no gaps, and otherwise such a copy."""
    return x if x._array.flags.c_contiguous else ops.clone(x)


def repeat(x: Tensor, *repeats: Any) -> Tensor:
    """`tile` under torch's name."""
    return ops.tile(x, integers(repeats[0] if len(repeats) == 1 else repeats))


def new_full(
    x: Tensor,
    size: Any,
    fill_value: Number,
    *,
    dtype: DTypeLike | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`full`, with the dtype and device of `x`."""
    return creation.full(
        size, fill_value, dtype or x.dtype, device=device or x._device, requires_grad=requires_grad
    )


def new_zeros(x: Tensor, *size: Any, **options: Any) -> Tensor:
    """`zeros`, with the dtype and device of `x`."""
    return new_full(x, size[0] if len(size) == 1 else size, 0, **options)


def new_ones(x: Tensor, *size: Any, **options: Any) -> Tensor:
    """`ones`, with the dtype and device of `x`."""
    return new_full(x, size[0] if len(size) == 1 else size, 1, **options)


def attach_to(cls: type) -> None:
    """Add all of these to Paddle's Tensor."""
    methods = {name: getattr(ops, name) for name in ops.__all__ if name not in _NOT_METHODS}
    methods |= {f"{name}_": in_place_form(getattr(ops, name)) for name in _IN_PLACE.split()}
    methods |= {f"{name}_": _reshaping_form(getattr(ops, name)) for name in _RESHAPING.split()}
    methods |= {name: _cast_to(dtype) for name, dtype in _CASTS.items()}
    own: list[Any] = [fill_, zero_, uniform_, normal_, copy_, view, view_as, type_as, contiguous, repeat]
    own += [new_full, new_zeros, new_ones, random.multinomial, random.bernoulli]
    for name, method in (methods | {function.__name__: function for function in own}).items():
        setattr(cls, name, method)
