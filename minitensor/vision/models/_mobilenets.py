"""MobileNets: V1 (Howard et al., 2017), V2 (Sandler et al., 2018) and V3 (Howard et al., 2019).

In each, `scale` multiplies the numbers of channels.
"""

import functools
from typing import Any, ClassVar

from minitensor import nn, ops
from minitensor.ops.typing import Tensor

from ..ops import ConvNormActivation
from ._weights import with_weights

__all__ = [
    "MobileNetV1", "MobileNetV2", "MobileNetV3Large", "MobileNetV3Small", "mobilenet_v1", "mobilenet_v2",
    "mobilenet_v3_large", "mobilenet_v3_small",
]  # fmt: skip


def _eights(channels: float) -> int:
    """The nearest multiple of 8, but never more than a tenth less."""
    nearest = max(int(channels + 4) // 8 * 8, 8)
    return nearest + 8 * (nearest < 0.9 * channels)


class _MobileNet(nn.Layer):
    def __init__(self, scale: float, num_classes: int, with_pool: bool) -> None:
        super().__init__()
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool

    def _finish(self, x: Tensor, pool: str, head: str) -> Tensor:
        x = getattr(self, pool)(x) if self.with_pool else x
        return getattr(self, head)(ops.flatten(x, 1)) if self.num_classes > 0 else x


# ---- V1


class DepthwiseSeparable(nn.Layer):
    """A 3 x 3 convolution of each channel alone, and then a 1 x 1 one that mixes them."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self._depthwise_conv = ConvNormActivation(inputs, inputs, 3, stride, groups=inputs)
        self._pointwise_conv = ConvNormActivation(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self._pointwise_conv(self._depthwise_conv(x))


_V1 = (  # each block's name, channels and stride
    *(("2_1", 64, 1), ("2_2", 128, 2), ("3_1", 128, 1), ("3_2", 256, 2), ("4_1", 256, 1), ("4_2", 512, 2)),
    *((f"5_{i}", 512, 1) for i in range(1, 6)),
    *(("5_6", 1024, 2), ("6", 1024, 1)),
)


class MobileNetV1(_MobileNet):
    """Depthwise separable convolutions."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(scale, num_classes, with_pool)
        width = int(32 * scale)
        self.conv1 = ConvNormActivation(3, width, 3, 2)
        self.dwsl = []
        for name, channels, stride in _V1:
            block = DepthwiseSeparable(width, width := int(channels * scale), stride)
            self.dwsl.append(self.add_sublayer(f"conv{name}", block))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.fc = nn.Linear(width, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.conv1, *self.dwsl:
            x = layer(x)
        return self._finish(x, "pool2d_avg", "fc")


# ---- V2

_conv_relu6 = functools.partial(ConvNormActivation, activation_layer=nn.ReLU6)


class InvertedResidual(nn.Layer):
    """Widen, convolve each channel, and narrow again, beside a shortcut if the shapes allow one."""

    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int) -> None:
        super().__init__()
        self.use_res_connect, wide = stride == 1 and inputs == outputs, inputs * expansion
        self.conv = nn.Sequential(
            *([_conv_relu6(inputs, wide, 1)] if expansion > 1 else []),
            _conv_relu6(wide, wide, 3, stride, groups=wide),
            nn.Conv2D(wide, outputs, 1, bias_attr=False),
            nn.BatchNorm2D(outputs),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


# Each stage's expansion, channels, blocks and first stride.
_V2 = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


class MobileNetV2(_MobileNet):
    """Inverted residual blocks."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(scale, num_classes, with_pool)
        width, self.last_channel = _eights(32 * scale), _eights(1280 * max(scale, 1))
        layers: list[nn.Layer] = [_conv_relu6(3, width, 3, 2)]
        for expansion, channels, blocks, first in _V2:
            for stride in first, *[1] * (blocks - 1):
                layers.append(InvertedResidual(width, width := _eights(channels * scale), stride, expansion))
        self.features = nn.Sequential(*layers, _conv_relu6(width, self.last_channel, 1))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(self.last_channel, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        return self._finish(self.features(x), "pool2d_avg", "classifier")


# ---- V3

_v3_norm = functools.partial(nn.BatchNorm2D, epsilon=0.001, momentum=0.99)
_v3_conv = functools.partial(ConvNormActivation, norm_layer=_v3_norm, activation_layer=nn.Hardswish)


class SqueezeExcitation(nn.Layer):
    """Scales each channel by a factor that is worked out from the means of them all."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.avgpool, narrow = nn.AdaptiveAvgPool2D(1), _eights(channels // 4)
        self.fc1, self.fc2 = nn.Conv2D(channels, narrow, 1), nn.Conv2D(narrow, channels, 1)
        self.activation, self.scale_activation = nn.ReLU(), nn.Hardsigmoid()

    def forward(self, input: Tensor) -> Tensor:
        return self.scale_activation(self.fc2(self.activation(self.fc1(self.avgpool(input))))) * input


class InvertedResidualV3(nn.Layer):
    """As `InvertedResidual`, with a choice of kernel and activation, and perhaps a `SqueezeExcitation`."""

    def __init__(
        self, inputs: int, wide: int, outputs: int, kernel: int, stride: int, squeezes: bool, activation: Any
    ) -> None:
        super().__init__()
        self.use_res_connect = stride == 1 and inputs == outputs
        if inputs != wide:
            self.expand_conv = _v3_conv(inputs, wide, 1, activation_layer=activation)
        self.bottleneck_conv = _v3_conv(wide, wide, kernel, stride, groups=wide, activation_layer=activation)
        if squeezes:
            self.mid_se = SqueezeExcitation(wide)
        self.linear_conv = _v3_conv(wide, outputs, 1, activation_layer=None)

    def forward(self, x: Tensor) -> Tensor:
        out = x
        for layer in self.children():
            out = layer(out)
        return x + out if self.use_res_connect else out


class _MobileNetV3(_MobileNet):
    _blocks: ClassVar[
        tuple[tuple[int, ...], ...]
    ]  # wide and output channels, kernel, stride, and if it squeezes
    _relus: ClassVar[int]  # how many of them come before those with Hardswish
    _hidden: ClassVar[int]

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(scale, num_classes, with_pool)
        width, blocks = _eights(16 * scale), []
        self.conv = _v3_conv(3, width, 3, 2)
        for i, (wide, outputs, kernel, stride, squeezes) in enumerate(self._blocks):
            sizes = width, _eights(wide * scale), (width := _eights(outputs * scale))
            activation = nn.ReLU if i < self._relus else nn.Hardswish
            blocks.append(InvertedResidualV3(*sizes, kernel, stride, bool(squeezes), activation))
        self.lastconv_out_channels, self.last_channel = 6 * width, _eights(self._hidden * scale)
        self.blocks, self.lastconv = nn.Sequential(*blocks), _v3_conv(width, 6 * width, 1)
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(
                *(nn.Linear(6 * width, self.last_channel), nn.Hardswish()),
                *(nn.Dropout(0.2), nn.Linear(self.last_channel, num_classes)),
            )

    def forward(self, x: Tensor) -> Tensor:
        return self._finish(self.lastconv(self.blocks(self.conv(x))), "avgpool", "classifier")


class MobileNetV3Small(_MobileNetV3):
    """Eleven inverted residual blocks, most of which squeeze and excite."""

    _relus, _hidden = 3, 1024
    _blocks = (
        (16, 16, 3, 2, 1), (72, 24, 3, 2, 0), (88, 24, 3, 1, 0), (96, 40, 5, 2, 1), (240, 40, 5, 1, 1),
        (240, 40, 5, 1, 1), (120, 48, 5, 1, 1), (144, 48, 5, 1, 1), (288, 96, 5, 2, 1), (576, 96, 5, 1, 1),
        (576, 96, 5, 1, 1),
    )  # fmt: skip


class MobileNetV3Large(_MobileNetV3):
    """As `MobileNetV3Small`, with fifteen blocks."""

    _relus, _hidden = 6, 1280
    _blocks = (
        (16, 16, 3, 1, 0), (64, 24, 3, 2, 0), (72, 24, 3, 1, 0), (72, 40, 5, 2, 1), (120, 40, 5, 1, 1),
        (120, 40, 5, 1, 1), (240, 80, 3, 2, 0), (200, 80, 3, 1, 0), (184, 80, 3, 1, 0), (184, 80, 3, 1, 0),
        (480, 112, 3, 1, 1), (672, 112, 3, 1, 1), (672, 160, 5, 2, 1), (960, 160, 5, 1, 1),
        (960, 160, 5, 1, 1),
    )  # fmt: skip


def mobilenet_v1(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV1:
    """A `MobileNetV1`. There are trained weights only for a `scale` of 1."""
    return with_weights(MobileNetV1(scale, **kwargs), f"mobilenetv1_{float(scale)}", pretrained)


def mobilenet_v2(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV2:
    """A `MobileNetV2`. There are trained weights only for a `scale` of 1."""
    return with_weights(MobileNetV2(scale, **kwargs), f"mobilenet_v2_x{float(scale)}", pretrained)


def mobilenet_v3_small(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV3Small:
    """A `MobileNetV3Small`. There are trained weights only for a `scale` of 1."""
    return with_weights(MobileNetV3Small(scale, **kwargs), f"mobilenet_v3_small_x{float(scale)}", pretrained)


def mobilenet_v3_large(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV3Large:
    """A `MobileNetV3Large`. There are trained weights only for a `scale` of 1."""
    return with_weights(MobileNetV3Large(scale, **kwargs), f"mobilenet_v3_large_x{float(scale)}", pretrained)
