"""Image transforms as objects. As in Paddle, `random.seed` fixes the random ones, not `paddle.seed`."""

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minitensor import ops
from minitensor._common.images import Size, channels_last, draw_crop_size, height_and_width, pair
from minitensor.ops.annotations import CheckedInit
from minitensor.ops.typing import Tensor

from . import functional as F

__all__ = [
    "BaseTransform", "CenterCrop", "Compose", "Grayscale", "Normalize", "Pad", "RandomCrop",
    "RandomHorizontalFlip", "RandomResizedCrop", "RandomVerticalFlip", "Resize", "ToTensor", "Transpose",
]  # fmt: skip

Keys = Sequence[str] | None


class Compose(CheckedInit):
    """Applies `transforms` one after another."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data

    def __repr__(self) -> str:
        return "".join([f"{type(self).__name__}(", *(f"\n    {each}" for each in self.transforms), "\n)"])


class BaseTransform(CheckedInit):
    """A transform of an image, or of a tuple whose first fields `keys` names. Further fields pass through.

    A subclass defines `_apply_image`, and `_apply_<key>` for any other key, such as "mask". What its
    `_get_params(inputs)` returns is in `self.params` for all of them, so that they share one random draw.
    """

    def __init__(self, keys: Keys = None) -> None:
        self.keys = ("image",) if keys is None else keys
        self.params: Any = None
        for key in self.keys:
            if not hasattr(self, f"_apply_{key}"):
                raise NotImplementedError(f"{type(self).__name__} has no _apply_{key} for the key {key!r}")

    def __call__(self, inputs: Any) -> Any:
        fields = inputs if isinstance(inputs, tuple) else (inputs,)
        self.params = self._get_params(fields)
        changed = [getattr(self, f"_apply_{key}")(it) for key, it in zip(self.keys, fields, strict=False)]
        outputs = (*changed, *fields[len(changed) :])
        return outputs[0] if len(outputs) == 1 else outputs

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        return None

    def _apply_image(self, img: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_image")


class ToTensor(BaseTransform):
    """Applies `to_tensor`."""

    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, img: Any) -> Any:
        return F.to_tensor(img, self.data_format)


class Normalize(BaseTransform):
    """Applies `normalize`. As in Paddle, a number stands for three channels: for one, write [0.5]."""

    def __init__(
        self,
        mean: Any = 0.0,
        std: Any = 1.0,
        data_format: str = "CHW",
        to_rgb: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.mean, self.std = ([value] * 3 if np.isscalar(value) else value for value in (mean, std))
        self.data_format, self.to_rgb = data_format, to_rgb

    def _apply_image(self, img: Any) -> Any:
        return F.normalize(img, self.mean, self.std, self.data_format, self.to_rgb)


class Transpose(BaseTransform):
    """Reorders the axes, by default from [H, W, C] to [C, H, W]. A PIL image becomes an array."""

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, img: Any) -> Any:
        return (
            ops.transpose(img, self.order)
            if isinstance(img, Tensor)
            else channels_last(img).transpose(self.order)
        )


class Resize(BaseTransform):
    """Applies `resize`."""

    def __init__(self, size: Size, interpolation: str = "bilinear", keys: Keys = None) -> None:
        super().__init__(keys)
        pair("Resize", size)
        self.size, self.interpolation = size, interpolation

    def _apply_image(self, img: Any) -> Any:
        return F.resize(img, self.size, self.interpolation)


class CenterCrop(BaseTransform):
    """Applies `center_crop`."""

    def __init__(self, size: Size, keys: Keys = None) -> None:
        super().__init__(keys)
        self.size = pair("CenterCrop", size)

    def _apply_image(self, img: Any) -> Any:
        return F.center_crop(img, self.size)


class Pad(BaseTransform):
    """Applies `pad`."""

    def __init__(
        self, padding: Size, fill: Any = 0, padding_mode: str = "constant", keys: Keys = None
    ) -> None:
        super().__init__(keys)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _apply_image(self, img: Any) -> Any:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class Grayscale(BaseTransform):
    """Applies `to_grayscale`."""

    def __init__(self, num_output_channels: int = 1, keys: Keys = None) -> None:
        super().__init__(keys)
        self.num_output_channels = num_output_channels

    def _apply_image(self, img: Any) -> Any:
        return F.to_grayscale(img, self.num_output_channels)


class _Sometimes(BaseTransform):
    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        if not 0 <= prob <= 1:
            raise ValueError(f"{type(self).__name__}: prob must be from 0 to 1, got {prob!r}")
        self.prob = prob


class RandomHorizontalFlip(_Sometimes):
    """Swaps left and right, with probability `prob`."""

    def _apply_image(self, img: Any) -> Any:
        return F.hflip(img) if random.random() < self.prob else img


class RandomVerticalFlip(_Sometimes):
    """Turns the image upside down, with probability `prob`."""

    def _apply_image(self, img: Any) -> Any:
        return F.vflip(img) if random.random() < self.prob else img


def _corner(spare_rows: int, spare_columns: int) -> tuple[int, int]:
    return random.randint(0, spare_rows), random.randint(0, spare_columns)


class RandomCrop(BaseTransform):
    """A crop of `size` at a random place, after `padding`. `pad_if_needed` also pads a small image."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.padding, self.pad_if_needed = pair("RandomCrop", size), padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    def _spare(self, img: Any) -> tuple[int, int]:
        height, width = height_and_width("RandomCrop", img)
        return height - self.size[0], width - self.size[1]

    def _apply_image(self, img: Any) -> Any:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        rows, columns = self._spare(img)
        if min(rows, columns) < 0:
            if not self.pad_if_needed:
                size = height_and_width("RandomCrop", img)
                raise ValueError(f"RandomCrop: {self.size} does not fit in {size}; set pad_if_needed")
            img = F.pad(img, (max(-columns, 0), max(-rows, 0)), self.fill, self.padding_mode)
            rows, columns = self._spare(img)
        top, left = _corner(rows, columns) if rows or columns else (0, 0)  # Paddle draws nothing then
        return F.crop(img, top, left, *self.size)


class RandomResizedCrop(BaseTransform):
    """A random crop, resized to `size`. As in Paddle, it draws on `np.random` as well as on `random`.

    Args:
        scale: The range of its area, as a fraction of the image's.
        ratio: The range of its width over its height.
    """

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        if not (0 <= scale[0] <= scale[1] and 0 < ratio[0] <= ratio[1]):
            raise ValueError(
                f"RandomResizedCrop: scale and ratio must be (min, max), got {scale} and {ratio}"
            )
        self.size, self.interpolation = pair("RandomResizedCrop", size), interpolation
        self.scale, self.ratio = scale, ratio

    def _window(self, rows: int, columns: int) -> tuple[int, int, int, int]:
        """Top, left, height and width."""
        height, width, drawn = draw_crop_size(np.random.uniform, rows, columns, self.scale, self.ratio)
        if drawn:
            return *_corner(rows - height, columns - width), height, width
        return (rows - height) // 2, (columns - width) // 2, height, width

    def _apply_image(self, img: Any) -> Any:
        window = self._window(*height_and_width("RandomResizedCrop", img))
        return F.resize(F.crop(img, *window), self.size, self.interpolation)
