"""What an op does about inputs of different dtypes, once the cast policy has had its say.

Each rule returns the dtype to cast each input to (None, or nothing, leaves it), or raises.
The dispatcher asks only when the inputs differ or are not floats, and it remembers the answer. So a rule
may look at formats, at whether a tensor is 0-d and at the type of a number, but at nothing else.
"""

from collections.abc import Callable, Sequence
from typing import Any

from .dialect import engine_error
from .formats import Format
from .tensor import Tensor

Targets = Sequence[Format | None]
Promotion = Callable[[Sequence[Any]], Targets]

CONVERT_OR_AUTOCAST = "convert with {convert}, or run under {autocast}"


def same(inputs: Sequence[Any]) -> Targets:
    """Every tensor has the same dtype."""
    if len({t._format for t in inputs if isinstance(t, Tensor)}) > 1:
        raise engine_error(ValueError, "the inputs must have the same dtype; ", CONVERT_OR_AUTOCAST)
    return ()


def same_floats(inputs: Sequence[Any]) -> Targets:
    """The float tensors have the same dtype. The others are indices or masks."""
    return same([t for t in inputs if isinstance(t, Tensor) and t._format.is_float])


def any_floats(inputs: Sequence[Any]) -> Targets:
    """The first input is a float, and decides the result's dtype whatever the others are."""
    if not inputs[0]._format.is_float:
        raise engine_error(TypeError, "expected a float tensor; ", "convert with {to_float}", "not float")
    return ()


def floats(inputs: Sequence[Any]) -> Targets:
    """The first input is a float, and any other float has its dtype."""
    return any_floats(inputs) or same_floats(inputs)
