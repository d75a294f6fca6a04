"""Elementwise ops in one pass: widen, compute, round. Each function repeats its NumPy rule step for step."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import functions, threads
from .compiler import inlined, kernel
from .functions import erfc, exp
from .halves import flat, load, store
from .lanes import read, write

f32 = np.float32
_ZERO, _HALF, _ONE, _THREE, _SIX = f32(0), f32(0.5), f32(1), f32(3), f32(6)
_ROOT_HALF, _ROOT_TAU = math.sqrt(0.5), math.sqrt(2 * math.pi)
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR

# Each takes an element of x, one of y (0 if there is no y), and a number.


def add(x: Any, y: Any, number: Any) -> Any:
    return x + y


def subtract(x: Any, y: Any, number: Any) -> Any:
    return x - y


def multiply(x: Any, y: Any, number: Any) -> Any:
    return x * y


def divide(x: Any, y: Any, number: Any) -> Any:
    return x / y


def relu(x: Any, y: Any, number: Any) -> Any:
    return _ZERO if x <= 0 else x


def where_positive(x: Any, gate: Any, factor: Any) -> Any:
    return x * factor if gate > 0 else _ZERO


def gelu(x: Any, y: Any, number: Any) -> Any:
    return f32(x * 0.5 * erfc(x * -_ROOT_HALF))


def gelu_gradient(grad: Any, x: Any, number: Any) -> Any:
    density = f32(exp(x * x * -_HALF)) / f32(_ROOT_TAU)
    return grad * ((_ONE + f32(1 - erfc(x * f32(_ROOT_HALF)))) * _HALF + x * density)


def tanh_gelu(x: Any, y: Any, number: Any) -> Any:
    u = x * (_LINEAR + _CUBIC * x * x)
    return f32(x * (0.0 if u < -700 else 1 / (1 + exp(-u))))


def tanh_gelu_gradient(grad: Any, x: Any, number: Any) -> Any:
    squared = x * x
    gate = functions.sigmoid(x * (f32(_LINEAR) + f32(_CUBIC) * squared))
    return grad * (gate + x * gate * (_ONE - gate) * (f32(_LINEAR) + f32(3 * _CUBIC) * squared))


def silu(x: Any, y: Any, number: Any) -> Any:
    return f32(x * (0.0 if x < -700 else 1 / (1 + exp(-x))))


def silu_gradient(grad: Any, x: Any, number: Any) -> Any:
    gate = functions.sigmoid(x)
    return grad * (gate * (_ONE + x * (_ONE - gate)))


def sigmoid(x: Any, y: Any, number: Any) -> Any:
    return functions.sigmoid(x)


def exponential(x: Any, y: Any, number: Any) -> Any:
    return f32(exp(x))


def tanh(x: Any, y: Any, number: Any) -> Any:
    return functions.tanh(x)


def erf(x: Any, y: Any, number: Any) -> Any:
    return f32(math.erf(np.float64(x)))


def hardswish(x: Any, y: Any, number: Any) -> Any:
    shifted = x + _THREE
    return x * ((_ZERO if shifted < 0 else _SIX if shifted > 6 else shifted) / _SIX)


def hardswish_gradient(grad: Any, x: Any, number: Any) -> Any:
    sloped = grad * (x / _THREE + _HALF)
    return _ZERO if x <= -3 else grad if x >= 3 else sloped


@functools.cache
def _compiled(function: Callable[..., Any]) -> Any:
    inlined(function)

    def loop(x: Any, y: Any, out: Any, number: Any, run: Any, period: Any, first: Any, last: Any) -> None:
        """Element i of x goes with y[i // run % period]."""
        while first < last:
            place = first // run % period
            count = min(last - first, period - place if run == 1 else run - first % run)
            if run == 1:
                for i in range(count):
                    store(out, first + i, function(load(x, first + i), load(y, place + i), number))
            else:
                same = load(y, place)
                for i in range(count):
                    store(out, first + i, function(load(x, first + i), same, number))
            first += count

    return kernel(loop, calls=function)


@functools.lru_cache(maxsize=256)
def _repetition(shape: tuple[int, ...], other: tuple[int, ...]) -> tuple[int, int] | None:
    """`run` and `period`, if `other` broadcasts to `shape` as one stretch of its axes."""
    other = (1,) * (len(shape) - len(other)) + other
    kept = [axis for axis, length in enumerate(other) if length != 1] or [0]
    start, stop = kept[0], kept[-1] + 1
    if len(other) > len(shape):
        return None
    if math.prod(other) == 1:
        return max(math.prod(shape), 2), 1
    return (math.prod(shape[stop:]), math.prod(other)) if other[start:stop] == shape[start:stop] else None


def apply(
    function: Callable[..., Any],
    dtype: np.dtype,
    x: np.ndarray,
    y: np.ndarray | None = None,
    number: float = 1.0,
) -> np.ndarray | None:
    """`function` of each element, as an array of `dtype`; None if `y` broadcasts in some other way."""
    repetition = (1, x.size) if y is None or y.shape == x.shape else _repetition(x.shape, y.shape)
    if repetition is None:
        return None
    out = np.empty(x.shape, dtype)
    threads.run_ranges(_compiled(function), x.size, x.size, *flat(x, y, out), f32(number), *repetition)
    return out


@kernel
def _choose(condition: Any, x: Any, y: Any, out: Any, first: Any, last: Any) -> None:
    """It reads both sides and then picks, since a jump would be guessed wrong half of the time."""
    one_x, one_y = read(x, 0), read(y, 0)
    for i in range(first, last):
        yes, no = read(x, i) if len(x) > 1 else one_x, read(y, i) if len(y) > 1 else one_y
        write(out, i, yes if read(condition, i) else no)


def where(condition: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """`np.where`, if `x` and `y` each have the condition's shape or one element."""
    out = np.empty(condition.shape, x.dtype)
    bits = (each.view(f"u{each.itemsize}") for each in (condition, x, y, out))
    threads.run_ranges(_choose, out.size, out.size, *flat(*bits))
    return out


@kernel
def _look_up(bits: Any, out: Any, table: Any) -> bool:
    for i in range(len(bits)):
        write(out, i, read(table, bits[i]))
    return False


def look_up(table: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The entry for each half of `x`, in a table of all 65,536."""
    found = np.empty(x.shape, table.dtype)
    threads.run_sliced(_look_up, flat(x.view(np.uint16), found), *flat(table))
    return found
