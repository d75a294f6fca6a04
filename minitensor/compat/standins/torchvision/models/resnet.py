"""Residual networks, with their grouped (ResNeXt) and wide kinds, and torchvision's state-dict keys."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch._missing import lacks

from minitensor._common.resnet import STAGES, Block, Parts, Trunk


def _conv(*options: Any) -> nn.Module:
    layer = nn.Conv2d(*options, bias=False)  # type: ignore[misc]
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


_PARTS = Parts(
    _conv, nn.BatchNorm2d, partial(nn.ReLU, inplace=True), nn.MaxPool2d, nn.Sequential, dilates_stages=True
)


class BasicBlock(Block, nn.Module):
    """Two 3 x 3 convolutions."""

    expansion, _kernels, _parts = 1, (3, 3), _PARTS


class Bottleneck(Block, nn.Module):
    """A 3 x 3 convolution between two 1 x 1 ones, the second of which widens by four."""

    expansion, _kernels, _parts = 4, (1, 3, 1), _PARTS


class ResNet(Trunk, nn.Module):
    """Four stages of `layers` blocks. With `zero_init_residual`, each block starts as its shortcut alone."""

    _parts = _PARTS

    def __init__(
        self,
        block: type[Block],
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: Callable[[int], nn.Module] | None = None,
    ) -> None:
        super().__init__()
        if block is BasicBlock and (groups, width_per_group) != (1, 64):
            raise ValueError("BasicBlock only supports groups=1 and base_width=64")
        dilated = replace_stride_with_dilation or (False, False, False)
        self._build(block, layers, groups, width_per_group, norm_layer or nn.BatchNorm2d, dilated)
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d((1, 1)), nn.Linear(self.inplanes, num_classes)
        for each in self.modules() if zero_init_residual else ():
            if isinstance(each, Block):
                nn.init.zeros_(getattr(each, f"bn{len(each._kernels)}").weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.avgpool(self._features(x)).flatten(1))


def _builder(name: str, depth: int, **fixed: Any) -> Callable[..., ResNet]:
    def build(
        pretrained: bool = False, progress: bool = True, *, weights: Any = None, **options: Any
    ) -> ResNet:
        """An untrained network. `options` are those of `ResNet`, and `progress` has no effect."""
        if pretrained or weights is not None:
            raise lacks(f"trained weights for {name} (give load_state_dict a file of your own)")
        return ResNet(BasicBlock if depth < 50 else Bottleneck, STAGES[depth], **fixed, **options)

    build.__name__ = build.__qualname__ = name
    return build


resnet18 = _builder("resnet18", 18)
resnet34 = _builder("resnet34", 34)
resnet50 = _builder("resnet50", 50)
resnet101 = _builder("resnet101", 101)
resnet152 = _builder("resnet152", 152)
resnext50_32x4d = _builder("resnext50_32x4d", 50, groups=32, width_per_group=4)
resnext101_32x8d = _builder("resnext101_32x8d", 101, groups=32, width_per_group=8)
resnext101_64x4d = _builder("resnext101_64x4d", 101, groups=64, width_per_group=4)
wide_resnet50_2 = _builder("wide_resnet50_2", 50, width_per_group=128)
wide_resnet101_2 = _builder("wide_resnet101_2", 101, width_per_group=128)
