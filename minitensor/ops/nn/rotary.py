"""Rotary position embedding: pairs of features are points in a plane, which each position turns further.

A pair is two neighbours if `interleaved`, and otherwise one feature from each half of the last axis.
"""

import numpy as np

from minitensor.core.op import define_op
from minitensor.core.promotion import any_floats
from minitensor.core.rounding import Array
from minitensor.ops.typing import Tensor


@define_op("quarter_turn")
def quarter_turn(x: Array, *, interleaved: bool) -> Array:
    """Each pair (a, b) becomes (-b, a)."""
    if interleaved:
        return np.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
    first, second = np.split(x, 2, -1)
    return np.concatenate([-second, first], -1)


@quarter_turn.derivative("x", one_step=True)
def _quarter_turn_dx(grad: Tensor, interleaved: bool) -> Tensor:
    return -quarter_turn(grad, interleaved=interleaved)


@define_op("fused_rotary_position_embedding:rotary", promote=any_floats)
def rotary(x: Array, cos: Array, sin: Array, *, interleaved: bool) -> Array:
    return x * cos + quarter_turn.rule(x, interleaved=interleaved) * sin


@rotary.derivative("x")
def _rotary_dx(grad: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    return grad * cos - quarter_turn(grad * sin, interleaved=interleaved)


@rotary.derivative("cos", "sin")
def _rotary_dtable(grad: Tensor, x: Tensor, interleaved: bool, position: int) -> Tensor:
    return grad * (x if position == 1 else quarter_turn(x, interleaved=interleaved))
