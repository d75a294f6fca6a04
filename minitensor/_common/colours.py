"""Changing the brightness, contrast, saturation or hue of a PIL image or a tensor, as every dialect does."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor import ops
from minitensor.core.basics import as_type
from minitensor.core.formats import float32
from minitensor.ops.arguments import constant
from minitensor.ops.typing import Tensor

from .images import is_pil, kind_of

Spread = float | Sequence[float]

QUALITIES = "brightness", "contrast", "saturation", "hue"


def check_factor(quality: str, factor: float) -> None:
    """A hue turns by at most half a circle, and the others are scaled."""
    low, high = (-0.5, 0.5) if quality == "hue" else (0, math.inf)
    if not low <= factor <= high:
        raise ValueError(f"a {quality} factor must be from {low} to {high}, got {factor}")


def factor_range(quality: str, spread: Any) -> tuple[float, float] | None:
    """The least and greatest factor, from both or from how far to stray. None means no change."""
    neutral = 0 if quality == "hue" else 1
    if np.shape(spread) not in ((), (2,)):
        raise TypeError(f"{quality} must be a number or (min, max), got {spread!r}")
    low, high = spread if np.ndim(spread) else (max(1 - spread, 0) if neutral else -spread, neutral + spread)
    if not low <= high:
        raise ValueError(f"{quality} must be a number of at least 0, or (min, max), got {spread!r}")
    for factor in low, high:
        check_factor(quality, factor)
    return None if low == high == neutral else (float(low), float(high))


def to_wheel(xp: Any, red: Any, green: Any, blue: Any) -> tuple[Any, Any, Any]:
    """The hue in sixths of a turn, the highest channel, and its lead on the lowest. `xp` is np or ops."""
    high = xp.maximum(xp.maximum(red, green), blue)
    lead = high - xp.minimum(xp.minimum(red, green), blue)
    by = xp.where(lead == 0, lead + 1, lead)
    not_red = xp.where(high == green, (blue - red) / by + 2, (red - green) / by + 4)
    return xp.where(high == red, (green - blue) / by, not_red), high, lead


def from_wheel(xp: Any, hue: Any, high: Any, lead: Any) -> list[Any]:
    """The reverse of `to_wheel`. As upstream, all but the highest channel stop at 0 and 1."""
    places = [(hue + start) % 6 for start in (5, 3, 1)]
    falls = [lead * xp.clip(xp.minimum(place, 4 - place), 0, 1) for place in places]
    return [
        xp.where(at >= 4, high, xp.clip(high - fall, 0, 1)) for at, fall in zip(places, falls, strict=True)
    ]


def _of_pil(quality: str, img: Any, factor: float) -> Any:
    from PIL import Image, ImageEnhance

    if quality != "hue":
        return getattr(ImageEnhance, quality.replace("saturation", "color").title())(img).enhance(factor)
    if img.mode in ("L", "1", "I", "F"):
        return img
    hue, *rest = img.convert("HSV").split()
    turned = hue.point(lambda level: (level + int(factor * 255)) % 256)
    return Image.merge("HSV", (turned, *rest)).convert(img.mode)


def _of_tensor(quality: str, img: Tensor, factor: float) -> Tensor:
    channels, is_float = img.shape[-3], img._format.is_float
    if channels not in (1, 3):
        raise ValueError(f"adjust_{quality}: expected 1 or 3 channels, got shape {list(img.shape)}")
    if channels == 1 and quality in ("saturation", "hue"):
        return img
    x, white = (img, 1) if is_float else (as_type(img, float32), np.iinfo(img._array.dtype).max)
    if quality == "hue":
        hue, high, lead = to_wheel(ops, *ops.unbind(x / white, -3))
        turned = ops.stack(from_wheel(ops, hue + 6 * factor, high, lead), -3)
        return as_type(turned if is_float else turned * (white + 0.999), img._format)
    dull = constant(0, x) if quality == "brightness" else x  # what a factor of 0 gives
    if channels == 3 and quality != "brightness":
        dull = ops.sum(x * constant([[[0.2989]], [[0.587]], [[0.114]]], x), -3, keepdim=True)
        dull = dull if is_float else ops.floor(dull)
    dull = ops.mean(dull, [-3, -2, -1], keepdim=True) if quality == "contrast" else dull
    return as_type(ops.clip(x * factor + dull * (1 - factor), 0, white), img._format)


def adjust(quality: str, img: Any, factor: float) -> Any:
    """The image with one of its `QUALITIES` scaled by `factor`. The hue turns by so much of a circle."""
    if kind_of(f"adjust_{quality}", img) == "array":
        raise TypeError(f"adjust_{quality}: expected a PIL image or a tensor, got an array")
    check_factor(quality, factor)
    return (_of_pil if is_pil(img) else _of_tensor)(quality, img, float(factor))
