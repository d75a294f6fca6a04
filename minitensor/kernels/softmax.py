"""Softmax along the last axis, its logarithm, cross-entropy, and their gradients: a row at a time."""

import math
from typing import Any

import numpy as np

from . import threads
from .compiler import inner, kernel
from .functions import exp, ordered
from .halves import flat, load, store
from .lanes import read, write
from .sums import SPARE, plan_row, row_sum


@inner
def _powers(x: Any, at: Any, length: Any, row: Any, plan: Any) -> Any:
    """Fill `row` with exp(x - largest), and return the largest and the row's sum."""
    top = np.int32(-(2**31))
    for i in range(length):  # the compiler vectorizes a maximum of integers, but not one of floats
        top = max(top, ordered(np.float32(load(x, at + i)).view(np.int32)))
    largest = np.int32(ordered(top)).view(np.float32)
    for i in range(length):
        write(row, i, np.float32(exp(load(x, at + i) - largest)))
    return largest, row_sum(row, plan)


@kernel
def _forward(x: Any, out: Any, length: Any, plan: Any, log: Any, first: Any, last: Any) -> None:
    row = np.empty(length + SPARE, np.float32)
    for at in range(first * length, last * length, length):
        largest, total = _powers(x, at, length, row, plan)
        logarithm = np.float32(math.log(np.float64(total))) if log else total
        for i in range(length):
            store(out, at + i, load(x, at + i) - largest - logarithm if log else read(row, i) / total)


@kernel
def _backward(grad: Any, y: Any, out: Any, length: Any, plan: Any, log: Any, first: Any, last: Any) -> None:
    row = np.empty(length + SPARE, np.float32)
    for at in range(first * length, last * length, length):
        for i in range(length):
            write(row, i, load(grad, at + i) if log else load(grad, at + i) * load(y, at + i))
        total = row_sum(row, plan)
        if log:
            for i in range(length):
                store(out, at + i, load(grad, at + i) - np.float32(exp(load(y, at + i))) * total)
        else:
            for i in range(length):
                store(out, at + i, load(y, at + i) * (load(grad, at + i) - total))


@kernel
def _cross_entropy(
    grad: Any, x: Any, labels: Any, out: Any, length: Any, plan: Any, ignored: Any, first: Any, last: Any
) -> bool:
    """The losses or, given their gradient, that of `x`. Return whether a label is out of range."""
    row = np.empty(length + SPARE, np.float32)
    for n in range(first, last):
        label, at = labels[n], n * length
        if label != ignored and not 0 <= label < length:
            return True
        largest, total = _powers(x, at, length, row, plan)
        if grad is None:
            loss = (
                -(load(x, at + label) - largest - np.float32(math.log(np.float64(total))))
                if label != ignored
                else np.float32(0)
            )
            store(out, n, loss)
        else:
            for i in range(length):
                slope = read(row, i) / total - np.float32(i == label)
                store(out, at + i, load(grad, n) * slope if label != ignored else np.float32(0))
    return False


def _by_rows(
    function: Any, x: np.ndarray, arrays: tuple[Any, ...], option: Any, starting_point: float
) -> bool:
    length = x.shape[-1]
    settings = length, plan_row(length, starting_point), option
    return threads.run_ranges(function, x.size // length, 4 * x.size, *flat(*arrays), *settings)


def forward(x: np.ndarray, log: bool, starting_point: float) -> np.ndarray:
    out = np.empty(x.shape, x.dtype)
    _by_rows(_forward, x, (x, out), log, starting_point)
    return out


def backward(
    grad: np.ndarray, y: np.ndarray, log: bool, dtype: np.dtype, starting_point: float
) -> np.ndarray:
    """The input's gradient, from that of the result `y`."""
    out = np.empty(y.shape, dtype)
    _by_rows(_backward, y, (grad, y, out), log, starting_point)
    return out


def cross_entropy(
    grad: np.ndarray | None,
    x: np.ndarray,
    labels: np.ndarray,
    ignored: int,
    dtype: np.dtype,
    starting_point: float,
) -> np.ndarray | None:
    """None if a label is out of range, so that the rule can say which."""
    out = np.empty(labels.shape if grad is None else x.shape, dtype)
    return None if _by_rows(_cross_entropy, x, (grad, x, labels, out), ignored, starting_point) else out
