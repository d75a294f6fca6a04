"""Depthwise convolution, a channel at a time. Its products are too thin for the matmul's tiles.

`taps` and `steps` are offsets into a flattened, padded channel: at step s, tap t is on `steps[s] + taps[t]`.
Each sum is the same chain of fused multiply-adds that the matmul would make.
"""

import math
from typing import Any

import numpy as np

from . import threads
from .compiler import kernel
from .halves import flat, load, store
from .lanes import multiply_add, read, write


@kernel
def _filter(x: Any, size: Any, weight: Any, taps: Any, steps: Any, out: Any, first: Any, last: Any) -> None:
    span, channels = steps[-1] + 1, len(weight) // len(taps)
    channel, sums, kept = (
        np.empty(size, np.float32),
        np.empty(span, np.float32),
        np.empty(len(steps), np.float32),
    )
    for n in range(first, last):
        for i in range(size):
            write(channel, i, load(x, n * size + i))
        for tap in range(len(taps)):  # at every offset, since vectors cost less than picking the steps out
            factor, offset = load(weight, n % channels * len(taps) + tap), taps[tap]
            for i in range(span):
                write(
                    sums,
                    i,
                    multiply_add(factor, read(channel, offset + i), read(sums, i) if tap else np.float32(0)),
                )
        for i in range(len(steps)):
            write(kept, i, read(sums, read(steps, i)))
        for i in range(len(steps)):
            store(out, n * len(steps) + i, read(kept, i))


@kernel
def _weight_gradient(
    x: Any, sizes: Any, y: Any, taps: Any, steps: Any, out: Any, first: Any, last: Any
) -> None:
    samples, channels, size, start = sizes
    channel, grads, sums = (
        np.empty(size, np.float32),
        np.empty(len(steps), np.float32),
        np.empty(len(taps), np.float32),
    )
    for c in range(first, last):
        for tap in range(len(taps)):
            write(sums, tap, 0)
        for sample in range(start, start + samples):
            n = sample % samples * channels + c
            for i in range(size):
                write(channel, i, load(x, n * size + i))
            for i in range(len(steps)):
                write(grads, i, load(y, n * len(steps) + i))
            for tap in range(0, len(taps), 4):  # four chains at once, so that none waits for its last sum
                t0, t1, t2, t3 = (
                    tap,
                    min(tap + 1, len(taps) - 1),
                    min(tap + 2, len(taps) - 1),
                    min(tap + 3, len(taps) - 1),
                )
                s0, s1, s2, s3, o0, o1, o2, o3 = (
                    sums[t0],
                    sums[t1],
                    sums[t2],
                    sums[t3],
                    taps[t0],
                    taps[t1],
                    taps[t2],
                    taps[t3],
                )
                for i in range(len(steps)):
                    g, at = read(grads, i), read(steps, i)
                    s0, s1 = (
                        multiply_add(g, read(channel, at + o0), s0),
                        multiply_add(g, read(channel, at + o1), s1),
                    )
                    s2, s3 = (
                        multiply_add(g, read(channel, at + o2), s2),
                        multiply_add(g, read(channel, at + o3), s3),
                    )
                sums[t0], sums[t1], sums[t2], sums[t3] = s0, s1, s2, s3
        for tap in range(len(taps)):
            store(out, c * len(taps) + tap, sums[tap])


def correlate(x: np.ndarray, weight: np.ndarray, taps: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """out[n, c, s] = the sum over t of weight[c, t] * x[n, c, steps[s] + taps[t]]"""
    out = np.empty((*x.shape[:2], len(steps)), x.dtype)
    arguments = *flat(x), math.prod(x.shape[2:]), *flat(weight), taps, steps, *flat(out)
    threads.run_ranges(_filter, math.prod(x.shape[:2]), 4 * x.size, *arguments)
    return out


def weight_gradient(
    x: np.ndarray, y: np.ndarray, taps: np.ndarray, steps: np.ndarray, start: int
) -> np.ndarray:
    """out[c, t] = the sum over n, from `start`, and over s of y[n, c, s] * x[n, c, steps[s] + taps[t]]"""
    out, sizes = np.empty((x.shape[1], len(taps)), x.dtype), (*x.shape[:2], math.prod(x.shape[2:]), start)
    threads.run_ranges(
        _weight_gradient, x.shape[1], 4 * x.size, *flat(x), sizes, *flat(y), taps, steps, *flat(out)
    )
    return out
