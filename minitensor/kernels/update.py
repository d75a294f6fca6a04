"""An optimizer step in one pass: read the gradient, and write the weight, its state and its half copy."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import threads
from .compiler import inner, kernel
from .halves import flat, load, round_like, store


@functools.cache
def _compiled(update: Callable[..., Any]) -> Any:
    """The loop around one update rule. An array that is None costs nothing: numba compiles it away."""
    inner(update)

    def step(
        weight: Any, copy: Any, grad: Any, first: Any, second: Any, third: Any, rule: Any, l1: Any, l2: Any
    ) -> bool:
        overflow = False
        for i in range(len(weight)):
            w, g = load(weight, i), load(grad, i)
            if l1 or l2:
                seen = round_like(grad, w)
                sign = np.float32(seen > 0) - np.float32(
                    seen < 0
                )  # numba's np.sign, unlike NumPy's, keeps -0
                g = round_like(grad, g + round_like(grad, l1 * sign + l2 * seen))
            w, a, b, c = update(rule, w, g, load(first, i), load(second, i), load(third, i))
            overflow |= store(weight, i, w) | store(copy, i, w)
            overflow |= store(first, i, a) | store(second, i, b) | store(third, i, c)
        return overflow

    return kernel(step, calls=update)


def step(rule: Any, arrays: Sequence[np.ndarray | None], l1: np.floating, l2: np.floating) -> bool:
    """The fast form of `optimizer.update._step_with_numpy`, for C-contiguous arrays of one shape."""
    return threads.run_sliced(_compiled(type(rule).update), flat(*arrays), rule, l1, l2)
