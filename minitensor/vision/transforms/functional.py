"""Image transforms as functions.

An image is a PIL image, an array [H, W] or [H, W, C], or a tensor [C, H, W] or [N, C, H, W]. It keeps its
kind unless a function says otherwise. As in Paddle, each kind is resized and made grey in a way of its own.
"""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor import ops
from minitensor._common.images import Size, channels_last, height_and_width, is_pil, kind_of, pair
from minitensor._errors import UpstreamWarning, one_of, warn
from minitensor._tensor import creation
from minitensor.nn import functional as F
from minitensor.ops.arguments import api
from minitensor.ops.typing import Tensor

from ._augmenting import adjust_brightness, adjust_contrast, adjust_hue, adjust_saturation, erase, rotate
from ._resampling import as_pixels, pil_like, resample

__all__ = [
    "adjust_brightness", "adjust_contrast", "adjust_hue", "adjust_saturation", "center_crop", "crop", "erase",
    "hflip", "normalize", "pad", "resize", "rotate", "to_grayscale", "to_tensor", "vflip",
]  # fmt: skip

_INTERPOLATIONS = {
    "pil": ("nearest", "bilinear", "bicubic", "box", "lanczos", "hamming"),
    "array": ("nearest", "bilinear", "bicubic", "area", "lanczos"),
    "tensor": ("nearest", "bilinear", "bicubic", "area"),
}


@api()
def to_tensor(pic: Any, data_format: str = "CHW") -> Tensor:
    """A tensor [C, H, W], or [H, W, C] for "HWC". uint8 becomes float32 from 0 to 1; other dtypes stay."""
    channels_first = one_of("to_tensor", "data_format", data_format, ("CHW", "HWC")) == "CHW"
    if kind_of("to_tensor", pic) == "tensor":
        return pic if channels_first else ops.moveaxis(pic, -3, -1)
    array = channels_last(pic.convert("L") if is_pil(pic) and pic.mode == "1" else pic)
    if array.dtype == np.uint8:
        array = array / np.float32(255)
    elif array.dtype.name == "uint16":  # 16-bit pixels, which `paddle.to_tensor` would take for bfloat16
        if not is_pil(pic):
            warn("to_tensor: Paddle reads a uint16 array as bfloat16 bits; convert it first", UpstreamWarning)
        array = array.astype(np.int32)
    return creation.to_tensor(array.transpose(2, 0, 1) if channels_first else array)


@api()
def normalize(img: Any, mean: Any, std: Any, data_format: str = "CHW", to_rgb: bool = False) -> Any:
    """(img - mean) / std, with a value of each for every channel. A PIL image becomes an array.

    `data_format` says where the channels are. `to_rgb` first reverses the last axis of anything but a tensor.
    """
    channels_first = one_of("normalize", "data_format", data_format.upper(), ("CHW", "HWC")) == "CHW"
    if isinstance(img, Tensor) and any(np.asarray(values).dtype.kind == "i" for values in (mean, std)):
        warn(
            "normalize: for a tensor, Paddle needs mean and std as floats; write 1.0, not 1", UpstreamWarning
        )
    shape = (-1, 1, 1) if channels_first else (1, 1, -1)
    mean, std = (np.asarray(values, np.float32).reshape(shape) for values in (mean, std))
    image = img if isinstance(img, Tensor) else np.asarray(img, np.float32 if is_pil(img) else None)
    channels = (1, 1, 1, *image.shape)[-3 if channels_first else -1]
    if len({channels, mean.size, std.size} - {1}) > 1:
        raise ValueError(
            f"normalize: {mean.size} means and {std.size} stds do not fit the shape {list(image.shape)} "
            f"in the format {data_format}; put ToTensor or Transpose first, or set data_format"
        )
    if isinstance(image, Tensor):
        return (image - image._like(mean)) / image._like(std)
    return ((image[..., ::-1] if to_rgb else image) - mean) / std


@api()
def resize(img: Any, size: Size, interpolation: str = "bilinear") -> Any:
    """The image at `size`: (height, width), or the length of the shorter side.

    PIL images go through Pillow and tensors through `interpolate`. Arrays follow OpenCV, to one uint8 level.
    """
    kind, old = kind_of("resize", img), height_and_width("resize", img)
    interpolation = one_of("resize", "interpolation", interpolation.lower(), _INTERPOLATIONS[kind])
    height, width = pair("resize", size)
    if isinstance(size, numbers.Number):
        height, width = (height * side // min(old) for side in old)
    if kind == "pil":
        from PIL import Image

        return img.resize((width, height), Image.Resampling[interpolation.upper()])
    if kind == "array":
        return resample(img, (height, width), interpolation)
    return _as_batch(img, lambda batch: F.interpolate(batch, [height, width], mode=interpolation))


def _as_batch(img: Tensor, function: Any) -> Tensor:
    return function(img) if img.ndim == 4 else ops.squeeze(function(ops.unsqueeze(img, 0)), 0)


@api()
def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """A rectangle of the image. Beyond its edges a PIL image is filled with 0, and the others stop short."""
    kind = kind_of("crop", img)
    if min(height, width) < 0:
        raise ValueError(f"height and width must not be negative, got {height} and {width}")
    if kind == "pil":
        return img.crop((left, top, left + width, top + height))
    if min(top, left) < 0:
        raise ValueError(
            f"crop: a {height} x {width} crop at ({top}, {left}) starts outside the image; pad it first"
        )
    if img.ndim != 3:
        warn(f"crop: Paddle needs three axes, and this image has shape {list(img.shape)}", UpstreamWarning)
    window = slice(top, top + height), slice(left, left + width)
    return img[window] if kind == "array" else img[..., *window]


@api()
def center_crop(img: Any, output_size: Size) -> Any:
    """The middle of the image: (height, width), or a square."""
    (height, width), (rows, columns) = pair("center_crop", output_size), height_and_width("center_crop", img)
    return crop(img, round((rows - height) / 2), round((columns - width) / 2), height, width)


def _flip(where: str, img: Any, axis: int) -> Any:
    kind = kind_of(where, img)
    if kind == "pil":
        from PIL import ImageOps

        return ImageOps.mirror(img) if axis else ImageOps.flip(img)
    return np.flip(img, axis).copy() if kind == "array" else ops.flip(img, axis - 2)


@api()
def hflip(img: Any) -> Any:
    """The image with left and right swapped."""
    return _flip("hflip", img, 1)


@api()
def vflip(img: Any) -> Any:
    """The image upside down."""
    return _flip("vflip", img, 0)


@api()
def pad(img: Any, padding: int | Sequence[int], fill: Any = 0, padding_mode: str = "constant") -> Any:
    """The image with a border: one width, (left and right, top and bottom), or (left, top, right, bottom).

    `padding_mode` is "constant", "edge", "reflect" or, except for tensors, "symmetric". A tensor's `fill` is
    a number. For the others give one for each channel: as in Paddle, a single number fills only the first.
    """
    kind, widths = kind_of("pad", img), np.ravel(padding).tolist()
    if len(widths) not in (1, 2, 4):
        raise ValueError(f"pad: padding must be 1, 2 or 4 integers, got {padding!r}")
    left, top, right, bottom = widths * (4 // len(widths))
    modes = ("constant", "edge", "reflect") + (() if kind == "tensor" else ("symmetric",))
    mode: Any = one_of("pad", "padding_mode", padding_mode, modes)
    if kind == "tensor":
        mode = mode.replace("edge", "replicate")
        return _as_batch(img, lambda batch: F.pad(batch, [left, right, top, bottom], mode, float(fill)))
    if kind == "pil" and mode == "constant":
        from PIL import ImageOps

        return ImageOps.expand(
            img, (left, top, right, bottom), tuple(fill) if isinstance(fill, list) else fill
        )
    if min(widths) < 0:
        raise ValueError(f"pad: padding must not be negative, got {padding!r}; use crop")
    planes = np.moveaxis(channels_last(img), 2, 0)
    border = (top, bottom), (left, right)
    if mode == "constant":
        colour = as_pixels(np.append(fill, np.zeros(len(planes))), planes.dtype)
        padded = [np.pad(plane, border, constant_values=colour[i]) for i, plane in enumerate(planes)]
    else:
        padded = [np.pad(plane, border, mode) for plane in planes]
    array = padded[0] if np.ndim(img) == 2 else np.dstack(padded)
    return array if kind == "array" else pil_like(array, img)


@api()
def to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """The brightness of an RGB image, in one channel or repeated in three."""
    kind = kind_of("to_grayscale", img)
    count = one_of("to_grayscale", "num_output_channels", num_output_channels, (1, 3))
    if kind == "pil":
        return img.convert("L") if count == 1 else img.convert("L").convert("RGB")
    if kind == "tensor":
        if not img._format.is_float:
            raise TypeError(f"to_grayscale: expected a float tensor, got {img._format.name}; cast it first")
        weights = creation.to_tensor([[[0.2989]], [[0.587]], [[0.114]]], img._format, img._device)
        return ops.tile(ops.sum(img * weights, -3, keepdim=True), [count, 1, 1])
    if img.ndim != 3 or img.shape[2] not in (3, 4):
        raise ValueError(f"to_grayscale: expected an RGB array [H, W, 3], got shape {list(img.shape)}")
    grey = (img[..., :3] * [0.299, 0.587, 0.114]).sum(2, keepdims=True)
    return as_pixels(grey, img.dtype).repeat(count, 2)
