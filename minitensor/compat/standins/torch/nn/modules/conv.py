"""Convolutions and their transposes, over one, two or three axes."""

from collections.abc import Sequence
from typing import Any, ClassVar

from minitensor._errors import one_of

from ..._tensor import Tensor
from .. import functional as F
from ..functional._windows import padding_sides
from .linear import Weighted
from .utils import _ntuple

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _ConvNd(Weighted):
    _rank: ClassVar[int]
    transposed: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"in_channels and out_channels must be divisible by groups ({groups}), "
                f"got {in_channels} and {out_channels}"
            )
        modes = ["zeros"] if self.transposed else ["zeros", "reflect", "replicate", "circular"]
        self.padding_mode = one_of(type(self).__name__, "padding_mode", padding_mode, modes)
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation, self.output_padding = map(
            _ntuple(self._rank), (kernel_size, stride, dilation, 0)
        )
        self.padding = padding if isinstance(padding, str) else _ntuple(self._rank)(padding)
        self._sides()  # so that bad padding is refused now
        first, second = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        self._create(
            (first, second // groups, *self.kernel_size), out_channels if bias else None, device, dtype
        )

    def _sides(self) -> list[int]:
        """The padding as `functional.pad` takes it."""
        pairs = padding_sides(self.padding, self.kernel_size, self.stride, self.dilation)
        return [side for pair in reversed(pairs) for side in pair]

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Any = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._sides(), self.padding_mode), 0
        convolve = getattr(F, f"conv{self._rank}d")
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self._rank, (1,) * self._rank
        defaults = {"kernel_size": None, "stride": None, "padding": zeros, "dilation": ones}
        defaults |= {"output_padding": zeros, "groups": 1, "bias": True, "padding_mode": "zeros"}  # type: ignore[dict-item]
        values = vars(self) | {"bias": self.bias is not None}
        shown = [f"{name}={values[name]}" for name, default in defaults.items() if values[name] != default]
        return ", ".join([f"{self.in_channels}, {self.out_channels}", *shown])


class _ConvTransposeNd(_ConvNd):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(in_channels, out_channels, *window, groups, bias, padding_mode, device, dtype)
        self.output_padding = _ntuple(self._rank)(output_padding)

    def _padding_for(self, input: Tensor, output_size: Sequence[int]) -> list[int]:
        lengths = input.shape[-self._rank :], output_size[-self._rank :]
        axes = zip(*lengths, self.kernel_size, self.stride, self.padding, self.dilation, strict=True)
        extras = [
            want - ((n - 1) * step - 2 * side + gap * (k - 1) + 1) for n, want, k, step, side, gap in axes
        ]
        if not all(0 <= extra < step for extra, step in zip(extras, self.stride, strict=True)):
            raise ValueError(
                f"an input of size {list(lengths[0])} cannot give the output size {list(lengths[1])}"
            )
        return extras

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extras = self.output_padding if output_size is None else self._padding_for(input, output_size)
        spread = getattr(F, f"conv_transpose{self._rank}d")
        return spread(
            input, self.weight, self.bias, self.stride, self.padding, extras, self.groups, self.dilation
        )


class Conv1d(_ConvNd):
    """A convolution of [batch, channels, length]."""

    _rank = 1


class Conv2d(_ConvNd):
    """A convolution of [batch, channels, height, width]."""

    _rank = 2


class Conv3d(_ConvNd):
    """A convolution of [batch, channels, depth, height, width]."""

    _rank = 3


class ConvTranspose1d(_ConvTransposeNd):
    """The transpose of `Conv1d`."""

    _rank = 1


class ConvTranspose2d(_ConvTransposeNd):
    """The transpose of `Conv2d`."""

    _rank = 2


class ConvTranspose3d(_ConvTransposeNd):
    """The transpose of `Conv3d`."""

    _rank = 3
