"""Paddle's type promotion: the format in which two operands meet. See `core/promotion.py`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor.core.dialect import engine_error
from minitensor.core.formats import FORMAT_OF, bool_, float32, float64
from minitensor.core.promotion import Targets
from minitensor.core.tensor import Tensor


def widest(inputs: Sequence[Any]) -> Targets:
    """The first two inputs meet in the wider dtype. A Python number takes the tensor's, if it can."""
    x, y = inputs[:2]
    if not (isinstance(x, Tensor) and isinstance(y, Tensor)):
        tensor, number = (x, y) if isinstance(x, Tensor) else (y, x)
        return (float32, float32) if isinstance(number, float) and not tensor._format.is_float else ()
    a, b = x._format, y._format
    if a is b:
        return ()
    if a.is_float and b.is_float:
        common = float64 if float64 in (a, b) else float32  # neither half holds the other
    elif x.ndim and y.ndim:
        problem = "Type promotion only support calculations between floating-point numbers; "
        raise engine_error(TypeError, problem, "convert with {convert}")
    elif a.is_float or b.is_float:
        common = a if a.is_float else b
    else:
        common = FORMAT_OF[np.promote_types(a.storage, b.storage)]
    return common, common


def promoted(inputs: Sequence[Any]) -> Targets:
    """As `widest`, but a 0-d tensor counts as a number: it does not widen a tensor of its own kind."""
    x, y = inputs[:2]
    if isinstance(x, Tensor) and isinstance(y, Tensor) and bool(x.ndim) != bool(y.ndim):
        big, small = (x._format, y._format) if x.ndim else (y._format, x._format)
        if big.is_float == small.is_float and bool_ not in (big, small):
            return big, big
    return widest(inputs)


def to_float(inputs: Sequence[Any]) -> Targets:
    """As `promoted`, and integers become float32."""
    targets = promoted(inputs) if len(inputs) > 1 else ()
    if any(isinstance(t, Tensor) and t._format.is_float for t in inputs):
        return targets
    return (float32,) * len(inputs)
