"""VGG (Simonyan and Zisserman, 2014), whose features perceptual losses compare."""

from typing import Any

from minitensor import nn, ops
from minitensor.ops.typing import Tensor

from ._weights import with_weights

__all__ = ["VGG", "vgg11", "vgg13", "vgg16", "vgg19"]


class VGG(nn.Layer):
    """`features`, which must give 512 maps, and then three linear layers."""

    def __init__(self, features: nn.Layer, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.features, self.num_classes, self.with_pool = features, num_classes, with_pool
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D((7, 7))
        if num_classes > 0:
            self.classifier = nn.Sequential(
                *(nn.Linear(512 * 7 * 7, 4096), nn.ReLU(), nn.Dropout()),
                *(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout()),
                nn.Linear(4096, num_classes),
            )

    def forward(self, x: Tensor) -> Tensor:
        x = self.avgpool(self.features(x)) if self.with_pool else self.features(x)
        return self.classifier(ops.flatten(x, 1)) if self.num_classes > 0 else x


def _build(depths: list[int], pretrained: bool, batch_norm: bool, options: dict[str, Any]) -> VGG:
    layers: list[nn.Layer] = []
    before = 3
    for width, depth in zip((64, 128, 256, 512, 512), depths, strict=True):
        for _ in range(depth):
            layers.append(nn.Conv2D(before, width, 3, padding=1))
            layers += [nn.BatchNorm2D(width), nn.ReLU()] if batch_norm else [nn.ReLU()]
            before = width
        layers.append(nn.MaxPool2D(2, 2))
    name = f"vgg{sum(depths) + 3}{'_bn' if batch_norm else ''}"
    return with_weights(VGG(nn.Sequential(*layers), **options), name, pretrained)


def vgg11(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """A `VGG` with 8 convolutions. `kwargs` are its other options."""
    return _build([1, 1, 2, 2, 2], pretrained, batch_norm, kwargs)


def vgg13(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """A `VGG` with 10 convolutions. `kwargs` are its other options."""
    return _build([2, 2, 2, 2, 2], pretrained, batch_norm, kwargs)


def vgg16(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """A `VGG` with 13 convolutions. `kwargs` are its other options."""
    return _build([2, 2, 3, 3, 3], pretrained, batch_norm, kwargs)


def vgg19(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """A `VGG` with 16 convolutions. `kwargs` are its other options."""
    return _build([2, 2, 4, 4, 4], pretrained, batch_norm, kwargs)
