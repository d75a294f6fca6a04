"""Resizing an array as OpenCV does, since Paddle leaves arrays to it."""

import math
from typing import Any

import numpy as np

from minitensor.core.rounding import Array

_CUBIC = -0.75  # the slope of the cubic kernel, one pixel from its centre


def _taps(old: int, new: int, interpolation: str) -> tuple[Array, Array]:
    """For each new pixel along an axis, the old pixels that it mixes, and their weights."""
    scale, position = 1 / (new / old), np.arange(new)[:, np.newaxis]  # the scale is rounded as OpenCV's is
    if interpolation == "nearest":
        return np.floor(position * scale), np.ones((new, 1))
    if interpolation == "area":
        start = position * scale
        pixels = np.floor(start) + np.arange(math.ceil(scale) + 1)
        return pixels, np.maximum(np.minimum(pixels + 1, start + scale) - np.maximum(pixels, start), 0)
    centre, reach = (position + 0.5) * scale - 0.5, {"bilinear": 1, "bicubic": 2, "lanczos": 4}[interpolation]
    pixels = np.floor(centre) + np.arange(1 - reach, 1 + reach)
    d = np.abs(pixels - centre)
    if interpolation == "bicubic":
        return pixels, np.where(
            d < 1, ((_CUBIC + 2) * d - _CUBIC - 3) * d * d + 1, _CUBIC * (d - 1) * (d - 2) ** 2
        )
    return pixels, 1 - d if interpolation == "bilinear" else np.sinc(d) * np.sinc(d / reach)


def as_pixels(values: Array, dtype: np.dtype) -> Array:
    """Computed values in an image's dtype. Integers are rounded, and stop at their limits."""
    if dtype.kind in "iu":
        values = np.clip(np.floor(values + 0.5), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def pil_like(array: Any, like: Any) -> Any:
    """An array as a PIL image, in the mode and palette of another."""
    from PIL import Image

    image = Image.fromarray(array)
    if like.mode == "P":
        image.putpalette(like.getpalette())
    return image if image.mode == like.mode else Image.frombytes(like.mode, image.size, array.tobytes())


def resample(image: Array, size: tuple[int, int], interpolation: str) -> Array:
    """`image` with its first two axes at the lengths in `size`."""
    values = image
    for length in size:
        pixels, weights = _taps(len(values), length, interpolation)
        neighbours = values.take(pixels.astype(np.intp), axis=0, mode="clip")
        values = np.einsum("nt,nt...->n...", weights / weights.sum(1, keepdims=True), neighbours).swapaxes(
            0, 1
        )
    return as_pixels(values, image.dtype)
