"""Changing a tensor in place: `add_` for `add`, and the fills."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from minitensor import ops
from minitensor.core import mutation
from minitensor.core.basics import clone, on_device
from minitensor.core.formats import bool_
from minitensor.core.graph import edge_to
from minitensor.core.mode import current_mode
from minitensor.core.random import coin_flips, draw_normal, draw_uniform
from minitensor.core.rounding import widen
from minitensor.npu import DeterministicMark
from minitensor.ops import indexing
from minitensor.ops.arguments import number

from . import _random
from ._calls import Namespace, fitted, sizes
from ._casting import cast_arguments, uncast
from ._creation import lengths, scalar
from ._missing import torch_refuses
from ._tensor import Size, Tensor
from ._views import base_of, check_no_overlap, follow_base, places_in

functions = Namespace()


def _recorded(x: Tensor, *sources: Any) -> bool:
    """Whether the graph must know of a write to `x`. Raise if it cannot."""
    if not (current_mode().grad_enabled and x._format.is_float and any(map(edge_to, (x, *sources)))):
        return False
    if isinstance(x._node, DeterministicMark):  # the write would cut the mark out of the graph
        raise RuntimeError("the result of a deterministic mark cannot be modified inplace; clone() it first")
    for tensor, what in (x, "a leaf"), (base_of(x), "a view of a leaf"):
        if tensor is not None and tensor._requires_grad and tensor.is_leaf:
            raise RuntimeError(f"{what} Variable that requires grad is being used in an in-place operation.")
    return True


def write(x: Tensor, values: Any, index: Any = ...) -> Tensor:
    """`x[index] = values`, as a step of the graph if need be. Return `x`."""
    if x.is_meta:
        return x
    if _recorded(x, values) and (base := base_of(x)) is not None:
        # The engine refuses a recorded write through a view, so write to the same elements of the base.
        indexing.setitem(changed := clone(x), index, values)
        if (
            x._array.size == base._array.size
            and x._array.flags.c_contiguous
            and base._array.flags.c_contiguous
        ):
            indexing.setitem(base, ..., ops.reshape(changed, base.shape))
        else:
            indexing.setitem(base, places_in(base, x), changed)
        follow_base(x)
    else:
        indexing.setitem(x, index, values)
    return x


def in_place_form(name: str, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`f_` for `f`. A cast policy is asked about `f_`, and may cast only the other arguments."""

    def change(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        recorded = _recorded(x, *args, *kwargs.values())
        source = clone(x) if recorded else x  # backward may need the values about to be lost
        result = function(source, *(source if arg is x else arg for arg in args), **kwargs)
        if result._array.shape != x._array.shape:
            raise RuntimeError(
                f"output with shape {list(x.shape)} doesn't match the broadcast shape {list(result.shape)}"
            )
        if result._device is not x._device:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but found {result.device} and cpu!"
            )
        if kwargs.get("dtype") not in (None, x.dtype):
            torch_refuses(f"{name}_: dtype={kwargs['dtype']} should be the tensor's own, {x.dtype}")
        result = fitted(result, x)
        check_no_overlap(x)
        if recorded and base_of(x) is not None:
            return write(x, result)
        mutation.overwrite(x, result._array)
        if recorded:
            mutation.adopt_history(x, result)
        return x

    @functools.wraps(function)
    def method(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if (policy := current_mode().policy) is None:
            return change(x, *args, **kwargs)
        with uncast:
            return change(x, *cast_arguments(policy, f"{name}_", [x, *args])[1:], **kwargs)

    method.__name__ = method.__qualname__ = f"{name}_"
    method.__doc__ = f"`{name}`, changing the tensor itself."
    return method


def reshaping_form(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`f_` for an `f` that gives a view, such as `squeeze`."""

    @functools.wraps(function)
    def method(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        _recorded(x)
        return mutation.rearrange(function, x, *args, **kwargs)

    return method


@functions.method_only
def copy_(input: Tensor, src: Any, non_blocking: bool = False) -> Tensor:
    """Take the values of `src`, broadcast and rounded to fit, from any device. Blocking has no effect."""
    if not isinstance(src, Tensor):
        return fill_(input, src)
    if input.is_meta:
        return input
    if src.is_meta:
        src._read()  # raises
    check_no_overlap(input)
    source = src if src.shape == input.shape else ops.expand(src, input.shape)
    return write(input, on_device(ops.cast(source, input._format), input._device))


@functions
def fill_(input: Tensor, value: Any) -> Tensor:
    """Set every element to `value`."""
    if isinstance(value, Tensor):
        return copy_(input, ops.reshape(value, ()))
    return write(input, scalar(number(value), input._format))


@functions
def zero_(input: Tensor) -> Tensor:
    """Set every element to 0."""
    return write(input, 0)


@functions.method_only
def fill_diagonal_(input: Tensor, fill_value: Any, wrap: bool = False) -> Tensor:
    """Set the diagonal to `fill_value`. With `wrap`, that of a tall matrix starts again after a row."""
    np.fill_diagonal(mask := np.zeros(input.shape, bool), True, wrap)
    return write(input, scalar(number(fill_value), input._format), mask)


@functions.method_only
def resize_(input: Tensor, *shape: Any) -> Tensor:
    """Take another shape, keeping the elements in row-major order as far as they go. New ones are zero."""
    if input.requires_grad:
        raise RuntimeError("cannot resize variables that require grad")
    flat, size = input._array.reshape(-1), Size(lengths(sizes(shape)))
    if size.numel() > flat.size:
        flat = np.concatenate([flat, np.zeros(size.numel() - flat.size, flat.dtype)])
    input._array, input._view = flat[: size.numel()].reshape(size), None
    return input


@functions.method_only
def resize_as_(input: Tensor, the_template: Tensor) -> Tensor:
    """`resize_` to the shape of another tensor."""
    return resize_(input, the_template.shape)


@functions.method_only
def uniform_(input: Tensor, from_: Any = 0, to: Any = 1, *, generator: Any = None) -> Tensor:
    """Fill with values drawn evenly from `from_` up to `to`."""
    low, high = number(from_), number(to)
    return write(input, draw_uniform(input.shape, input._format, low, high, _random.source(generator)))


@functions.method_only
def normal_(input: Tensor, mean: Any = 0, std: Any = 1, *, generator: Any = None) -> Tensor:
    """Fill with values drawn from a normal distribution."""
    return write(
        input, draw_normal(input.shape, input._format, number(mean), number(std), _random.source(generator))
    )


@functions.method_only
def bernoulli_(input: Tensor, p: Any = 0.5, *, generator: Any = None) -> Tensor:
    """Fill with 1 with probability `p`, a number or a tensor, and otherwise with 0."""
    chances = widen(p._read()) if isinstance(p, Tensor) else p
    return write(input, coin_flips(input.shape, chances, _random.source(generator)))


@functions.method_only
def exponential_(input: Tensor, lambd: float = 1, *, generator: Any = None) -> Tensor:
    """Fill with values drawn from the exponential distribution of rate `lambd`."""
    if not input._format.is_float or lambd <= 0:
        raise RuntimeError(
            f"exponential_: expected floats and a positive rate, got {input.dtype} and {lambd}"
        )
    return write(input, _random.source(generator).exponential(1 / lambd, input.shape))


@functions.method_only
def random_(input: Tensor, *bounds: int, generator: Any = None) -> Tensor:
    """Fill with integers from 0 or a first bound, up to a last one or as far as the dtype counts exactly."""
    if bounds:
        return write(input, _random.randint(*bounds, input.shape, generator=generator, device=input._device))
    dtype = input._format
    largest = round(2 / dtype.eps) if dtype.is_float else 1 if dtype is bool_ else int(dtype.max)
    return write(input, _random.source(generator).integers(0, largest, input.shape, endpoint=True))
