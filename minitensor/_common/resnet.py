"""Residual networks (He, Zhang, Ren and Sun, 2015). Paddle and torchvision build them alike, name for name.

These classes are mixed into a dialect's layers, which say in `_parts` what to build from.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

Maker = Callable[..., Any]

STAGES = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


class Parts(NamedTuple):
    """A dialect's layers."""

    conv: Maker  # with no bias, from channels in and out, kernel, stride, padding, dilation and groups
    norm: Maker
    relu: Maker
    max_pool: Maker
    sequential: Maker
    dilates_stages: bool  # or else, as in Paddle, only their first blocks


class Block:
    """Convolutions, each with its norm, beside a shortcut. The first 3 x 3 one takes the stride."""

    expansion: ClassVar[int]
    _kernels: ClassVar[tuple[int, ...]]
    _parts: ClassVar[Parts]

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: Any = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Maker | None = None,
    ) -> None:
        super().__init__()
        parts, count = self._parts, len(self._kernels)
        if count == 2 and dilation > 1:
            raise NotImplementedError("Dilation > 1 not supported in BasicBlock")
        groups, width = (1, planes) if count == 2 else (groups, int(planes * base_width / 64) * groups)
        widths = inplanes, *[width] * (count - 1), planes * self.expansion
        for i, kernel in enumerate(self._kernels):
            options = (
                (stride, dilation, dilation, groups)
                if i == self._kernels.index(3)
                else (1, kernel // 2, 1, 1)
            )
            setattr(self, f"conv{i + 1}", parts.conv(widths[i], widths[i + 1], kernel, *options))
            setattr(self, f"bn{i + 1}", (norm_layer or parts.norm)(widths[i + 1]))
            if i == (0 if count == 2 else 2):  # its place in upstream's list of children
                self.relu = parts.relu()
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Any) -> Any:
        out = x
        for i in range(1, len(self._kernels) + 1):
            out = getattr(self, f"bn{i}")(getattr(self, f"conv{i}")(self.relu(out) if i > 1 else out))
        return self.relu(out + (x if self.downsample is None else self.downsample(x)))


class Trunk:
    """The stem and four stages. `_make_layer` and what it reads have upstream's names, for subclasses."""

    _parts: ClassVar[Parts]

    def _build(
        self,
        block: type[Block],
        counts: Sequence[int],
        groups: int,
        width: int,
        norm: Maker,
        dilated: Sequence[bool] = (False, False, False),
    ) -> None:
        self.groups, self.base_width, self._norm_layer, self.inplanes, self.dilation = (
            groups,
            width,
            norm,
            64,
            1,
        )
        self.conv1, self.bn1 = self._parts.conv(3, 64, 7, 2, 3, 1, 1), norm(64)
        self.relu, self.maxpool = self._parts.relu(), self._parts.max_pool(3, 2, 1)
        for stage, (count, dilate) in enumerate(zip(counts, (False, *dilated), strict=True)):
            setattr(
                self,
                f"layer{stage + 1}",
                self._make_layer(block, 64 << stage, count, 2 if stage else 1, dilate),
            )

    def _make_layer(
        self, block: type[Block], planes: int, blocks: int, stride: int = 1, dilate: bool = False
    ) -> Any:
        parts, norm, wider, before = self._parts, self._norm_layer, planes * block.expansion, self.dilation
        if dilate:
            self.dilation, stride = before * stride, 1
        fits = stride == 1 and self.inplanes == wider
        shortcut = (
            None
            if fits
            else parts.sequential(parts.conv(self.inplanes, wider, 1, stride, 0, 1, 1), norm(wider))
        )
        first = block(self.inplanes, planes, stride, shortcut, self.groups, self.base_width, before, norm)
        self.inplanes, dilation = wider, self.dilation if parts.dilates_stages else 1
        rest = (
            block(wider, planes, 1, None, self.groups, self.base_width, dilation, norm)
            for _ in range(1, blocks)
        )
        return parts.sequential(first, *rest)

    def _features(self, x: Any) -> Any:
        for name in "conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3", "layer4":
            x = getattr(self, name)(x)
        return x
