"""The one stream of random numbers, shared by every device."""

from typing import Any

import numpy as np

from .formats import Format, float64, refuse_float8
from .rounding import Array, round_to, widen

generator = np.random.Generator(np.random.PCG64())
last_seed = 0


def seed(seed: int) -> None:
    """Restart the stream behind initializers, dropout, shuffling and the random functions."""
    global last_seed
    try:
        last_seed = int(seed)  # as upstream, which so takes time.time() and "42"
    except (TypeError, ValueError, OverflowError):
        raise TypeError(f"seed: the seed must be an integer, got {seed!r}") from None
    generator.bit_generator.state = np.random.PCG64(last_seed % 2**64).state
    # Shuffling follows whichever was seeded last, so drop the trace of np.random.seed. Its numbers stay.
    numpys: Any = np.random
    if numpys.get_bit_generator().seed_seq is None:
        state = numpys.get_state()
        numpys.set_bit_generator(np.random.MT19937())
        numpys.set_state(state)


def get_state() -> Any:
    """The stream's position, as plain data."""
    return generator.bit_generator.state


def set_state(state: Any) -> None:
    generator.bit_generator.state = state


def _draw_dtype(dtype: Format) -> Any:
    if not dtype.is_float:
        raise TypeError(f"expected a float dtype, got {dtype.name}; use randint for integers")
    return np.float64 if refuse_float8("drawing random numbers", dtype) is float64 else np.float32


def draw_uniform(
    shape: tuple[int, ...], dtype: Format, low: float = 0.0, high: float = 1.0, source: Any = generator
) -> Array:
    """Values from `low` up to, but never at, `high`."""
    if low > high:
        raise ValueError(f"the lower bound ({low}) must not be above the upper ({high})")
    values = round_to(np.asarray(source.random(shape, _draw_dtype(dtype)) * (high - low) + low), dtype)
    values[widen(values) >= high] = low  # rounding reached the bound
    return values


def draw_normal(
    shape: tuple[int, ...], dtype: Format, mean: float = 0.0, std: float = 1.0, source: Any = generator
) -> Array:
    """Values from a normal distribution."""
    if std < 0:
        raise ValueError(f"std must not be negative, got {std}")
    return round_to(np.asarray(source.standard_normal(shape, _draw_dtype(dtype)) * std + mean), dtype)


def coin_flips(shape: tuple[int, ...], p: Any, source: Any = generator) -> Array:
    """True with probability `p`, a number or a tensor."""
    chances = np.asarray(p)
    if not ((chances >= 0) & (chances <= 1)).all():
        raise ValueError(f"probabilities must be from 0 to 1, got {chances.min()} to {chances.max()}")
    return np.asarray(source.random(shape) < chances)


def draw_categories(x: Array, num_samples: int, replacement: bool, source: np.random.Generator) -> Array:
    """`multinomial` on an array."""
    if x.ndim not in (1, 2) or num_samples < 1:
        raise ValueError(
            f"expected 1 or 2 axes and at least one sample, got {list(x.shape)} and {num_samples}"
        )
    rows = np.atleast_2d(widen(x)).astype(np.float64)
    if not (np.isfinite(rows) & (rows >= 0)).all():
        raise ValueError("the weights must be finite and not negative; check the logits for inf or NaN")
    if (np.count_nonzero(rows, 1) < (needed := 1 if replacement else num_samples)).any():
        raise ValueError(f"each row needs at least {needed} positive weights")
    picks = [source.choice(len(row), num_samples, replacement, row / row.sum()) for row in rows]
    return np.array(picks, np.int64).reshape(*x.shape[:-1], num_samples)
