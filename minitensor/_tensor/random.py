"""Random tensors. They follow `paddle.seed`, but are not the numbers that Paddle draws from that seed.

Everywhere, `name` and `pin_memory` have no effect.
"""

import operator

import numpy as np

from minitensor.core.formats import DTypeLike, as_format, format_or_default
from minitensor.core.random import coin_flips, draw_normal, draw_uniform, generator
from minitensor.core.rounding import round_to
from minitensor.core.tensor import Number
from minitensor.device import DeviceLike
from minitensor.ops.arguments import Ints, api, constant, number, spread_api
from minitensor.ops.typing import Tensor as AnyTensor

from .creation import leaf, lengths
from .fills import bernoulli_, multinomial, normal_
from .tensor import Tensor

__all__ = [
    "bernoulli", "bernoulli_", "multinomial", "normal", "normal_", "rand", "rand_like", "randint",
    "randint_like", "randn", "randn_like", "randperm", "standard_normal", "uniform",
]  # fmt: skip


@api(out=True)
def uniform(
    shape: Ints,
    dtype: DTypeLike | None = None,
    min: Number = 0,
    max: Number = 1.0,
    seed: int = 0,
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """Values drawn evenly from `min` up to `max`. A `seed` other than 0 gives the same ones every time."""
    source = np.random.default_rng(seed) if seed else generator
    values = draw_uniform(lengths(shape), format_or_default(dtype), number(min), number(max), source)
    return leaf(values, device, requires_grad)


@spread_api("shape", out=True, size="shape")
def rand(
    shape: Ints,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Values drawn evenly from 0 up to 1."""
    return leaf(draw_uniform(lengths(shape), format_or_default(dtype)), device, requires_grad)


@spread_api("shape", out=True, size="shape")
def randn(
    shape: Ints,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Values drawn from the standard normal distribution."""
    return leaf(draw_normal(lengths(shape), format_or_default(dtype)), device, requires_grad)


@api(out=True)
def standard_normal(
    shape: Ints,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """The same as `randn`."""
    return randn(shape, dtype, device=device, requires_grad=requires_grad)


@api()
def rand_like(
    input: AnyTensor,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`rand`, with the shape, dtype and device of `input`."""
    dtype, device = dtype or input._format, device or input._device
    return rand(input.shape, dtype, device=device, requires_grad=requires_grad)


@api()
def randn_like(
    x: AnyTensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`randn`, with the shape, dtype and device of `x`."""
    return randn(x.shape, dtype or x._format, device=device or x._device, requires_grad=requires_grad)


@api(out=True, size="shape")
def normal(
    mean: float | Tensor = 0.0, std: float | Tensor = 1.0, shape: Ints | None = None, name: str | None = None
) -> Tensor:
    """Values drawn from normal distributions. If `mean` or `std` is a tensor, it gives the shape."""
    like = next((each for each in (mean, std) if isinstance(each, Tensor)), None)
    if like is not None:
        std, mean = constant(std, like), constant(mean, like)
        shape = np.broadcast_shapes(std._array.shape, mean._array.shape)
        return randn(shape, like._format, device=like._device) * std + mean
    if shape is None:
        raise ValueError("give a shape, or a Tensor as mean or std")
    return leaf(draw_normal(lengths(shape), format_or_default(None), number(mean), number(std)))


@api(size="shape")
def randint(
    low: int = 0,
    high: int | None = None,
    shape: Ints = (1,),
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Integers drawn evenly from `low` up to `high`, or with no `high` from 0 up to `low`."""
    low, high = map(operator.index, (0, low) if high is None else (low, high))
    if low >= high:
        raise ValueError(f"low ({low}) must be less than high ({high})")
    return leaf(
        round_to(np.asarray(generator.integers(low, high, lengths(shape))), as_format(dtype or "int64"))
    )


@api()
def randint_like(
    x: AnyTensor,
    low: int = 0,
    high: int | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`randint`, with the shape, dtype and device of `x`."""
    return leaf(randint(low, high, x.shape, x._format if dtype is None else dtype)._array, x._device)


@api(out=True)
def randperm(
    n: int,
    dtype: DTypeLike = "int64",
    name: str | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """The numbers from 0 up to `n`, shuffled."""
    return leaf(round_to(generator.permutation(*lengths([n])), as_format(dtype)), device, requires_grad)


@api()
def bernoulli(x: AnyTensor, p: float | None = None, name: str | None = None) -> Tensor:
    """1 with the probability in each element of `x`, or with `p` if that is given, and otherwise 0."""
    return leaf(round_to(coin_flips(x._array.shape, x if p is None else p), x._format), x._device)
