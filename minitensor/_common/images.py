"""Telling the three kinds of image apart."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from minitensor.core.rounding import Array
from minitensor.ops.typing import Tensor

Size = int | Sequence[int]
Uniform = Callable[[float, float], float]


def is_pil(img: Any) -> bool:
    """Whether it is a PIL image. There can be none unless the user has imported Pillow."""
    return "PIL.Image" in sys.modules and isinstance(img, sys.modules["PIL.Image"].Image)


def kind_of(where: str, img: Any) -> str:
    """One of "pil", "array" and "tensor"."""
    if is_pil(img):
        return "pil"
    if isinstance(img, np.ndarray) and img.ndim in (2, 3):
        return "array"
    if isinstance(img, Tensor) and img.ndim in (3, 4):
        return "tensor"
    shape = f" of shape {list(img.shape)}" if hasattr(img, "shape") else ""
    raise TypeError(
        f"{where}: expected a PIL image, an array [H, W] or [H, W, C], or a tensor [C, H, W], "
        f"got {type(img).__name__}{shape}"
    )


def height_and_width(where: str, img: Any) -> tuple[int, int]:
    """The size of an image of any kind."""
    kind = kind_of(where, img)
    height, width = img.size[::-1] if kind == "pil" else img.shape[:2] if kind == "array" else img.shape[-2:]
    return height, width


def channels_last(img: Any) -> Array:
    """A PIL image or an array as an array [H, W, C]."""
    return np.atleast_3d(np.asarray(img))


def pair(where: str, size: Any) -> tuple[int, int]:
    """A height and a width, from both or from one number."""
    sides = np.asarray(size)
    if sides.shape not in ((), (2,)) or sides.dtype.kind not in "iuf" or sides.min() < 1:
        raise ValueError(f"{where}: size must be a positive integer or (height, width), got {size!r}")
    return int(sides.flat[0]), int(sides.flat[-1])


def _rectangles(
    uniform: Uniform, whole: int, scale: Sequence[float], ratio: Sequence[float]
) -> Iterator[tuple[int, int]]:
    """Ten tries at two sides. `scale` bounds their share of the area; `ratio`, the second over the first."""
    for _ in range(10):
        area = uniform(scale[0], scale[1]) * whole
        aspect = math.exp(uniform(math.log(ratio[0]), math.log(ratio[1])))
        yield round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))


def draw_crop_size(
    uniform: Uniform, rows: int, columns: int, scale: Sequence[float], ratio: Sequence[float]
) -> tuple[int, int, bool]:
    """A height, a width, and whether they were drawn: ten misses give the largest that `ratio` allows."""
    for height, width in _rectangles(uniform, rows * columns, scale, ratio):
        if 0 < height <= rows and 0 < width <= columns:
            return height, width, True
    return min(rows, round(columns / ratio[0])), min(columns, round(rows * ratio[1])), False


def draw_erased_size(
    uniform: Uniform, rows: int, columns: int, scale: Sequence[float], ratio: Sequence[float]
) -> tuple[int, int] | None:
    """A height and a width that are less than the image's, or None after ten misses."""
    tries = _rectangles(uniform, rows * columns, scale, ratio)
    return next(((height, width) for width, height in tries if height < rows and width < columns), None)
