"""Turning an image anticlockwise. Points are (x, y), in pixels from the middle of their image."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor import ops
from minitensor._errors import one_of
from minitensor.core.basics import as_type
from minitensor.core.formats import float32
from minitensor.core.mode import switch
from minitensor.core.rounding import Array
from minitensor.ops.arguments import constant
from minitensor.ops.nn.sampling import sample
from minitensor.ops.typing import Tensor

Center = Sequence[float] | None


def angle_range(degrees: Any) -> tuple[float, float]:
    """The least and greatest angle, from both or from how far to stray from 0."""
    if np.shape(degrees) != (2,) and (np.ndim(degrees) or degrees < 0):
        raise ValueError(f"degrees must be a number of at least 0, or (min, max), got {degrees!r}")
    low, high = degrees if np.ndim(degrees) else (-degrees, degrees)
    return low, high


def colour(fill: Any, channels: int) -> Array:
    """A value for each channel."""
    if np.size(fill) not in (1, channels):
        raise ValueError(
            f"rotate: fill must be a number, or one for each of {channels} channels, got {fill!r}"
        )
    return np.broadcast_to(0 if fill is None else fill, channels)


def sources(
    size: Sequence[int], angle: float, center: Center, expand: bool, on_pixels: bool, nudge: float = 0
) -> Array:
    """Where each pixel of the result is in an image of `size` (width, height), as [H, W, 2] indices.

    `expand` makes room for the corners, up to whole pixels of the old image if `on_pixels`, and otherwise
    to whole distances from its middle. `nudge` then moves the centre right and down.
    """
    half, turn = np.divide(size, 2), math.radians(angle)
    matrix = np.round([[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]], 15)
    pivot = np.zeros(2) if center is None else np.subtract(center, half)
    if expand:
        corners = (half * [[1, 1], [1, -1], [-1, 1], [-1, -1]] - pivot) @ matrix + pivot + half * on_pixels
        size = (np.ceil(corners.max(0).round(9)) - np.floor(corners.min(0).round(9))).astype(int).tolist()
    points = np.stack(np.meshgrid(*(np.arange(length) - (length - 1) / 2 for length in size)), -1)
    return (points - pivot - nudge) @ matrix + pivot + nudge + half - 0.5


def rotate_pil(img: Any, angle: float, mode: str, expand: bool, center: Center, fill: Any) -> Any:
    """Pillow's own rotation."""
    from PIL import Image

    one_of("rotate", "interpolation", mode, ("nearest", "bilinear", "bicubic"))
    fills = np.ravel(fill).astype(float if img.mode == "F" else int).tolist()
    fill = tuple(fills) if fills[1:] else fills[0]
    return img.rotate(angle, Image.Resampling[mode.upper()], expand, center, fillcolor=fill)


@switch(policy=None)  # a half could not count the pixels of a large image
def rotate_tensor(img: Tensor, points: Array, mode: str, fill: Any) -> Tensor:
    """A tensor read at its `sources`. As upstream, with any `fill` the rim fades twice over."""
    one_of("rotate", "interpolation", mode, ("nearest", "bilinear"))
    x = img if img._format.is_float and not img._format.is_narrow else as_type(img, float32)
    x, grid = ops.reshape(x, [1, -1, *img.shape[-2:]]), constant(points[None], x)
    options: dict[str, Any] = {"plan": (mode, "zeros", "pixels"), "orders": (0, 0)}
    out = ops.reshape(sample(x, grid, **options), [*img.shape[:-2], *points.shape[:2]])
    if fill is not None:
        ones = np.ones((1, 1, *img.shape[-2:]))
        covered = constant(sample.rule(ones, grid._array, **options)[0], x)
        out = out * covered + (1 - covered) * constant(colour(fill, img.shape[-3])[:, None, None], x)
    return as_type(out if img._format.is_float else ops.round(out), img._format)
