"""The geometry that convolution, pooling and unfold share: a window that steps along each spatial axis."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from minitensor.core.basics import Shape, clone
from minitensor.core.rounding import Array
from minitensor.core.tensor import describe
from minitensor.ops.typing import Tensor

from ..arguments import integers

PaddingLike = str | int | Sequence[int] | Sequence[Sequence[int]]
Padding = tuple[int, int] | str  # how much before and after, or "SAME"
Window = tuple[tuple[int, int, int, Padding], ...]  # kernel, stride, dilation and padding, for each axis

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}  # by the number of spatial axes


# ---- Arguments


def is_channels_last(data_format: str, formats: tuple[str, str]) -> bool:
    """Whether `data_format` is the second of the two that are allowed."""
    if data_format not in formats:
        raise ValueError(f"data_format must be {formats[0]!r} or {formats[1]!r}, got {data_format!r}")
    return data_format == formats[1]


def check_layout(x: Tensor, data_format: str, formats: tuple[str, str]) -> bool:
    """Check that `x` has the axes of `data_format`, and return whether the channels are the last."""
    last = is_channels_last(data_format, formats)
    if x.ndim != len(data_format):
        raise ValueError(f"x must have the {len(data_format)} axes {data_format}, got {describe(x)}")
    return last


def per_axis(argument: str, value: Any, rank: int, least: int = 1) -> Shape:
    """An integer for each of `rank` axes, from that many or from one for all."""
    try:
        values = integers(value)
    except TypeError as error:
        raise TypeError(f"{argument}: {error}") from None
    if not isinstance(value, Sequence) and len(values) == 1:
        values *= rank
    if len(values) != rank or min(values) < least:
        raise ValueError(f"{argument} must be an integer of at least {least}, or {rank} of them, got {value}")
    return values


def positive(argument: str, value: Any) -> int:
    """An integer of at least 1."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"{argument} must be an integer, got {value!r}")
    if (count := operator.index(value)) < 1:
        raise ValueError(f"{argument} must be at least 1, got {count}")
    return count


def paddings(padding: PaddingLike, rank: int, channels_last: bool) -> tuple[Padding, ...]:
    """The padding of each spatial axis, from any of the forms that `conv2d` describes."""
    if isinstance(padding, str):
        if padding.upper() not in ("SAME", "VALID"):
            raise ValueError(f"padding must be 'SAME', 'VALID' or integers, got {padding!r}")
        return ("SAME" if padding.upper() == "SAME" else (0, 0),) * rank
    items: Any = padding if isinstance(padding, Sequence) else ()
    if len(items) == rank + 2 and isinstance(items[0], Sequence):
        batch, *pairs = (per_axis("each pair in padding", pair, 2, 0) for pair in items)
        if any(batch + pairs.pop(-1 if channels_last else 0)):
            raise ValueError(f"the batch and channel axes cannot be padded, got padding={padding}")
        return tuple((before, after) for before, after in pairs)
    if len(items) == 2 * rank:
        sides = per_axis("padding", padding, 2 * rank, 0)
        return tuple(zip(sides[::2], sides[1::2], strict=True))
    return tuple((side, side) for side in per_axis("padding", padding, rank, 0))


def make_window(kernel: Shape, stride: Any, dilation: Any, padding: tuple[Padding, ...]) -> Window:
    """A window from the user's arguments. As in Paddle, "SAME" padding cancels dilation."""
    strides, dilations = per_axis("stride", stride, len(kernel)), per_axis("dilation", dilation, len(kernel))
    if "SAME" in padding:
        dilations = (1,) * len(kernel)
    return tuple(zip(kernel, strides, dilations, padding, strict=True))


# ---- Geometry


class Sweep(NamedTuple):
    """A window laid on one axis. At step `s`, tap `t` is on element `s * stride + t * dilation - before`."""

    steps: int
    kernel: int
    stride: int
    dilation: int
    before: int

    @property
    def reach(self) -> int:
        """How many elements it covers in all, padding included."""
        return (self.steps - 1) * self.stride + (self.kernel - 1) * self.dilation + 1


def sides(size: int, kernel: int, stride: int, padding: Padding) -> tuple[int, int]:
    """The padding before and after an axis. "SAME" is just enough for ceil(size / stride) steps."""
    if not isinstance(padding, str):
        return padding
    both = max((-(-size // stride) - 1) * stride + kernel - size, 0)
    return both // 2, both - both // 2


def lay(
    window: Window, sizes: Sequence[int], ceil_mode: bool = False, may_overhang: bool = True
) -> list[Sweep]:
    """How a window sweeps axes of these lengths.

    Paddle rounds the number of steps towards zero. So, but for unfold, a window that overhangs the whole
    axis by less than a stride still takes one step.
    """
    sweeps = []
    for size, (kernel, stride, dilation, padding) in zip(sizes, window, strict=True):
        before, after = sides(size, kernel, stride, padding)
        padded_size, span = before + size + after, (kernel - 1) * dilation + 1
        room = padded_size - span + (stride - 1 if ceil_mode else 0)
        if room <= (-stride if may_overhang else -1):
            raise ValueError(
                f"a window of {span} elements does not fit an axis of {padded_size}, padding included; "
                "use a larger input, a smaller kernel or more padding"
            )
        sweeps.append(Sweep(max(room, 0) // stride + 1, kernel, stride, dilation, before))
    return sweeps


def spatial_axes(ndim: int, channels_last: bool) -> range:
    return range(1, ndim - 1) if channels_last else range(2, ndim)


def spatial_size(shape: Sequence[int], channels_last: bool) -> Shape:
    return tuple(shape[1:-1] if channels_last else shape[2:])


# Paddle runs one axis as two, and squeezes the result. At level OD, that last op casts it to float32.
squeezed = clone.named("squeeze2")


# ---- Arrays


def channels_first(x: Array, channels_last: bool) -> Array:
    """A view of `x` as [batch, channels, ...]."""
    return np.moveaxis(x, -1, 1) if channels_last else x


def in_format(x: Array, channels_last: bool) -> Array:
    """The reverse of `channels_first`, as a contiguous array."""
    return np.ascontiguousarray(np.moveaxis(x, 1, -1) if channels_last else x)


def padded(x: Array, widths: Sequence[tuple[int, int]], value: Any = 0) -> Array:
    """A copy of `x` with `value` before and after each of its last axes. A negative width cuts instead."""
    lead = x.ndim - len(widths)
    shape, source, target = list(x.shape[:lead]), [slice(None)] * lead, [slice(None)] * lead
    for size, (before, after) in zip(x.shape[lead:], widths, strict=True):
        start = max(-before, 0)
        stop = max(size + min(after, 0), start)
        shape.append(before + size + after)
        source.append(slice(start, stop))
        target.append(slice(start + before, stop + before))
    result = np.full(shape, value, x.dtype)
    result[tuple(target)] = x[tuple(source)]
    return result


def padded_for(x: Array, sweeps: Sequence[Sweep]) -> Array:
    """`x` with its padding, so that each of its last axes is at least as long as its sweep reaches."""
    lead = x.ndim - len(sweeps)
    widths = [(s.before, s.reach - s.before - size) for s, size in zip(sweeps, x.shape[lead:], strict=True)]
    return padded(x, widths) if any(before or after > 0 for before, after in widths) else x


def patches(x: Array, sweeps: Sequence[Sweep]) -> Array:
    """What each tap meets at each step along the last axes of `x`, as a view [..., *taps, *steps]."""
    x, lead = padded_for(x, sweeps), x.ndim - len(sweeps)
    axes = list(zip(x.shape[:lead], x.strides[:lead], strict=True))
    axes += [(s.kernel, s.dilation * gap) for s, gap in zip(sweeps, x.strides[lead:], strict=True)]
    axes += [(s.steps, s.stride * gap) for s, gap in zip(sweeps, x.strides[lead:], strict=True)]
    shape, strides = zip(*axes, strict=True)
    return as_strided(x, shape, strides, writeable=False)
