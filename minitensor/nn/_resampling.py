"""Layers that resize or rearrange an image."""

from typing import ClassVar

from minitensor.ops.arguments import Ints, api
from minitensor.ops.nn import resampling
from minitensor.ops.nn.patches import with_fold_aliases
from minitensor.ops.nn.resampling import Scale
from minitensor.ops.nn.windows import FORMATS, is_channels_last, positive
from minitensor.ops.typing import Tensor

from ._alias import alias
from ._dense import _named
from ._layer import Layer

__all__ = [
    "ChannelShuffle", "Fold", "PixelShuffle", "PixelUnshuffle", "Unfold", "Upsample", "UpsamplingBilinear2D",
    "UpsamplingBilinear2d", "UpsamplingNearest2D", "UpsamplingNearest2d",
]  # fmt: skip


class _Resize(Layer):
    def __init__(
        self, size: Ints | None, scale_factor: Scale | None, data_format: str | None, name: str | None
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.data_format, self.name = size, scale_factor, data_format, name

    def _shown(self, options: str = "") -> str:
        target = f"size={self.size}" if self.scale_factor is None else f"scale_factor={self.scale_factor}"
        return f"{target}{options}, data_format={self.data_format}{_named(self.name)}"


class Upsample(_Resize):
    """`functional.interpolate` as a layer."""

    def __init__(
        self,
        size: Ints | None = None,
        scale_factor: Scale | None = None,
        mode: str = "nearest",
        align_corners: bool = False,
        align_mode: int = 0,
        data_format: str | None = None,
        recompute_scale_factor: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(size, scale_factor, data_format, name)
        self.mode, self.align_corners, self.align_mode = mode.lower(), align_corners, align_mode
        self.recompute_scale_factor = recompute_scale_factor

    def forward(self, x: Tensor) -> Tensor:
        options = (
            self.mode,
            self.align_corners,
            self.align_mode,
            self.data_format,
            self.recompute_scale_factor,
        )
        return resampling.interpolate(x, self.size, self.scale_factor, *options)

    def extra_repr(self) -> str:
        """The options."""
        return self._shown(
            f", mode={self.mode}, align_corners={self.align_corners}, align_mode={self.align_mode}"
        )


class _Upsampling2D(_Resize):
    _options: ClassVar[tuple[str, bool]]  # the mode, and align_corners

    def __init__(
        self,
        size: Ints | None = None,
        scale_factor: Scale | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__([size, size] if isinstance(size, int) else size, scale_factor, data_format, name)

    @api()
    def forward(self, x: Tensor) -> Tensor:
        """Resize."""
        return resampling.interpolate(x, self.size, self.scale_factor, *self._options, 0, self.data_format)

    def extra_repr(self) -> str:
        """The options."""
        return self._shown()


class UpsamplingNearest2D(_Upsampling2D):
    """`Upsample` of an image, with mode "nearest"."""

    _options = "nearest", False


class UpsamplingBilinear2D(_Upsampling2D):
    """`Upsample` of an image, with mode "bilinear" and `align_corners`."""

    _options = "bilinear", True


UpsamplingNearest2d, UpsamplingBilinear2d = UpsamplingNearest2D, UpsamplingBilinear2D


class _Patches(Layer):
    def __init__(
        self,
        kernel_sizes: Ints,
        dilations: Ints = 1,
        paddings: Ints = 0,
        strides: Ints = 1,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.kernel_sizes, self.dilations = kernel_sizes, dilations
        self.paddings, self.strides, self.name = paddings, strides, name

    def extra_repr(self) -> str:
        """The window."""
        steps = f"dilation={self.dilations}, padding={self.paddings}, stride={self.strides}"
        return f"kernel_size={self.kernel_sizes}, {steps}{_named(self.name)}"


class Unfold(_Patches):
    """`functional.unfold` as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return resampling.unfold(input, self.kernel_sizes, self.strides, self.paddings, self.dilations)


class Fold(_Patches):
    """`functional.fold` as a layer."""

    output_size, kernel_size = alias("output_sizes"), alias("kernel_sizes")
    stride, padding, dilation = alias("strides"), alias("paddings"), alias("dilations")

    @with_fold_aliases
    def __init__(
        self,
        output_sizes: Ints,
        kernel_sizes: Ints,
        dilations: Ints = 1,
        paddings: Ints = 0,
        strides: Ints = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_sizes, dilations, paddings, strides, name)
        self.output_sizes = output_sizes

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_sizes, self.strides, self.paddings, self.dilations
        return resampling.fold(input, self.output_sizes, *window)


class _Shuffle(Layer):
    def __init__(self, argument: str, count: int, data_format: str, name: str | None) -> None:
        super().__init__()
        is_channels_last(data_format, FORMATS[2])  # a bad one fails now
        self._argument, self._count = argument, positive(argument, count)
        self._data_format, self._name = data_format, name

    def extra_repr(self) -> str:
        """The options that are not at their defaults."""
        layout = "" if self._data_format == "NCHW" else f", data_format={self._data_format}"
        return f"{self._argument}={self._count}{layout}{_named(self._name)}"


class PixelShuffle(_Shuffle):
    """`functional.pixel_shuffle` as a layer."""

    _upscale_factor = alias("_count")

    def __init__(self, upscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__("upscale_factor", upscale_factor, data_format, name)

    def forward(self, x: Tensor) -> Tensor:
        return resampling.pixel_shuffle(x, self._count, self._data_format)


class PixelUnshuffle(_Shuffle):
    """`functional.pixel_unshuffle` as a layer."""

    _downscale_factor = alias("_count")

    def __init__(self, downscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__("downscale_factor", downscale_factor, data_format, name)

    def forward(self, x: Tensor) -> Tensor:
        return resampling.pixel_unshuffle(x, self._count, self._data_format)


class ChannelShuffle(_Shuffle):
    """`functional.channel_shuffle` as a layer."""

    _groups = alias("_count")

    def __init__(self, groups: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__("groups", groups, data_format, name)

    def forward(self, x: Tensor) -> Tensor:
        return resampling.channel_shuffle(x, self._count, self._data_format)
