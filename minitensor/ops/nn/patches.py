"""Rearranging an image: into its patches and back, between its channels and its pixels, or in time."""

import math

import numpy as np

from minitensor.core.basics import Shape
from minitensor.core.op import define_op
from minitensor.core.promotion import floats
from minitensor.core.rounding import Array
from minitensor.core.tensor import describe
from minitensor.ops.typing import Tensor

from ..arguments import Ints, api, integers
from .mixing import Mix
from .windows import (
    FORMATS,
    Window,
    channels_first,
    check_layout,
    in_format,
    lay,
    make_window,
    patches,
    per_axis,
    positive,
)


@define_op("unfold", moves=True, promote=floats)
def _unfold(x: Array, *, window: Window) -> Array:
    seen = patches(x, lay(window, x.shape[2:], may_overhang=False))
    return seen.copy().reshape(len(x), math.prod(seen.shape[1:4]), math.prod(seen.shape[4:]))


@define_op("fold", promote=floats)
def _fold(x: Array, *, window: Window, size: Shape) -> Array:
    down, across = lay(window, size, may_overhang=False)
    channels, spare = divmod(x.shape[1], down.kernel * across.kernel)
    if spare or x.shape[2] != down.steps * across.steps:
        raise ValueError(
            f"x must have the shape [batch, channels * {down.kernel * across.kernel}, "
            f"{down.steps * across.steps}] for this kernel and an output of size {list(size)}"
        )
    x = x.reshape(len(x), channels, down.kernel, across.kernel, down.steps, across.steps).swapaxes(3, 4)
    x = x.reshape(len(x), channels, down.kernel * down.steps, across.kernel * across.steps)
    for axis, (steps, kernel, stride, dilation, before), length in zip(
        (2, 3), (down, across), size, strict=True
    ):
        places = np.arange(kernel)[:, None] * dilation + np.arange(steps) * stride - before
        x = Mix.picking(places.ravel(), length).transposed().along(axis, x)
    return x


@_unfold.derivative("x", one_step=True)
def _unfold_dx(grad: Tensor, x_shape: Shape, window: Window) -> Tensor:
    return _fold(grad, window=window, size=x_shape[2:])


@_fold.derivative("x", one_step=True)
def _fold_dx(grad: Tensor, window: Window) -> Tensor:
    return _unfold(grad, window=window)


def _window(kernel_sizes: Ints, strides: Ints, paddings: Ints, dilations: Ints) -> Window:
    widths = per_axis("paddings", paddings, 4 if len(integers(paddings)) > 2 else 2, 0)
    top, left, bottom, right = (widths * 2)[:4]
    return make_window(
        per_axis("kernel_sizes", kernel_sizes, 2), strides, dilations, ((top, bottom), (left, right))
    )


@api(torch_names=False)
def unfold(
    x: Tensor,
    kernel_sizes: Ints,
    strides: Ints = 1,
    paddings: Ints = 0,
    dilations: Ints = 1,
    name: str | None = None,
) -> Tensor:
    """The patches that a convolution would see, as [batch, channels * kernel area, patches].

    `paddings` is one width, one for each axis, or [top, left, bottom, right].
    """
    check_layout(x, "NCHW", FORMATS[2])
    return _unfold(x, window=_window(kernel_sizes, strides, paddings, dilations))


with_fold_aliases = api(
    output_size="output_sizes",
    kernel_size="kernel_sizes",
    stride="strides",
    padding="paddings",
    dilation="dilations",
)


@with_fold_aliases
def fold(
    x: Tensor,
    output_sizes: Ints,
    kernel_sizes: Ints,
    strides: Ints = 1,
    paddings: Ints = 0,
    dilations: Ints = 1,
    name: str | None = None,
) -> Tensor:
    """Put the patches of `unfold` back in an image of `output_sizes`, adding where they overlap."""
    if x.ndim != 3:
        raise ValueError(f"x must have the axes [batch, channels * kernel area, patches], got {describe(x)}")
    window = _window(kernel_sizes, strides, paddings, dilations)
    return _fold(x, window=window, size=per_axis("output_sizes", output_sizes, 2))


def _share(x: Array, axis: int, parts: int, what: str) -> int:
    if x.shape[axis] % parts:
        raise ValueError(f"the {what}, {x.shape[axis]}, must be a multiple of {parts}")
    return x.shape[axis] // parts


@define_op("pixel_shuffle", moves=True)
def _pixel_shuffle(x: Array, *, factor: int, last: bool) -> Array:
    x = channels_first(x, last)
    batch, channels, (height, width) = len(x), _share(x, 1, factor**2, "number of channels"), x.shape[2:]
    blocks = x.reshape(batch, channels, factor, factor, height, width).transpose(0, 1, 4, 2, 5, 3)
    return in_format(blocks.copy().reshape(batch, channels, height * factor, width * factor), last)


@define_op("pixel_unshuffle", moves=True)
def _pixel_unshuffle(x: Array, *, factor: int, last: bool) -> Array:
    x = channels_first(x, last)
    (batch, channels), height, width = (
        x.shape[:2],
        _share(x, 2, factor, "height"),
        _share(x, 3, factor, "width"),
    )
    blocks = x.reshape(batch, channels, height, factor, width, factor).transpose(0, 1, 3, 5, 2, 4)
    return in_format(blocks.copy().reshape(batch, channels * factor**2, height, width), last)


@define_op("channel_shuffle", moves=True)
def _channel_shuffle(x: Array, *, groups: int, axis: int) -> Array:
    order = np.arange(x.shape[axis]).reshape(groups, _share(x, axis, groups, "number of channels"))
    return x.take(order.T.ravel(), axis)


@_pixel_shuffle.derivative("x", one_step=True)
def _pixel_shuffle_dx(grad: Tensor, factor: int, last: bool) -> Tensor:
    return _pixel_unshuffle(grad, factor=factor, last=last)


@_pixel_unshuffle.derivative("x", one_step=True)
def _pixel_unshuffle_dx(grad: Tensor, factor: int, last: bool) -> Tensor:
    return _pixel_shuffle(grad, factor=factor, last=last)


@_channel_shuffle.derivative("x", one_step=True)
def _channel_shuffle_dx(grad: Tensor, groups: int, axis: int) -> Tensor:
    return _channel_shuffle(grad, groups=max(grad.shape[axis] // groups, 1), axis=axis)


@api(torch_names=False)
def pixel_shuffle(
    x: Tensor, upscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """A larger image with fewer channels: each `upscale_factor ** 2` channels become a square of pixels."""
    factor = positive("upscale_factor", upscale_factor)
    return _pixel_shuffle(x, factor=factor, last=check_layout(x, data_format, FORMATS[2]))


@api(torch_names=False)
def pixel_unshuffle(
    x: Tensor, downscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """The reverse of `pixel_shuffle`."""
    factor = positive("downscale_factor", downscale_factor)
    return _pixel_unshuffle(x, factor=factor, last=check_layout(x, data_format, FORMATS[2]))


@api(torch_names=False)
def channel_shuffle(x: Tensor, groups: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Interleave the groups of channels: the first of each group, then the second, and so on."""
    axis = 3 if check_layout(x, data_format, FORMATS[2]) else 1
    return _channel_shuffle(x, groups=positive("groups", groups), axis=axis)


@define_op("temporal_shift", moves=True)
def _temporal_shift(x: Array, *, frames: int, ratio: float, last: bool, step: int) -> Array:
    x = channels_first(x, last)
    clips = x.reshape(_share(x, 0, frames, "number of images"), frames, *x.shape[1:])
    one, two = (int(np.float32(x.shape[1] * shares) * np.float32(ratio)) for shares in (1, 2))
    out = np.zeros(clips.shape, x.dtype)
    old, new = clips[:, ::step], out[:, ::step]
    new[:, 1:, :one] = old[:, :-1, :one]
    new[:, :-1, one:two] = old[:, 1:, one:two]
    new[:, :, two:] = old[:, :, two:]
    return in_format(out.reshape(x.shape), last)


@_temporal_shift.derivative("x", one_step=True)
def _temporal_shift_dx(grad: Tensor, frames: int, ratio: float, last: bool, step: int) -> Tensor:
    return _temporal_shift(grad, frames=frames, ratio=ratio, last=last, step=-step)


@api(torch_names=False)
def temporal_shift(
    x: Tensor, seg_num: int, shift_ratio: float = 0.25, name: str | None = None, data_format: str = "NCHW"
) -> Tensor:
    """Mix the frames of clips, each `seg_num` images in a row (Lin et al., 2019).

    `shift_ratio` of a frame's channels come from the frame before, and as many from the one after.
    """
    if not 0 < shift_ratio < 0.5:
        raise ValueError(f"shift_ratio must be above 0 and below 0.5, got {shift_ratio}")
    last = check_layout(x, data_format, FORMATS[2])
    return _temporal_shift(x, frames=positive("seg_num", seg_num), ratio=shift_ratio, last=last, step=1)
