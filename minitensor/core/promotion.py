"""What an op does about inputs of different dtypes, once `auto_cast` has had its say.

Each rule returns the dtype to cast each input to (None, or nothing, leaves it), or raises.
The dispatcher asks only when the inputs differ or are not floats.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .dtypes import BY_NUMPY, DType, float32, float64
from .tensor import Tensor

Targets = Sequence[DType | None]
Promotion = Callable[[Sequence[Any]], Targets]

_WAY_OUT = "convert with astype(), or run under paddle.amp.auto_cast"


def same(inputs: Sequence[Any]) -> Targets:
    """Every tensor has the same dtype."""
    if len({t.dtype for t in inputs if isinstance(t, Tensor)}) > 1:
        raise ValueError(f"the inputs must have the same dtype; {_WAY_OUT}")
    return ()


def same_floats(inputs: Sequence[Any]) -> Targets:
    """The float tensors have the same dtype. The others are indices or masks."""
    return same([t for t in inputs if isinstance(t, Tensor) and t.dtype._is_float])


def any_floats(inputs: Sequence[Any]) -> Targets:
    """The first input is a float, and decides the result's dtype whatever the others are."""
    if not inputs[0].dtype._is_float:
        raise TypeError("expected a float tensor; convert with astype('float32')")
    return ()


def floats(inputs: Sequence[Any]) -> Targets:
    """The first input is a float, and any other float has its dtype."""
    return any_floats(inputs) or same_floats(inputs)


def widest(inputs: Sequence[Any]) -> Targets:
    """The first two inputs meet in the wider dtype. A Python number takes the tensor's, if it can."""
    x, y = inputs[:2]
    if not (isinstance(x, Tensor) and isinstance(y, Tensor)):
        tensor, number = (x, y) if isinstance(x, Tensor) else (y, x)
        return (float32, float32) if isinstance(number, float) and not tensor.dtype._is_float else ()
    a, b = x.dtype, y.dtype
    if a is b:
        return ()
    if a._is_float and b._is_float:
        common = float64 if float64 in (a, b) else float32  # neither half holds the other
    elif x.ndim and y.ndim:
        raise TypeError(
            "Type promotion only support calculations between floating-point numbers; convert with astype()"
        )
    elif a._is_float or b._is_float:
        common = a if a._is_float else b
    else:
        common = BY_NUMPY[np.promote_types(a._numpy, b._numpy)]
    return common, common


def promoted(inputs: Sequence[Any]) -> Targets:
    """As `widest`, but a 0-d tensor counts as a number: it does not widen a tensor of its own kind."""
    x, y = inputs[:2]
    if isinstance(x, Tensor) and isinstance(y, Tensor) and bool(x.ndim) != bool(y.ndim):
        big, small = (x.dtype, y.dtype) if x.ndim else (y.dtype, x.dtype)
        if big._is_float == small._is_float and "b" not in (big._numpy.kind, small._numpy.kind):
            return big, big
    return widest(inputs)


def to_float(inputs: Sequence[Any]) -> Targets:
    """As `promoted`, and integers become float32."""
    targets = promoted(inputs) if len(inputs) > 1 else ()
    if any(isinstance(t, Tensor) and t.dtype._is_float for t in inputs):
        return targets
    return (float32,) * len(inputs)
