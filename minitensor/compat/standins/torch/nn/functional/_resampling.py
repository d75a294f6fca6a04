"""Padding, resizing and rearranging images."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor._errors import warn
from minitensor.ops.arguments import Ints, integers, number
from minitensor.ops.nn import padding, resampling, sampling
from minitensor.ops.nn.interpolation import resize

from ..._casting import variants
from ..._missing import torch_refuses
from ..._tensor import Tensor
from ._calls import batched, invalid, public

__all__ = [
    "affine_grid", "channel_shuffle", "fold", "grid_sample", "interpolate", "pad", "pixel_shuffle",
    "pixel_unshuffle", "unfold", "upsample",
]  # fmt: skip

_AXES = dict.fromkeys(("nearest", "nearest-exact", "area"), (3, 4, 5))
_SMOOTH = {"linear": (3,), "bilinear": (4,), "bicubic": (4,), "trilinear": (5,)}


@public
@variants(lambda pad, mode, **_: f"{mode}_pad{len(pad) // 2}d")
def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Add a border. `pad` has widths before and after each axis, from the last back. A negative one cuts.

    It holds `value` or, by `mode`, the input's own elements: "reflect", "replicate" or "circular".
    """
    sides = integers(pad)
    if len(sides) % 2 or len(sides) > 2 * input.ndim:
        raise RuntimeError(
            f"Padding must be pairs of widths, for at most {input.ndim} axes, got {list(sides)}"
        )
    pairs = tuple(zip(sides[::2], sides[1::2], strict=True))
    if mode == "constant":
        widths = ((0, 0),) * (input.ndim - len(pairs)) + pairs[::-1]
        return padding.pad_op(input, widths=widths, value=number(value or 0))
    if value:
        raise RuntimeError(f'Padding mode "{mode}" doesn\'t take in value argument')
    return batched(f"{mode} padding", input, len(pairs), lambda x: padding.pad(x, sides, mode))


def _targets(lengths: Sequence[int], size: Any, scale_factor: Any, as_lengths: bool) -> tuple[Any, ...]:
    """For each spatial axis, its new length as an int or its scale factor as a float."""
    if (size is None) == (scale_factor is None):
        raise invalid("exactly one of size and scale_factor should be defined")
    given = scale_factor if size is None else size
    each = tuple(given) if isinstance(given, Sequence) else (given,) * len(lengths)
    if len(each) != len(lengths):
        raise invalid(f"Input has spatial dimensions of {list(lengths)}, which {given} does not match")
    if size is not None:
        return integers(each)
    counts = [math.floor(n * float(by)) for n, by in zip(lengths, each, strict=True)]
    return tuple(  # the engine multiplies in float32, which now and then gives another length
        count if as_lengths or count != int(np.float32(n) * np.float32(by)) else float(by)
        for n, by, count in zip(lengths, each, counts, strict=True)
    )


@public
@variants(lambda input, mode, **_: f"adaptive_avg_pool{input.ndim - 2}d" if mode == "area" else None)
def interpolate(
    input: Tensor,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    """The input with its spatial axes resized to `size`, or by `scale_factor`."""
    if input.ndim not in (_AXES | _SMOOTH).get(mode, ()):
        raise NotImplementedError(f"interpolate: got {input.ndim}D input, which mode {mode!r} does not take")
    if align_corners is not None and mode not in _SMOOTH:
        raise invalid(f"align_corners option can only be set with the modes {' | '.join(_SMOOTH)}")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise invalid("Anti-alias option is restricted to bilinear and bicubic modes")
    if antialias and input.is_cpu and input._format.is_narrow:
        torch_refuses(f"interpolate: antialias is not implemented for {input.dtype} on the CPU")
    targets = _targets(input.shape[2:], size, scale_factor, bool(recompute_scale_factor) or mode == "area")
    if mode == "area":
        return resampling.interpolate(input, targets, mode=mode)
    align = "corners" if align_corners else "origins" if mode == "nearest" else "exact"
    return resize(input, (mode.removesuffix("-exact"), align, bool(antialias), targets, False))


def upsample(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: Any = None,
) -> Tensor:
    """The old name of `interpolate`."""
    warn("`nn.functional.upsample` is deprecated. Use `nn.functional.interpolate` instead.")
    return interpolate(input, size, scale_factor, mode, align_corners)


@public
def unfold(
    input: Tensor, kernel_size: Ints, dilation: Ints = 1, padding: Any = 0, stride: Ints = 1
) -> Tensor:
    """The patches that a convolution would see, as [batch, channels * kernel area, patches]."""
    return batched("unfold", input, 2, lambda x: resampling.unfold(x, kernel_size, stride, padding, dilation))


@public
def fold(
    input: Tensor,
    output_size: Ints,
    kernel_size: Ints,
    dilation: Ints = 1,
    padding: Any = 0,
    stride: Ints = 1,
) -> Tensor:
    """Put the patches of `unfold` back in an image of `output_size`, adding where they overlap."""
    window = kernel_size, stride, padding, dilation
    return batched("fold", input, 1, lambda x: resampling.fold(x, output_size, *window))


@public
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """A larger image with fewer channels: each `upscale_factor ** 2` channels become a square of pixels."""
    return batched("pixel_shuffle", input, 2, lambda x: resampling.pixel_shuffle(x, upscale_factor))


@public
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The reverse of `pixel_shuffle`."""
    return batched("pixel_unshuffle", input, 2, lambda x: resampling.pixel_unshuffle(x, downscale_factor))


@public
def channel_shuffle(input: Tensor, groups: int) -> Any:
    """Interleave the groups of channels of [batch, channels, ...]."""
    if input.ndim < 3:
        raise RuntimeError(f"channel_shuffle expects input with > 2 dims, but got sizes {list(input.shape)}")
    return resampling.channel_shuffle(input.flatten(2)[..., None], groups).reshape(input.shape)


def _aligned(align_corners: bool | None) -> bool:
    if align_corners is None:
        warn("Default grid_sample and affine_grid behavior has changed to align_corners=False since 1.3.0.")
    return bool(align_corners)


@public
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Images, or volumes, read at the points `grid`: each (x, y) or (x, y, z), from -1 to 1."""
    if mode not in ("bilinear", "nearest", "bicubic") or padding_mode not in (
        "zeros",
        "border",
        "reflection",
    ):
        raise invalid(f"grid_sample(): there is no mode {mode!r} with a padding_mode {padding_mode!r}")
    if mode == "bicubic" and input.ndim != 4:
        raise RuntimeError("grid_sampler(): bicubic interpolation only supports 4D input")
    return sampling.sample_grid(input, grid, mode, padding_mode, _aligned(align_corners))


@public
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The points `theta @ (x, y, 1)` for each pixel of images of `size`, to give to `grid_sample`."""
    if theta.shape[1:] != (len(size) - 2, len(size) - 1) or min(size) < 1 or not theta.is_floating_point():
        raise invalid(f"Expected a batch of float affine matrices for size {list(size)}. Got {theta.shape}.")
    if not theta._format.is_narrow:
        return sampling.grid_of(theta, size, _aligned(align_corners))
    # It is a matrix product in torch, so the pixels' own points are rounded to half first.
    plain = sampling.plain_grid(integers(size)[2:], _aligned(align_corners), theta._array.dtype)
    points = theta._like(plain.reshape(-1, theta.size(2))) @ theta.transpose(1, 2)
    return points.reshape(size[0], *size[2:], theta.size(1))
