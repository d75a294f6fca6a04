"""Residual networks (He, Zhang, Ren and Sun, 2015), with torchvision's state-dict keys."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from torch import Tensor, nn
from torch._missing import getattr_of, lacks

Norm = Callable[[int], nn.Module]


def _conv(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


class _Block(nn.Module):
    """Convolutions, each with its norm, beside a shortcut. The first 3 x 3 one takes the stride."""

    expansion: ClassVar[int]
    _kernels: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        *,
        norm_layer: Norm | None = None,
    ) -> None:
        super().__init__()
        widths = inplanes, *[planes] * (len(self._kernels) - 1), planes * self.expansion
        for i, kernel in enumerate(self._kernels):
            step = stride if i == self._kernels.index(3) else 1
            self.add_module(f"conv{i + 1}", _conv(widths[i], widths[i + 1], kernel, step))
            self.add_module(f"bn{i + 1}", (norm_layer or nn.BatchNorm2d)(widths[i + 1]))
        self.relu, self.downsample, self.stride = nn.ReLU(inplace=True), downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        out = x
        for i in range(1, len(self._kernels) + 1):
            out = getattr(self, f"bn{i}")(getattr(self, f"conv{i}")(self.relu(out) if i > 1 else out))
        return self.relu(out + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Block):
    """Two 3 x 3 convolutions."""

    expansion, _kernels = 1, (3, 3)


class Bottleneck(_Block):
    """A 3 x 3 convolution between two 1 x 1 ones, the second of which widens by four."""

    expansion, _kernels = 4, (1, 3, 1)


class ResNet(nn.Module):
    """Four stages of `layers` blocks. With `zero_init_residual`, each block starts as its shortcut alone."""

    def __init__(
        self,
        block: type[_Block],
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        *,
        norm_layer: Norm | None = None,
    ) -> None:
        super().__init__()
        norm, width = norm_layer or nn.BatchNorm2d, 64
        self.conv1, self.bn1 = _conv(3, width, 7, 2), norm(width)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        for stage, count in zip(range(4), layers, strict=True):
            planes, blocks = 64 << stage, nn.Sequential()
            wider = planes * block.expansion
            for position in range(count):
                stride = 2 if stage and not position else 1
                fits = stride == 1 and width == wider
                shortcut = None if fits else nn.Sequential(_conv(width, wider, 1, stride), norm(wider))
                blocks.append(block(width, planes, stride, shortcut, norm_layer=norm))
                if zero_init_residual:
                    nn.init.zeros_(getattr(blocks[-1], f"bn{len(block._kernels)}").weight)
                width = wider
            self.add_module(f"layer{stage + 1}", blocks)
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d((1, 1)), nn.Linear(width, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.avgpool(x).flatten(1))


def _builder(name: str, block: type[_Block], *layers: int) -> Callable[..., ResNet]:
    def build(
        pretrained: bool = False, progress: bool = True, *, weights: Any = None, **options: Any
    ) -> ResNet:
        """An untrained network. `options` are those of `ResNet`, and `progress` has no effect."""
        if pretrained or weights is not None:
            raise lacks(f"trained weights for {name} (give load_state_dict a file of your own)")
        return ResNet(block, layers, **options)

    build.__name__ = build.__qualname__ = name
    return build


resnet18 = _builder("resnet18", BasicBlock, 2, 2, 2, 2)
resnet34 = _builder("resnet34", BasicBlock, 3, 4, 6, 3)
resnet50 = _builder("resnet50", Bottleneck, 3, 4, 6, 3)
resnet101 = _builder("resnet101", Bottleneck, 3, 4, 23, 3)
resnet152 = _builder("resnet152", Bottleneck, 3, 8, 36, 3)

__getattr__ = getattr_of(__name__)
