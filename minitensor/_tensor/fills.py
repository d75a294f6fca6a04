"""Filling a tensor in place, and drawing from one.

As with any write, a parameter needs `no_grad`, or go through its `.data`.
"""

from typing import Any

import numpy as np

from minitensor import ops
from minitensor.core import mutation
from minitensor.core.mode import switch
from minitensor.core.random import coin_flips, draw_categories, draw_normal, draw_uniform, generator
from minitensor.core.tensor import Number
from minitensor.ops.arguments import api, constant, number
from minitensor.ops.indexing import setitem
from minitensor.ops.typing import Tensor


def _refill(op: str, x: Tensor, values: Any, index: Any = ...) -> Tensor:
    mutation.check_writable(op, x)
    setitem(x, index, values)
    return x


@api()
def fill_(x: Tensor, value: Number) -> Tensor:
    """Set every element to `value`."""
    return _refill("fill_", x, number(value))


@api()
def zero_(x: Tensor) -> Tensor:
    """Set every element to 0."""
    return _refill("zero_", x, 0)


@api()
def fill_diagonal_(
    x: Tensor, value: Number, offset: int = 0, wrap: bool = False, name: str | None = None
) -> Tensor:
    """Set a diagonal to `value`. With `wrap`, that of a tall matrix starts again after a gap of one row."""
    if x.ndim < 2 or (x.ndim > 2 and (offset or len(set(x.shape)) > 1)):
        raise ValueError(f"expected a matrix, or equally long axes and no offset, got {list(x.shape)}")
    length, width = x.shape[0], x.shape[-1]
    rows = np.arange(length if wrap else min(length, width))
    columns = rows % (width + 1) + offset
    inside = (rows % (width + 1) < width) & (columns >= 0) & (columns < width)
    return _refill("fill_diagonal_", x, number(value), (rows[inside], *[columns[inside]] * (x.ndim - 1)))


@api(to="max", **{"from": "min"})  # type: ignore[arg-type]
def uniform_(x: Tensor, min: float = 0, max: float = 1.0, seed: int = 0, name: str | None = None) -> Tensor:
    """Fill with values drawn evenly from `min` up to `max`."""
    source = np.random.default_rng(seed) if seed else generator
    return _refill("uniform_", x, draw_uniform(x._array.shape, x._format, number(min), number(max), source))


@api()
def normal_(x: Tensor, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> Tensor:
    """Fill with values drawn from a normal distribution."""
    return _refill("normal_", x, draw_normal(x._array.shape, x._format, number(mean), number(std)))


@api()
def bernoulli_(x: Tensor, p: float | Tensor = 0.5, name: str | None = None) -> Tensor:
    """Fill with 1 with probability `p`, and otherwise with 0."""
    return _refill("bernoulli_", x, coin_flips(x._array.shape, p))


@api(lambd="lam")
def exponential_(x: Tensor, lam: float = 1.0, name: str | None = None) -> Tensor:
    """Fill with values drawn from the exponential distribution of rate `lam`."""
    if not x._format.is_float or lam <= 0:
        raise ValueError(f"expected a float tensor and a positive rate, got {x._format.name} and {lam}")
    return _refill("exponential_", x, generator.exponential(1 / lam, x._array.shape))


@api(src="other")
def copy_(x: Tensor, other: Tensor, blocking: bool = True, non_blocking: bool = False) -> Tensor:
    """Take the values of `other`, broadcast and rounded to fit, outside the graph. Blocking has no effect."""
    with switch(policy=None):
        values = constant(ops.expand(other._detached(), x.shape), x)
    if not x.is_leaf:
        return _refill("copy_", x, values)
    mutation.overwrite(x, values._array)  # as in Paddle, even a parameter allows this
    return x


@api(out=True)
def multinomial(
    x: Tensor, num_samples: int = 1, replacement: bool = False, name: str | None = None
) -> Tensor:
    """Indices drawn in proportion to the weights in `x`, or in each of its rows."""
    return x._like(draw_categories(x._read(), num_samples, replacement, generator))
