"""Changing an image's colours, turning it and blanking part of it. Arrays follow OpenCV, as in Paddle."""

from typing import Any

import numpy as np

from minitensor import ops
from minitensor._common import colours, rotation
from minitensor._common.images import channels_last, height_and_width, kind_of
from minitensor._errors import UpstreamWarning, one_of, warn
from minitensor.core.rounding import Array
from minitensor.ops.arguments import api
from minitensor.ops.nn.sampling import sample

from ._resampling import as_pixels, pil_like

__all__ = ["adjust_brightness", "adjust_contrast", "adjust_hue", "adjust_saturation", "erase", "rotate"]


def _note_integers(where: str, img: Any) -> None:
    if kind_of(where, img) == "tensor" and not img._format.is_float:
        warn(f"{where}: Paddle needs a float tensor, and this is {img._format.name}", UpstreamWarning)


def _of_array(quality: str, img: Array, factor: float) -> Array:
    if quality in ("brightness", "contrast"):
        if quality == "contrast" and img.dtype != np.uint8:
            warn(f"adjust_contrast: Paddle needs a uint8 array, and this is {img.dtype}", UpstreamWarning)
        pivot = 74 if quality == "contrast" else 0
        return ((np.arange(256) - pivot) * factor + pivot).clip(0, 255).astype(np.uint8)[img.astype(np.uint8)]
    if img.shape[2:] != (3,):
        raise ValueError(f"expected a BGR array [H, W, 3], got shape {list(img.shape)}")
    if quality == "saturation":
        x, factor = img.astype(np.float32), np.random.uniform(max(1 - factor, 0), 1 + factor)
        grey = (x * np.array([0.114, 0.587, 0.299], np.float32)).sum(2, keepdims=True)
        return (x * factor + grey * (1 - factor)).clip(0, 255).astype(img.dtype)
    # OpenCV holds the hue and the saturation in bytes. A circle is 256 steps on the way there, and 255 back.
    hue, high, lead = colours.to_wheel(np, *(img.astype(np.uint8) / 255).transpose(2, 0, 1)[::-1])
    levels = np.maximum(np.rint(lead * 255), 1)  # it divides by these in fixed point, with 12 bits
    steps = np.floor(np.rint(hue * levels) * np.rint(4096 * 256 / 6 / levels) / 4096 + 0.5)
    hue = (steps + int(factor * 255)) % 256 * 6 / 255
    lead = np.floor(lead / np.maximum(high, 1e-9) * 255 + 0.5) / 255 * high
    return np.rint(np.dstack(colours.from_wheel(np, hue, high, lead)[::-1]) * 255).astype(img.dtype)


def adjust(quality: str, img: Any, factor: float) -> Any:
    """Any of the four functions below."""
    if kind_of(f"adjust_{quality}", img) == "array":
        colours.check_factor(quality, factor)
        return _of_array(quality, img, factor)
    if quality != "hue":
        _note_integers(f"adjust_{quality}", img)
    return colours.adjust(quality, img, factor)


@api()
def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """The image times a factor, up to white: 1 for a float tensor. An array becomes uint8."""
    return adjust("brightness", img, brightness_factor)


@api()
def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """The image, a factor as far from its mean grey. As in Paddle, an array's mean is taken to be 74."""
    return adjust("contrast", img, contrast_factor)


@api()
def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """Each pixel, a factor as far from its own grey.

    As in Paddle, an array is BGR, and `np.random` draws its factor from within `saturation_factor` of 1.
    """
    return adjust("saturation", img, saturation_factor)


@api()
def adjust_hue(img: Any, hue_factor: float) -> Any:
    """The colours turned by a part of the colour wheel, from -0.5 to 0.5. As in Paddle, an array is BGR."""
    return adjust("hue", img, hue_factor)


@api()
def rotate(
    img: Any,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: rotation.Center = None,
    fill: Any = 0,
) -> Any:
    """The image turned anticlockwise by an angle in degrees.

    Args:
        interpolation: "nearest", "bilinear" or, except for tensors, "bicubic".
        expand: Enlarge the result, so that the corners fit.
        center: The (x, y) to turn about, from the top left. By default, the middle.
        fill: The colour outside the image: a number, or one for each channel. As in Paddle, a single number
            fills only the first channel of an array.
    """
    kind, size = kind_of("rotate", img), height_and_width("rotate", img)[::-1]
    if kind == "pil":
        is_grey = img.mode in ("L", "1", "I", "F")
        if is_grey and isinstance(fill, int):
            warn(f"rotate: for a grey image, Paddle needs fill as a tuple; write ({fill},)", UpstreamWarning)
        fill = fill if np.ndim(fill) else rotation.colour(fill, 1 if is_grey else 3)
        return rotation.rotate_pil(img, angle, interpolation, expand, center, fill)
    if kind == "tensor":
        _note_integers("rotate", img)
        if img.ndim == 4:
            warn("rotate: Paddle takes no batch of images", UpstreamWarning)
        return rotation.rotate_tensor(
            img, rotation.sources(size, angle, center, expand, False), interpolation, fill
        )
    one_of("rotate", "interpolation", interpolation, ("nearest", "bilinear", "bicubic"))
    pixels = channels_last(img)
    fills = np.append(0 if fill is None else fill, np.zeros(pixels.shape[2]))[: pixels.shape[2]]
    points = rotation.sources(size, angle, center, expand, True, nudge=0.5)  # it counts from a pixel's centre
    images = (pixels - fills).transpose(2, 0, 1)[None]
    turned = sample.rule(images, points[None], plan=(interpolation, "zeros", "pixels"), orders=(0, 0))[0]
    return as_pixels(turned.transpose(1, 2, 0) + fills, img.dtype).reshape(*points.shape[:2], *img.shape[2:])


@api()
def erase(img: Any, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Any:
    """The image with `v` in `h` rows and `w` columns from (`i`, `j`). A PIL image is always copied."""
    kind, window = kind_of("erase", img), (slice(i, i + h), slice(j, j + w))
    if kind == "tensor":
        out: Any = img if inplace else ops.clone(img)
        out[..., *window] = v
        return out
    if np.ndim(img) == 2 or getattr(img, "mode", "RGB") != "RGB":
        warn("erase: Paddle needs an RGB image, or an array with an axis of channels", UpstreamWarning)
    out = img if inplace and kind == "array" else np.array(img)
    np.atleast_3d(out)[window] = v
    return out if kind == "array" else pil_like(out, img)
