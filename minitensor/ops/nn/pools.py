"""The rules of pooling, over any number of axes, with a sliding window or an adaptive one."""

import functools
import math

import numpy as np

from minitensor.core.basics import Shape
from minitensor.core.op import define_op
from minitensor.core.promotion import floats
from minitensor.core.rounding import Array
from minitensor.core.summation import add_at, average
from minitensor.ops.typing import Tensor

from .mixing import Mix
from .windows import Window, channels_first, in_format, lay, spatial_axes, spatial_size

# A window and its ceil_mode. Or, to adapt, the output's size: None keeps the length of an axis.
Pool = tuple[Window, bool] | tuple[tuple[int | None, ...], None]


@functools.lru_cache(maxsize=128)
def regions(pool: Pool, sizes: Shape) -> list[tuple[Array, Array, Array]]:
    """For each axis: where each window starts and stops in the input, and its length with the padding."""
    if 0 in sizes:
        raise ValueError(f"there is nothing to pool in an input of size {list(sizes)}")
    found = []
    if pool[1] is None:
        for size, count in zip(sizes, pool[0], strict=True):
            edges = np.arange((count or size) + 1) * size
            starts, stops = edges[:-1] // (count or size), -(-edges[1:] // (count or size))
            found.append((starts, stops, stops - starts))
        return found
    for size, sweep in zip(sizes, lay(pool[0], sizes, pool[1]), strict=True):
        starts = np.arange(sweep.steps) * sweep.stride - sweep.before
        stops = np.minimum(starts + sweep.kernel, size + sweep.before)  # Paddle takes both sides to be alike
        found.append((starts.clip(0, size), stops.clip(0, size), stops - starts))
    return found


# ---- The maximum


@functools.lru_cache(maxsize=32)
def _places(pool: Pool, sizes: Shape) -> Array:
    """places[tap, *step] is the index of that element of that window in a flattened channel.

    A window that is cut short repeats elements, which changes no maximum. One with none has only -1.
    """
    rank = len(sizes)
    places, empty = np.zeros((), np.min_scalar_type(-math.prod(sizes))), np.False_
    for axis, (starts, stops, _) in enumerate(regions(pool, sizes)):
        taps = np.arange((stops - starts).max(initial=1))[:, None]
        others = tuple(i for i in range(2 * rank) if i % rank != axis)
        index = np.expand_dims(np.minimum(starts + taps, stops - 1), others)
        places = places + (index * math.prod(sizes[axis + 1 :])).astype(places.dtype)
        empty = empty | np.expand_dims([starts == stops], others)
    return np.where(empty, -1, places).reshape(-1, *places.shape[rank:])


@define_op("pool2d:max_pool", promote=floats, extras=("winner",))
def max_pool(x: Array, *, pool: Pool, channels_last: bool, as_mask: bool) -> tuple[Array, Array]:
    """Each window's maximum, and its index in the channel: int32 `as_mask`, or else as small as will do."""
    x = channels_first(x, channels_last)
    places = _places(pool, x.shape[2:])
    channels = x.reshape(*x.shape[:2], math.prod(x.shape[2:]))
    best = channels.take(places[0], 2)
    winner = np.broadcast_to(places[0], best.shape).astype(np.int32 if as_mask else places.dtype, order="C")
    for place in places[1:]:
        so_far, best = best, np.maximum(best, channels.take(place, 2))
        wins = (best != so_far) & (so_far == so_far)  # the first of equals stays, and so does the first NaN
        np.maximum(winner, wins * place, out=winner)  # a new element always has a higher index
    if not best.all() and np.signbit(channels).any():  # the CPU chooses between 0 and -0, so ask the winner
        best = np.take_along_axis(channels, winner.reshape(*x.shape[:2], -1), 2).reshape(best.shape)
    best[:, :, places[0] < 0], winner[:, :, places[0] < 0] = np.finfo(np.float32).min, -1
    return in_format(best, channels_last), winner


def _among_all(winner: Array, size: Shape) -> Array:
    """Indices into one channel as indices into the flattened whole. -1 stays -1."""
    starts = np.arange(math.prod(winner.shape[:2])) * math.prod(size)
    return np.where(winner < 0, -1, starts.reshape(*winner.shape[:2], *(1 for _ in size)) + winner)


@define_op("pool2d_grad:to_winners")
def _to_winners(y: Array, winner: Array, *, size: Shape, channels_last: bool) -> Array:
    """Zeros, plus each element of `y` at the winner of its window."""
    shape = (*winner.shape[:2], *size)
    whole = np.zeros(math.prod(shape) + 1, y.dtype)  # the spare element is index -1
    add_at(whole, (_among_all(winner, size).ravel(),), channels_first(y, channels_last).ravel())
    return in_format(whole[:-1].reshape(shape), channels_last)


@define_op("pool2d_grad:from_winners")
def _from_winners(x: Array, winner: Array, *, channels_last: bool) -> Array:
    """The element of `x` at the winner of each window."""
    x = channels_first(x, channels_last)
    return in_format(np.append(x, x.dtype.type(0))[_among_all(winner, x.shape[2:])], channels_last)


@max_pool.derivative("x", one_step=True)
@_from_winners.derivative("x", one_step=True)
def _max_pool_dx(grad: Tensor, winner: Tensor, x_shape: Shape, channels_last: bool) -> Tensor:
    return _to_winners(grad, winner, size=spatial_size(x_shape, channels_last), channels_last=channels_last)


@_to_winners.derivative("y", one_step=True)
def _to_winners_dy(grad: Tensor, winner: Tensor, channels_last: bool) -> Tensor:
    return _from_winners(grad, winner, channels_last=channels_last)


# ---- The average


def _averaging(
    pool: Pool, size: Shape, channels_last: bool, exclusive: bool, like: Array
) -> tuple[list[tuple[int, Mix]], Array]:
    """The sums to take along each axis, and what to divide them by."""
    mixes, divisor = [], np.ones((), like.dtype)
    for axis, length, (starts, stops, spans) in zip(
        spatial_axes(like.ndim, channels_last), size, regions(pool, size), strict=True
    ):
        mixes.append((axis, Mix.summing(starts, stops, length)))
        counts = np.maximum(stops - starts if exclusive else spans, 1).astype(like.dtype)
        divisor = divisor * counts.reshape(-1, *(1,) * (like.ndim - 1 - axis))
    return mixes, divisor


def _is_global(pool: Pool) -> bool:
    """Whether one window covers everything. Most networks end so, and it needs no tables."""
    return all(count == 1 for count in pool[0])


@define_op("pool2d:avg_pool", promote=floats)
def avg_pool(x: Array, *, pool: Pool, channels_last: bool, exclusive: bool) -> Array:
    """Each window's mean. Padding counts as zeros, or not at all if `exclusive`."""
    if _is_global(pool) and x.size:
        return average(x, tuple(spatial_axes(x.ndim, channels_last)), keepdims=True)
    mixes, divisor = _averaging(pool, spatial_size(x.shape, channels_last), channels_last, exclusive, x)
    for axis, mix in mixes:
        x = mix.along(axis, x)
    return x / divisor


@define_op("pool2d:share_out")
def _share_out(y: Array, *, pool: Pool, channels_last: bool, exclusive: bool, size: Shape) -> Array:
    """The transpose of `avg_pool`: each element of `y` is shared out over its window."""
    if _is_global(pool):
        shape = (len(y), *size, y.shape[-1]) if channels_last else (*y.shape[:2], *size)
        return np.broadcast_to(y / math.prod(size), shape).copy()
    mixes, divisor = _averaging(pool, size, channels_last, exclusive, y)
    y = y / divisor
    for axis, mix in reversed(mixes):
        y = mix.transposed().along(axis, y)
    return y


@avg_pool.derivative("x", one_step=True)
def _avg_pool_dx(grad: Tensor, x_shape: Shape, pool: Pool, channels_last: bool, exclusive: bool) -> Tensor:
    size = spatial_size(x_shape, channels_last)
    return _share_out(grad, pool=pool, channels_last=channels_last, exclusive=exclusive, size=size)


@_share_out.derivative("y", one_step=True)
def _share_out_dy(grad: Tensor, pool: Pool, channels_last: bool, exclusive: bool) -> Tensor:
    return avg_pool(grad, pool=pool, channels_last=channels_last, exclusive=exclusive)
