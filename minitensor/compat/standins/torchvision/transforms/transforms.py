"""Image transforms as modules. The random ones follow `torch.manual_seed`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch

from minitensor._common.colours import QUALITIES, Spread, adjust, factor_range
from minitensor._common.images import Size, draw_crop_size, draw_erased_size, height_and_width, pair
from minitensor._common.rotation import angle_range
from minitensor.core.random import generator
from minitensor.vision import transforms as engine

from . import functional as F
from .functional import InterpolationMode

__all__ = [
    "CenterCrop", "ColorJitter", "Compose", "Grayscale", "Lambda", "Normalize", "PILToTensor", "Pad",
    "RandomCrop", "RandomErasing", "RandomHorizontalFlip", "RandomResizedCrop", "RandomRotation",
    "RandomVerticalFlip", "Resize", "ToPILImage", "ToTensor",
]  # fmt: skip


class Compose(engine.Compose):
    """Applies `transforms` one after another."""


class _Transform(torch.nn.Module):
    """Its constructor takes the arguments of `_function` after the image, which become its attributes."""

    _function: ClassVar[Any]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        bound = inspect.signature(type(self)._function).bind(None, *args, **kwargs)
        bound.apply_defaults()
        self._names = list(bound.arguments)[1:]
        vars(self).update({name: bound.arguments[name] for name in self._names})

    def forward(self, img: Any) -> Any:
        return type(self)._function(img, *(getattr(self, name) for name in self._names))

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in self._names)


def _transform(name: str, function: Callable[..., Any]) -> Any:
    return type(
        name, (_Transform,), {"_function": function, "__doc__": function.__doc__, "__module__": __name__}
    )


def _call(img: Any, lambd: Callable[[Any], Any]) -> Any:
    """Applies a function of your own."""
    return lambd(img)


def _center_crop(img: Any, size: Size) -> Any:
    """The middle of the image: (height, width), or a square."""
    return F.center_crop(img, size)


def _random_hflip(img: Any, p: float = 0.5) -> Any:
    """Swaps left and right, with probability `p`."""
    return F.hflip(img) if generator.random() < p else img


def _random_vflip(img: Any, p: float = 0.5) -> Any:
    """Turns the image upside down, with probability `p`."""
    return F.vflip(img) if generator.random() < p else img


def _random_crop(
    img: Any,
    size: Size,
    padding: Size | None = None,
    pad_if_needed: bool = False,
    fill: Any = 0,
    padding_mode: str = "constant",
) -> Any:
    """A crop of `size` at a random place, after `padding`. `pad_if_needed` also pads a small image."""
    height, width = pair("RandomCrop", size)
    img = img if padding is None else F.pad(img, padding, fill, padding_mode)
    rows, columns = height_and_width("RandomCrop", img)
    if rows < height or columns < width:
        if not pad_if_needed:
            raise ValueError(
                f"Required crop size {height, width} is larger than input image size {rows, columns}"
            )
        img = F.pad(img, (max(width - columns, 0), max(height - rows, 0)), fill, padding_mode)
        rows, columns = height_and_width("RandomCrop", img)
    top, left = generator.integers([rows - height + 1, columns - width + 1]).tolist()
    return F.crop(img, top, left, height, width)


def _random_resized_crop(
    img: Any,
    size: Size,
    scale: Sequence[float] = (0.08, 1.0),
    ratio: Sequence[float] = (3 / 4, 4 / 3),
    interpolation: InterpolationMode = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Any:
    """A random crop, resized. `scale` bounds its share of the area, and `ratio` its width over its height."""
    rows, columns = height_and_width("RandomResizedCrop", img)
    height, width, drawn = draw_crop_size(generator.uniform, rows, columns, scale, ratio)
    img = _random_crop(img, (height, width)) if drawn else F.center_crop(img, (height, width))
    return F.resize(img, pair("RandomResizedCrop", size), interpolation, antialias=antialias)


def _random_rotation(
    img: Any,
    degrees: float | Sequence[float],
    interpolation: InterpolationMode = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[int] | None = None,
    fill: Any = 0,
) -> Any:
    """Turns the image by an angle from the range `degrees`, or within that many of 0."""
    return F.rotate(img, generator.uniform(*angle_range(degrees)), interpolation, expand, center, fill)


def _random_erasing(
    img: Any,
    p: float = 0.5,
    scale: Sequence[float] = (0.02, 0.33),
    ratio: Sequence[float] = (0.3, 3.3),
    value: Any = 0,
    inplace: bool = False,
) -> Any:
    """With probability `p`, fills a random rectangle of a tensor with `value`, or with "random" noise."""
    if isinstance(value, str) and value != "random":
        raise ValueError("If value is str, it should be 'random'")
    rows, columns = height_and_width("RandomErasing", img)
    if not (
        size := generator.random() < p and draw_erased_size(generator.uniform, rows, columns, scale, ratio)
    ):
        return img
    top, left = generator.integers([rows - size[0] + 1, columns - size[1] + 1]).tolist()
    patch = (
        torch.randn(img.shape[-3], *size) if isinstance(value, str) else torch.tensor(value).view(-1, 1, 1)
    )
    return F.erase(img, top, left, *size, patch.to(img.device) if torch.is_tensor(img) else patch, inplace)


class ColorJitter(torch.nn.Module):
    """Adjusts four qualities in a random order. Give each factor's range, or how far it may stray."""

    def __init__(
        self, brightness: Spread = 0, contrast: Spread = 0, saturation: Spread = 0, hue: Spread = 0
    ) -> None:
        super().__init__()
        ranges = map(factor_range, QUALITIES, (brightness, contrast, saturation, hue))
        self.brightness, self.contrast, self.saturation, self.hue = ranges

    def forward(self, img: Any) -> Any:
        for quality in generator.permutation(QUALITIES).tolist():
            if (factors := getattr(self, quality)) is not None:
                img = adjust(quality, img, generator.uniform(*factors))
        return img

    def extra_repr(self) -> str:
        return ", ".join(f"{quality}={getattr(self, quality)}" for quality in QUALITIES)


ToTensor = _transform("ToTensor", F.to_tensor)
PILToTensor = _transform("PILToTensor", F.pil_to_tensor)
ToPILImage = _transform("ToPILImage", F.to_pil_image)
Normalize = _transform("Normalize", F.normalize)
Resize = _transform("Resize", F.resize)
Pad = _transform("Pad", F.pad)
Grayscale = _transform("Grayscale", F.rgb_to_grayscale)
Lambda = _transform("Lambda", _call)
CenterCrop = _transform("CenterCrop", _center_crop)
RandomCrop = _transform("RandomCrop", _random_crop)
RandomHorizontalFlip = _transform("RandomHorizontalFlip", _random_hflip)
RandomVerticalFlip = _transform("RandomVerticalFlip", _random_vflip)
RandomResizedCrop = _transform("RandomResizedCrop", _random_resized_crop)
RandomRotation = _transform("RandomRotation", _random_rotation)
RandomErasing = _transform("RandomErasing", _random_erasing)
