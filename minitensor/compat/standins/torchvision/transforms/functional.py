"""Image transforms as functions. An image is a PIL image or a tensor [C, H, W] or [N, C, H, W]."""

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from minitensor._common import colours, rotation
from minitensor._common.images import Size, channels_last, height_and_width, is_pil, kind_of, pair
from minitensor.vision.transforms import functional as engine
from minitensor.vision.transforms.functional import hflip as hflip
from minitensor.vision.transforms.functional import vflip as vflip


class InterpolationMode(enum.Enum):
    """How to find values between pixels. The last three are for PIL images only."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


def _mode(interpolation: InterpolationMode | int) -> str:
    """Pillow's constants are taken too."""
    if isinstance(interpolation, InterpolationMode):
        return interpolation.value
    return ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")[interpolation]


def get_dimensions(img: Any) -> list[int]:
    """[channels, height, width]"""
    if not (is_pil(img) or isinstance(img, torch.Tensor)):
        raise TypeError(f"get_dimensions: expected a PIL image or a tensor, got {type(img)}")
    size = height_and_width("get_dimensions", img)
    return [len(img.getbands()) if is_pil(img) else img.shape[-3], *size]


def get_image_size(img: Any) -> list[int]:
    """[width, height]"""
    return get_dimensions(img)[:0:-1]


def pil_to_tensor(pic: Any) -> torch.Tensor:
    """A PIL image, or an array [H, W] or [H, W, C], as a tensor [C, H, W] of the same values."""
    if kind_of("to_tensor", pic) == "tensor":
        raise TypeError(f"pic should be PIL Image or ndarray. Got {type(pic)}")
    return torch.from_numpy(channels_last(pic).transpose(2, 0, 1).copy())


def to_tensor(pic: Any) -> torch.Tensor:
    """As `pil_to_tensor`, but bytes become floats from 0 to 1."""
    image = pil_to_tensor(pic.convert("L") if is_pil(pic) and pic.mode == "1" else pic)
    return image.to(torch.get_default_dtype()) / 255 if image.dtype is torch.uint8 else image


def to_pil_image(pic: Any, mode: str | None = None) -> Any:
    """A tensor [C, H, W] or an array [H, W, C] as a PIL image. Floats run from 0 to 1."""
    from PIL import Image

    if isinstance(pic, torch.Tensor):
        pic = (pic.movedim(0, 2) if pic.ndim == 3 else pic).numpy(force=True)
    array = (pic * 255).astype(np.uint8) if pic.dtype.kind == "f" and mode != "F" else pic
    image = Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
    return image if mode is None else Image.frombytes(mode, image.size, image.tobytes())


def normalize(tensor: torch.Tensor, mean: Any, std: Any, inplace: bool = False) -> torch.Tensor:
    """`(tensor - mean) / std`, with one value of each, or one for every channel."""
    if not (isinstance(tensor, torch.Tensor) and tensor.dtype.is_floating_point):
        kind = getattr(tensor, "dtype", type(tensor))
        raise TypeError(f"normalize: expected a float tensor, got {kind}; put ToTensor first")
    if tensor.ndim < 3:
        raise ValueError(f"Expected tensor to be a tensor image of size (..., C, H, W). Got {tensor.shape}")
    mean, std = (torch.as_tensor(each, tensor.dtype, tensor.device).reshape(-1, 1, 1) for each in (mean, std))
    if not std._read().all():
        raise ValueError(
            f"std evaluated to zero after conversion to {tensor.dtype}, leading to division by zero."
        )
    return (tensor if inplace else tensor.clone()).sub_(mean).div_(std)


def resize(
    img: Any,
    size: Size,
    interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """The image at `size`: (height, width), or the shorter side, with the longer one at most `max_size`."""
    old, mode = height_and_width("resize", img), _mode(interpolation)
    new = list(pair("resize", np.squeeze(size)))
    if np.size(size) == 1:
        new = [new[0] * side // min(old) for side in old]
        if max_size is not None and max(new) > max_size:
            new = [max_size * side // max(new) for side in new]
    if not isinstance(img, torch.Tensor):
        return engine.resize(img, new, mode.removesuffix("-exact"))
    x = img.reshape(-1, *img.shape[-3:]).to(torch.promote_types(img.dtype, torch.float32))
    x = F.interpolate(x, new, mode=mode, antialias=bool(antialias) and mode in ("bilinear", "bicubic"))
    x = x.clamp(0, 255) if img.dtype is torch.uint8 else x
    return (x if img.dtype.is_floating_point else x.round()).to(img.dtype).reshape(*img.shape[:-2], *new)


def pad(img: Any, padding: Size, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """The image with a border: one width, (left and right, top and bottom), or (left, top, right, bottom)."""
    if is_pil(img) and not isinstance(fill, Sequence) and len(img.getbands()) > 1:
        fill = [fill] * len(img.getbands())
    return engine.pad(img, padding, fill, padding_mode)


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """A rectangle of the image, with zeros beyond its edges."""
    if not isinstance(img, torch.Tensor):
        return engine.crop(img, top, left, height, width)
    return F.pad(img, (-left, left + width - img.shape[-1], -top, top + height - img.shape[-2]))


def center_crop(img: Any, output_size: Size) -> Any:
    """The middle of the image: (height, width), or a square."""
    size = pair("center_crop", np.squeeze(output_size))
    spare = [old - new for old, new in zip(height_and_width("center_crop", img), size, strict=True)]
    top, left = (round(each / 2) if each > 0 else -(-each // 2) for each in spare)
    return crop(img, top, left, *size)


def resized_crop(
    img: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Any:
    """`crop`, and then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def rotate(
    img: Any,
    angle: float,
    interpolation: InterpolationMode | int = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[int] | None = None,
    fill: Any = None,
) -> Any:
    """The image turned anticlockwise by an angle in degrees."""
    mode = _mode(interpolation)
    if is_pil(img):
        return rotation.rotate_pil(
            img, angle, mode, expand, center, rotation.colour(fill, len(img.getbands()))
        )
    points = rotation.sources(height_and_width("rotate", img)[::-1], angle, center, expand, on_pixels=True)
    return rotation.rotate_tensor(img, points, mode, fill)


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """The image times a factor, up to white."""
    return colours.adjust("brightness", img, brightness_factor)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """The image, a factor as far from its mean grey."""
    return colours.adjust("contrast", img, contrast_factor)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """Each pixel, a factor as far from its own grey."""
    return colours.adjust("saturation", img, saturation_factor)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """The colours turned by a part of the colour wheel, from -0.5 to 0.5."""
    return colours.adjust("hue", img, hue_factor)


def erase(img: torch.Tensor, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> torch.Tensor:
    """A tensor with `v` in `h` rows and `w` columns from (`i`, `j`)."""
    if not isinstance(img, torch.Tensor):
        raise TypeError(f"img should be Tensor Image. Got {type(img)}")
    return engine.erase(img, i, j, h, w, v, inplace)


def rgb_to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """The brightness of an image, in one channel or repeated in three."""
    if not isinstance(img, torch.Tensor):
        return engine.to_grayscale(img, num_output_channels)
    grey = img if img.shape[-3] == 1 else engine.to_grayscale(img.float()).to(img.dtype)
    return grey.repeat_interleave(num_output_channels, -3)


to_grayscale = rgb_to_grayscale
