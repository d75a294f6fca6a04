"""Depthwise convolution. Its products are too thin for the matmul's tiles, so each lane takes a channel.

`places`, `taps` and `steps` are offsets into a flattened, padded channel. Element i of the input lies at
`places[i]`, and at step s, tap t is on `steps[s] + taps[t]`. Each sum is the same chain of fused
multiply-adds that the matmul would make.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from . import threads
from .compiler import inner, kernel
from .halves import flat, load, store
from .lanes import LANES, Emitter, emitted, move_lanes, read, transpose, write

_CHAINS = 9  # sums that grow side by side, so that none waits for its last addition


@intrinsic
def _add_chains(
    typing: Any, sums: Any, x: Any, kept: Any, first: Any, summed: Any, count: Any, factors: Any
) -> Any:
    """`sums[j] += factors[i] * x[kept[j] + summed[i]]` for each i in turn. Each element is a vector."""

    def build(
        e: Emitter, sums: Any, x: Any, kept: Any, first: Any, summed: Any, count: Any, factors: Any
    ) -> None:
        builder, zero = e.builder, first.type(0)

        def offset(offsets: Any, i: Any) -> Any:
            return e.offset(zero, LANES, builder.load(builder.gep(offsets, [i])))

        chains = [e.offset(first, j) for j in range(_CHAINS)]
        origins = [builder.gep(x, [offset(kept, j)]) for j in chains]
        totals = [
            cgutils.alloca_once_value(builder, e.load(sums, e.offset(zero, LANES, j), LANES)) for j in chains
        ]
        with cgutils.for_range(builder, count) as loop:
            factor, at = e.load(factors, e.offset(zero, LANES, loop.index), LANES), offset(summed, loop.index)
            for origin, total in zip(origins, totals, strict=True):
                term = e.load(origin, at, LANES)
                builder.store(e.call(f"llvm.fma.v{LANES}f32", factor, term, builder.load(total)), total)
        for j, total in zip(chains, totals, strict=True):
            e.store(sums, e.offset(zero, LANES, j), builder.load(total))

    return emitted(types.void(sums, x, kept, types.intp, summed, types.intp, factors), build)


@inner
def _into_lanes(source: Any, first: Any, channels: Any, length: Any, wide: Any, target: Any) -> None:
    """target[i, lane] = source[first + lane, i]"""
    for i in range(channels * length):
        write(wide, i, load(source, first * length + i))
    for i in range(0, length, LANES):
        transpose(wide, i, length, target, i * LANES, LANES)


@kernel
def _sweep(
    x: Any, factors: Any, out: Any, places: Any, kept: Any, summed: Any, sizes: Any, first: Any, last: Any
) -> None:
    """Each item is one sample of the output, in LANES channels. It sums over `samples` of the input."""
    channels, padded, length, samples, start = sizes
    blocks, room = -(-channels // LANES), (max(padded, len(places), len(kept), len(summed)) + LANES) * LANES
    wide, turned, sums, inputs = (
        np.zeros(room, np.float32),
        np.zeros(room, np.float32),
        np.zeros(room, np.float32),
        np.zeros(room, np.float32),
    )
    for item in range(first, last):
        sample, channel = item // blocks, item % blocks * LANES
        count = min(LANES, channels - channel)
        for i in range(len(kept) * LANES):
            write(sums, i, 0)
        for term in range(start, start + samples):
            row = term % samples * channels + channel
            _into_lanes(x, sample * channels + row, count, len(places), wide, turned)
            for i in range(len(places)):
                move_lanes(turned, i * LANES, inputs, read(places, i) * LANES)
            _into_lanes(factors, row, count, len(summed), wide, turned)
            for j in range(0, length, _CHAINS):
                _add_chains(sums, inputs, kept, j, summed, len(summed), turned)
        for i in range((length - 1) // LANES * LANES, -1, -LANES):  # last first: its excess is overwritten
            transpose(sums, i * LANES, LANES, wide, i, length)
        for i in range(count * length):
            store(out, (sample * channels + channel) * length + i, read(wide, i))


def _run(
    x: np.ndarray,
    factors: np.ndarray,
    places: np.ndarray,
    kept: np.ndarray,
    summed: np.ndarray,
    samples: int,
    start: int,
) -> np.ndarray:
    out = np.empty((len(x) // samples, x.shape[1], len(kept)), x.dtype)
    padded = int(max(places.max(), kept.max() + summed.max())) + 1
    sizes, kept = (x.shape[1], padded, len(kept), samples, start), np.resize(kept, len(kept) + _CHAINS)
    items = len(out) * -(-x.shape[1] // LANES)
    threads.run_ranges(_sweep, items, 4 * x.size, *flat(x, factors, out, places, kept, summed), sizes)
    return out


def correlate(
    x: np.ndarray, weight: np.ndarray, places: np.ndarray, taps: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """out[n, c, s] = the sum over t of weight[c, t] * x[n, c, steps[s] + taps[t]]"""
    return _run(x, weight, places, steps, taps, 1, 0)


def weight_gradient(
    x: np.ndarray, y: np.ndarray, places: np.ndarray, taps: np.ndarray, steps: np.ndarray, start: int
) -> np.ndarray:
    """out[0, c, t] = the sum over n, from `start`, and over s of y[n, c, s] * x[n, c, steps[s] + taps[t]]"""
    return _run(x, y, places, taps, steps, len(x), start)
