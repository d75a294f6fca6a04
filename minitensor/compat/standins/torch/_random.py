"""Random tensors. They follow `manual_seed`, but are not the numbers that torch draws from that seed."""

import json
import operator
import secrets
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from minitensor.core import random
from minitensor.core.formats import int64
from minitensor.core.random import coin_flips, draw_categories, draw_normal, draw_uniform
from minitensor.core.rounding import widen

from . import _device
from ._calls import plain, sizes
from ._creation import from_numpy, leaf, lengths, like
from ._tensor import Tensor

__all__ = [
    "Generator", "bernoulli", "default_generator", "get_rng_state", "initial_seed", "manual_seed",
    "multinomial", "normal", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like",
    "randperm", "seed", "set_rng_state",
]  # fmt: skip


class Generator:
    """A stream of random numbers. It serves every device, whichever it was made for."""

    def __init__(self, device: _device.DeviceLike = "cpu") -> None:
        self.device = _device.public(_device.resolve(device))
        self._source = np.random.Generator(np.random.PCG64())
        self.manual_seed(67280421310721)  # torch's own default

    def manual_seed(self, seed: int) -> Self:
        """Restart the stream, and return the generator."""
        self._seed = int(seed) % 2**64
        self._source.bit_generator.state = np.random.PCG64(self._seed).state
        return self

    def seed(self) -> int:
        """Restart the stream from a seed that nobody can foresee, and return that seed."""
        return self.manual_seed(secrets.randbits(63))._seed

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._seed

    def get_state(self) -> Tensor:
        """The stream's position, as a tensor of bytes."""
        text = json.dumps([self._seed, self._source.bit_generator.state])
        return from_numpy(np.frombuffer(text.encode(), np.uint8))

    def set_state(self, new_state: Tensor) -> Self:
        """Go back to a position from `get_state`, and return the generator."""
        try:
            seed, self._source.bit_generator.state = json.loads(new_state._read().tobytes())
        except (AttributeError, KeyError, TypeError, ValueError):
            raise RuntimeError(
                "set_state: expected what get_state() returned. Real torch's states are those of another "
                "algorithm: call manual_seed instead."
            ) from None
        self._seed = seed
        return self


default_generator = Generator()
default_generator._source = random.generator  # the engine's own, which dropout and shuffling draw on too
default_generator._seed = random.generator.bit_generator.seed_seq.entropy % 2**64  # type: ignore[attr-defined]
manual_seed, seed = default_generator.manual_seed, default_generator.seed
initial_seed, get_rng_state = default_generator.initial_seed, default_generator.get_state


def set_rng_state(new_state: Tensor) -> None:
    """Go back to a position from `get_rng_state`."""
    default_generator.set_state(new_state)


def source(generator: Generator | None) -> np.random.Generator:
    """The NumPy stream behind a function's `generator` argument."""
    if not isinstance(generator, Generator | None):
        raise TypeError(f"generator must be a torch.Generator, got {type(generator).__name__}")
    return (generator or default_generator)._source


@plain
def rand(*shape: Any, size: Any = None, generator: Generator | None = None, **options: Any) -> Tensor:
    """Values drawn evenly from 0 up to 1."""
    size = lengths(sizes(shape, size))
    return leaf(lambda dtype: draw_uniform(size, dtype, source=source(generator)), **options)


@plain
def randn(*shape: Any, size: Any = None, generator: Generator | None = None, **options: Any) -> Tensor:
    """Values drawn from the standard normal distribution."""
    return normal(0.0, 1.0, sizes(shape, size), generator=generator, **options)


@plain
def normal(
    mean: Any = 0.0,
    std: Any = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Any,
) -> Tensor:
    """Values drawn from normal distributions. If `mean` or `std` is a tensor, it gives the shape."""
    tensors = [each for each in (mean, std) if isinstance(each, Tensor)]
    if size is not None:
        return leaf(
            lambda dtype: draw_normal(lengths(size), dtype, float(mean), float(std), source(generator)),
            **options,
        )
    if not tensors:
        raise TypeError("normal: give a size, or a Tensor as mean or std")
    if not np.all((std._real_values() if isinstance(std, Tensor) else std) >= 0):
        raise RuntimeError("normal expects all elements of std >= 0.0")
    shape = np.broadcast_shapes(*(each.shape for each in tensors))
    noise = randn(shape, generator=generator, **like(tensors[0], options))
    return (noise * std + mean).detach().to(noise.dtype)


@plain
def randint(*args: Any, generator: Generator | None = None, **options: Any) -> Tensor:
    """`randint(low=0, high, size)`: integers drawn evenly from `low` up to `high`."""
    named = [options.pop(key) for key in ("low", "high", "size") if key in options]
    if len(given := [*args, *named]) not in (2, 3) or not isinstance(given[-1], Sequence):
        raise TypeError("randint: expected (high, size) or (low, high, size), where size is a tuple")
    low, high = map(operator.index, [0, *given[:-1]][-2:])
    if low >= high:
        raise RuntimeError(f"randint: low ({low}) must be less than high ({high})")
    return leaf(lambda dtype: source(generator).integers(low, high, lengths(given[-1])), int64, **options)


@plain
def randperm(n: int, *, generator: Generator | None = None, **options: Any) -> Tensor:
    """The numbers from 0 up to `n`, shuffled."""
    return leaf(lambda dtype: source(generator).permutation(*lengths([n])), int64, **options)


def rand_like(input: Tensor, **options: Any) -> Tensor:
    """`rand`, with the shape, dtype and device of `input`."""
    return rand(input.shape, **like(input, options))


def randn_like(input: Tensor, **options: Any) -> Tensor:
    """`randn`, with the shape, dtype and device of `input`."""
    return randn(input.shape, **like(input, options))


def randint_like(input: Tensor, *bounds: int, **options: Any) -> Tensor:
    """`randint`, with the shape, dtype and device of `input`."""
    return randint(*bounds, size=input.shape, **like(input, options))


@plain
def bernoulli(input: Tensor, p: float | None = None, *, generator: Generator | None = None) -> Tensor:
    """1 with the probability in each element, or with `p` if that is given, and otherwise 0."""
    chances = widen(input._read()) if p is None else p
    return leaf(lambda dtype: coin_flips(input.shape, chances, source(generator)), **like(input, {}))


@plain
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Indices drawn in proportion to the weights in a vector, or in each row of a matrix."""
    return input._like(draw_categories(input._read(), num_samples, replacement, source(generator)))
