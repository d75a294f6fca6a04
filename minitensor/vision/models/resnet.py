"""Residual networks, with their grouped (ResNeXt) and wide kinds, and their blocks."""

import functools
from typing import Any, Protocol

from minitensor import nn, ops
from minitensor._common.resnet import STAGES, Block, Parts, Trunk
from minitensor._errors import one_of
from minitensor.ops.typing import Tensor

from ._weights import with_weights

__all__ = [
    "BasicBlock", "BottleneckBlock", "ResNet", "resnet18", "resnet34", "resnet50", "resnet101", "resnet152",
    "resnext50_32x4d", "resnext50_64x4d", "resnext101_32x4d", "resnext101_64x4d", "resnext152_32x4d",
    "resnext152_64x4d", "wide_resnet50_2", "wide_resnet101_2",
]  # fmt: skip

_conv = functools.partial(nn.Conv2D, bias_attr=False)
_PARTS = Parts(_conv, nn.BatchNorm2D, nn.ReLU, nn.MaxPool2D, nn.Sequential, dilates_stages=False)


class BasicBlock(Block, nn.Layer):
    """Two 3 x 3 convolutions beside a shortcut. As in Paddle, `groups` and `base_width` have no effect."""

    expansion, _kernels, _parts = 1, (3, 3), _PARTS


class BottleneckBlock(Block, nn.Layer):
    """A 3 x 3 convolution between two 1 x 1 ones, the second of which widens by four, beside a shortcut."""

    expansion, _kernels, _parts = 4, (1, 3, 1), _PARTS


class ResNet(Trunk, nn.Layer):
    """Four stages of `block`s. A bottleneck's middle has `groups`, at first of `width` channels each."""

    _parts = _PARTS

    def __init__(
        self,
        block: type[Block],
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        self._build(block, STAGES[one_of("ResNet", "depth", depth, STAGES)], groups, width, nn.BatchNorm2D)
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D((1, 1))
        if num_classes > 0:
            self.fc = nn.Linear(512 * block.expansion, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.avgpool(self._features(x)) if self.with_pool else self._features(x)
        return self.fc(ops.flatten(x, 1)) if self.num_classes > 0 else x


class _Builder(Protocol):
    def __call__(self, pretrained: bool = False, **kwargs: Any) -> ResNet: ...


def _builder(name: str, depth: int, **fixed: Any) -> _Builder:
    def build(pretrained: bool = False, **kwargs: Any) -> ResNet:
        """A `ResNet` of the kind that its name says. `kwargs` are its other options."""
        block = BasicBlock if depth < 50 else BottleneckBlock
        return with_weights(ResNet(block, depth, **kwargs | fixed), name, pretrained)

    build.__name__ = build.__qualname__ = name
    return build


resnet18 = _builder("resnet18", 18)
resnet34 = _builder("resnet34", 34)
resnet50 = _builder("resnet50", 50)
resnet101 = _builder("resnet101", 101)
resnet152 = _builder("resnet152", 152)
resnext50_32x4d = _builder("resnext50_32x4d", 50, groups=32, width=4)
resnext50_64x4d = _builder("resnext50_64x4d", 50, groups=64, width=4)
resnext101_32x4d = _builder("resnext101_32x4d", 101, groups=32, width=4)
resnext101_64x4d = _builder("resnext101_64x4d", 101, groups=64, width=4)
resnext152_32x4d = _builder("resnext152_32x4d", 152, groups=32, width=4)
resnext152_64x4d = _builder("resnext152_64x4d", 152, groups=64, width=4)
wide_resnet50_2 = _builder("wide_resnet50_2", 50, width=128)
wide_resnet101_2 = _builder("wide_resnet101_2", 101, width=128)
