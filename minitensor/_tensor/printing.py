"""Paddle's way of printing a tensor."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from minitensor.core.rounding import Array


@dataclass
class _Options:
    precision: int = 8
    threshold: int = 1000
    edgeitems: int = 3
    sci_mode: bool = False
    linewidth: int = 80


_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Set the decimals, the size beyond which a tensor is summarized, and so on. None keeps a setting."""
    given = {key: value for key, value in locals().items() if value is not None}
    for key, value in given.items():
        if not isinstance(value, int) or value < 0:
            raise TypeError(f"set_printoptions: {key} must be a non-negative integer, got {value!r}")
    vars(_options).update(given)


def _text(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    if _options.sci_mode:
        return f"{value:.{_options.precision}e}"
    return f"{value:.0f}." if math.isinf(value) or value.is_integer() else f"{value:.{_options.precision}f}"


def format_values(array: Array, indent: int) -> str:
    """Nested brackets of equally wide items, for text that begins at column `indent`."""
    edge, summary = _options.edgeitems, array.size > _options.threshold
    long, corners = [length > 2 * edge for length in array.shape], array
    for axis in np.flatnonzero(long):
        corners = corners.take([*range(edge), *range(-edge, 0)], axis)
    array = corners if summary else array
    values = corners.ravel().tolist()  # Paddle measures only these, even when it prints everything
    width = max(map(len, map(_text, values)), default=0)
    signed = any(value < 0 for value in values)

    def item(value: Any) -> str:
        text = _text(value)
        return (f" {text}" if signed and not value < 0 and len(text) < width else text).ljust(width)

    def block(nested: Any, axis: int) -> str:
        if axis == array.ndim:
            return item(nested)
        parts = [block(each, axis + 1) for each in nested]
        if summary and long[axis]:
            parts.insert(edge, "...")
        below = array.ndim - 1 - axis
        if not below:
            count = max(1, (_options.linewidth - indent - axis) // (width + 2))
            parts = [", ".join(parts[i : i + count]) for i in range(0, len(parts), count)]
        return "[" + ("," + "\n" * max(below, 1) + " " * (indent + axis + 1)).join(parts) + "]"

    return block(array.tolist(), 0)
