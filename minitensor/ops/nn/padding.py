"""Padding with a constant, or with elements of the tensor itself."""

from collections.abc import Sequence

import numpy as np

from minitensor._errors import one_of
from minitensor.core.basics import Shape
from minitensor.core.formats import FORMAT_OF
from minitensor.core.op import define_op
from minitensor.core.rounding import Array, round_to
from minitensor.core.tensor import Number, describe
from minitensor.ops.typing import Tensor

from ..arguments import Ints, api, integers, number
from .mixing import Mix
from .windows import FORMATS, check_layout, padded

__all__ = ["pad", "zeropad2d"]

Widths = tuple[tuple[int, int], ...]  # before and after each axis; a negative width cuts

MODES = ("constant", "reflect", "replicate", "circular")


@define_op("pad", moves=True)
def pad_op(x: Array, *, widths: Widths, value: Number) -> Array:
    return padded(x, widths, round_to(np.array(value), FORMAT_OF[x.dtype]))


@pad_op.derivative("x", one_step=True)
def _pad_dx(grad: Tensor, widths: Widths) -> Tensor:
    return pad_op(grad, widths=tuple((-before, -after) for before, after in widths), value=0)


_pad3d = pad_op.named("pad3d")


def _sources(size: int, before: int, after: int, mode: str) -> Array:
    """Which element of an axis goes to each place of the padded axis."""
    if not size or (mode == "reflect" and max(before, after) >= size):
        raise ValueError(f"an axis of length {size} is too short for {mode} padding of {max(before, after)}")
    places = np.arange(-before, size + after)
    if mode == "reflect":
        return size - 1 - np.abs(size - 1 - np.abs(places))
    return places % size if mode == "circular" else places.clip(0, size - 1)


@define_op("pad3d:extend", moves=True)
def _extend(x: Array, *, widths: Widths, mode: str) -> Array:
    out = x
    for axis, (before, after) in enumerate(widths):
        if before or after:
            out = out.take(_sources(x.shape[axis], before, after, mode), axis)
    return x.copy() if out is x else out


@define_op("pad3d_grad:collect")
def _collect(y: Array, *, widths: Widths, mode: str) -> Array:
    """The transpose of `_extend`: each element is the sum of its copies."""
    out = y
    for axis, (before, after) in enumerate(widths):
        if before or after:
            size = y.shape[axis] - before - after
            out = Mix.picking(_sources(size, before, after, mode), size).transposed().along(axis, out)
    return y.copy() if out is y else out


@_extend.derivative("x", one_step=True)
def _extend_dx(grad: Tensor, widths: Widths, mode: str) -> Tensor:
    return _collect(grad, widths=widths, mode=mode)


@_collect.derivative("y", one_step=True)
def _collect_dy(grad: Tensor, widths: Widths, mode: str) -> Tensor:
    return _extend(grad, widths=widths, mode=mode)


def _any_axes(x: Tensor, pairs: Widths, from_first: bool) -> Widths:
    if len(pairs) > x.ndim or any(min(pair) < 0 for pair in pairs):
        raise ValueError(
            f"pad must be at most {x.ndim} pairs of widths for x {describe(x)}, none negative, got {pairs}"
        )
    if len(pairs) == x.ndim and from_first:
        return pairs
    return ((0, 0),) * (x.ndim - len(pairs)) + pairs[::-1]


def _spatial_axes(x: Tensor, pairs: Widths, data_format: str | None) -> Widths:
    if x.ndim - 2 not in FORMATS or len(pairs) != x.ndim - 2:
        raise ValueError(
            "unless mode is 'constant' and pad is a list, x must have 3 to 5 axes and pad a pair of widths "
            f"for each spatial one; got x {describe(x)} and {pairs}"
        )
    formats = FORMATS[x.ndim - 2]
    last = check_layout(x, formats[0] if data_format is None else str(data_format).upper(), formats)
    widths = ((0, 0), *pairs[::-1], (0, 0)) if last else ((0, 0), (0, 0), *pairs[::-1])
    if any(size + before + after < 0 for size, (before, after) in zip(x.shape, widths, strict=True)):
        raise ValueError(f"pad {pairs} cuts more than there is of x {describe(x)}")
    return widths


@api()
def pad(
    x: Tensor,
    pad: Ints,
    mode: str = "constant",
    value: float = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Tensor:
    """`x` with a border of `value` or, by `mode`, of its own elements: "reflect", "replicate" or "circular".

    `pad` holds pairs of widths, before and after. With a pair for each spatial axis of `data_format`,
    the last axis comes first: [left, right, top, bottom]. A negative width then cuts.

    A constant may also pad any other number of axes, from the last one back, and `data_format` has no
    effect. A pair for every axis starts from the first instead, if `pad_from_left_axis`.
    """
    one_of("pad", "mode", mode, MODES)
    sides: Shape = integers(pad)
    if len(sides) % 2:
        raise ValueError(f"pad must hold pairs of widths, got {list(sides)}")
    pairs = tuple(zip(sides[::2], sides[1::2], strict=True))
    if not pairs or (mode == "constant" and isinstance(pad, Sequence) and len(pairs) != x.ndim - 2):
        return pad_op(x, widths=_any_axes(x, pairs, pad_from_left_axis), value=number(value))
    widths = _spatial_axes(x, pairs, data_format)
    if mode == "constant":
        return _pad3d(x, widths=widths, value=number(value))
    return _extend(x, widths=widths, mode=mode)


@api(torch_names=False)
def zeropad2d(x: Tensor, padding: Ints, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """`x` with a border of zeros, of widths [left, right, top, bottom]."""
    return pad(x, padding, data_format=data_format)
