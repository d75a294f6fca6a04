"""The random transforms of `_augmenting.py` as objects."""

import random
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from minitensor._common.colours import QUALITIES, Spread, factor_range
from minitensor._common.images import channels_last, draw_erased_size, height_and_width, kind_of
from minitensor._common.rotation import Center, angle_range
from minitensor._errors import UpstreamWarning, warn
from minitensor._tensor.random import randn
from minitensor.ops.arguments import constant

from ._augmenting import adjust, erase, rotate
from ._classes import BaseTransform, Keys, _Sometimes

__all__ = [
    "BrightnessTransform", "ColorJitter", "ContrastTransform", "HueTransform", "RandomErasing",
    "RandomRotation", "SaturationTransform",
]  # fmt: skip


def _range(quality: str, spread: Any) -> tuple[float, float] | None:
    if quality == "contrast" and np.ndim(spread):
        warn("Paddle takes the contrast only as a number, not as (min, max)", UpstreamWarning)
    return factor_range(quality, spread)


def _jitter(quality: str, img: Any, factors: Sequence[float] | None) -> Any:
    return img if factors is None else adjust(quality, img, random.uniform(*factors))


class _Jitter(BaseTransform):
    _quality: ClassVar[str]

    def __init__(self, value: Spread, keys: Keys = None) -> None:
        super().__init__(keys)
        self.value = _range(self._quality, value)

    def _apply_image(self, img: Any) -> Any:
        return _jitter(self._quality, img, self.value)


class BrightnessTransform(_Jitter):
    """Applies `adjust_brightness`, with a factor from within `value` of 1, or from (min, max)."""

    _quality = "brightness"


class ContrastTransform(_Jitter):
    """Applies `adjust_contrast`, with a factor from within `value` of 1."""

    _quality = "contrast"


class SaturationTransform(_Jitter):
    """Applies `adjust_saturation`, with a factor from within `value` of 1, or from (min, max)."""

    _quality = "saturation"


class HueTransform(_Jitter):
    """Applies `adjust_hue`, with a factor from within `value` of 0, or from (min, max)."""

    _quality = "hue"


class ColorJitter(BaseTransform):
    """`BrightnessTransform` and its three fellows in a random order. None leaves one out."""

    def __init__(
        self,
        brightness: Spread | None = 0,
        contrast: Spread | None = 0,
        saturation: Spread | None = 0,
        hue: Spread | None = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.brightness, self.contrast, self.saturation, self.hue = brightness, contrast, saturation, hue
        self._steps()  # a bad one fails now

    def _steps(self) -> list[tuple[str, Any]]:
        given = [(quality, getattr(self, quality)) for quality in QUALITIES]
        return [(quality, _range(quality, spread)) for quality, spread in given if spread is not None]

    def _apply_image(self, img: Any) -> Any:
        random.shuffle(steps := self._steps())
        for quality, factors in steps:
            img = _jitter(quality, img, factors)
        return img


class RandomRotation(BaseTransform):
    """Applies `rotate`, with an angle from within `degrees` of 0, or from (min, max)."""

    def __init__(
        self,
        degrees: Spread,
        interpolation: str = "nearest",
        expand: bool = False,
        center: Center = None,
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees, self.interpolation = angle_range(degrees), interpolation
        self.expand, self.center, self.fill = expand, center, fill

    def _apply_image(self, img: Any) -> Any:
        return rotate(
            img, random.uniform(*self.degrees), self.interpolation, self.expand, self.center, self.fill
        )


class RandomErasing(_Sometimes):
    """With probability `prob`, applies `erase` to a random rectangle. It draws on `np.random` too.

    Args:
        scale: The range of its area, as a fraction of the image's.
        ratio: The range of its height over its width.
        value: A number, one for each channel, or "random" for noise.
    """

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(prob, keys)
        if not (0 <= scale[0] <= scale[1] <= 1 and 0 < ratio[0] <= ratio[1]):
            raise ValueError(f"scale and ratio must be (min, max), got {scale} and {ratio}")
        if isinstance(value, str) and value != "random":
            raise ValueError(f"value must be numbers or 'random', got {value!r}")
        self.scale, self.ratio, self.value, self.inplace = scale, ratio, value, inplace

    def _apply_image(self, img: Any) -> Any:
        rows, columns = height_and_width("RandomErasing", img)
        size = random.random() < self.prob and draw_erased_size(
            np.random.uniform, rows, columns, self.scale, self.ratio
        )
        if not size:
            return img
        noise = isinstance(self.value, str)
        if kind_of("RandomErasing", img) == "tensor":
            value: Any = constant(
                randn([img.shape[-3], *size]) if noise else np.reshape(self.value, (-1, 1, 1)), img
            )
        else:
            value = (
                np.random.normal(size=[*size, channels_last(img).shape[2]]) * 255
                if noise
                else np.array(self.value)
            )
        top, left = np.random.randint(rows - size[0] + 1), np.random.randint(columns - size[1] + 1)
        return erase(img, top, left, *size, value, self.inplace)
