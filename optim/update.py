"""Applying an update rule to arrays. Optimizers bypass the dispatcher, but round and flag as it does."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from minitensor import kernels
from minitensor.core import rounding
from minitensor.core.formats import FORMAT_OF, refuse_float8
from minitensor.core.observers import notify, observers
from minitensor.core.rounding import Array, all_finite, round_to, saturate_and_flag, widen
from minitensor.device import Device

from .rules import Descent, Moments, Rule


class Weights(NamedTuple):
    """What one step reads and writes. All the arrays have one shape."""

    device: Device
    weight: Array  # the float32 master, if there is one
    grad: Array
    state: Sequence[Array | None] = ()
    copy: Array | None = None  # the half parameter, which is the master rounded
    l1: float = 0.0  # weight decay that is added to the gradient, in the gradient's dtype
    l2: float = 0.0
    instead: Callable[[Rule, Any], None] | None = None  # what applies the rule, if autograd is to see it


def step(rule: Rule, it: Weights) -> None:
    """Update the weight and its state in place: compute in float32 (or float64), and round each once."""
    if observers:
        notify("on_rule", rule, it)
    if it.instead:
        return it.instead(rule, it)
    wide = FORMAT_OF[it.weight.dtype].compute.type
    rule = type(rule)(*np.array(rule, wide))
    arrays = (it.weight, it.copy, it.grad, *it.state, None, None, None)[:6]
    apply: Any = (
        kernels.update.step if kernels.worth_compiling(type(rule).__name__, 20 * it.weight.size) else None
    )
    for array in arrays:
        if array is not None and not (array.flags.carray and array.dtype in kernels.FLOATS):
            apply = None
    overflow = (apply or _step_with_numpy)(rule, arrays, wide(it.l1), wide(it.l2))
    if overflow and it.device.checks_results:
        for array in it.weight, it.copy, *it.state:
            if array is not None:
                array[...] = saturate_and_flag(array, it.device)


@rounding.ignore_float_errors
def _step_with_numpy(rule: Rule, arrays: Sequence[Any], l1: np.floating, l2: np.floating) -> bool:
    """Return whether anything written is inf or NaN."""
    weight, copy, grad, *state = arrays
    refuse_float8("an optimizer's step", FORMAT_OF[(weight if copy is None else copy).dtype])

    def like_grad(values: Array) -> Array:
        return widen(round_to(np.asarray(values), FORMAT_OF[grad.dtype]))

    w, g = widen(weight), widen(grad)
    if l1 or l2:
        seen = like_grad(w)
        g = like_grad(g + like_grad(l1 * np.sign(seen) + l2 * seen))
    w, *new_state = rule.update(w, g, *(np.float32(0) if each is None else widen(each) for each in state))
    overflow = False
    for array, values in zip((weight, copy, *state), (w, w, *new_state), strict=True):
        if array is not None:
            array[...] = round_to(np.asarray(values), FORMAT_OF[array.dtype])
            overflow |= not all_finite(array)
    return overflow


def adam_direction(rule: Moments, it: Weights, decay: float) -> Array:
    """Advance the moments, and return the step that `rule` would take plus `decay * weight`."""
    direction = np.array(widen(it.weight))
    step(rule._replace(rate=-rule.rate, keep=decay), it._replace(weight=direction, copy=None))
    return direction


@rounding.ignore_float_errors
def norm(array: Array) -> float:
    """The Euclidean norm. BLAS would be faster, but its bits depend on the CPU."""
    return math.sqrt(np.square(widen(array), dtype=np.float64).sum())


def lamb_step(rule: Moments, it: Weights, decay: float, rate: Callable[[float, float], float]) -> None:
    """Lamb (You et al., 2020): Adam's direction, at a `rate` set by the norms of the weight and of it.

    The norms must be known before any element can move, so this takes a second pass.
    """
    direction = adam_direction(rule, it, decay)
    descent = Descent(rate(norm(it.weight), norm(direction)))
    step(descent, Weights(it.device, it.weight, direction, copy=it.copy))
