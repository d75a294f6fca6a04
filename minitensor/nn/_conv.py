"""Convolution layers."""

import math
from typing import Any, ClassVar

from minitensor._errors import one_of
from minitensor.core.formats import DTypeLike, format_or_default
from minitensor.device import DeviceLike
from minitensor.ops.arguments import Ints, api
from minitensor.ops.nn.convolution import convolve, convolve_transposed
from minitensor.ops.nn.padding import pad
from minitensor.ops.nn.windows import FORMATS, PaddingLike, is_channels_last, paddings, per_axis, positive
from minitensor.ops.typing import Tensor

from ._layer import Layer
from .initializer import Normal
from .parameters import AttrLike

__all__ = [
    "Conv1D", "Conv1DTranspose", "Conv1d", "Conv2D", "Conv2DTranspose", "Conv2d", "Conv3D", "Conv3DTranspose",
    "Conv3d",
]  # fmt: skip


class _ConvNd(Layer):
    """The options and parameters. The private attributes have Paddle's names, since models read them."""

    _rank: ClassVar[int]
    _transposed: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints,
        padding: PaddingLike,
        dilation: Ints,
        groups: int,
        weight_attr: AttrLike,
        bias_attr: AttrLike,
        data_format: str,
        padding_mode: str = "zeros",
        output_padding: Ints = 0,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(dtype=format_or_default(dtype).name)
        layer, rank = type(self).__name__, self._rank
        in_channels = positive("in_channels", in_channels)
        out_channels, groups = positive("out_channels", out_channels), positive("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{layer}: groups must divide in_channels ({in_channels}) and out_channels ({out_channels}), "
                f"got {groups}"
            )
        if weight_attr is False:
            raise ValueError(f"{layer}: weight_attr cannot be False, since a convolution needs a weight")
        one_of(layer, "padding_mode", padding_mode, ("zeros", "reflect", "replicate", "circular"))
        if padding_mode != "zeros" and not isinstance(padding, int):
            raise TypeError(
                f"{layer}: with padding_mode={padding_mode!r}, padding must be an int, got {padding!r}"
            )
        last = is_channels_last(data_format, FORMATS[rank])
        sides = paddings(padding, rank, last)  # a bad one fails now

        self._in_channels, self._out_channels, self._groups = in_channels, out_channels, groups
        self._kernel_size = list(per_axis("kernel_size", kernel_size, rank))
        self._stride = list(per_axis("stride", stride, rank))
        self._dilation = list(per_axis("dilation", dilation, rank))
        self._padding, self._padding_mode, self.output_padding = padding, padding_mode, output_padding
        self._param_attr, self._bias_attr, self._data_format = weight_attr, bias_attr, data_format
        # For subclasses that call Paddle's `_conv_nd`.
        self._channel_dim, self._op_type, self._use_cudnn = rank + 1 if last else 1, f"conv{rank}d", False
        self._padding_algorithm = padding.upper() if isinstance(padding, str) else "EXPLICIT"
        pairs: Any = [(0, 0) if side == "SAME" else side for side in sides]
        even = all(before == after for before, after in pairs)
        self._updated_padding = [side for pair in pairs for side in pair[: 1 if even else 2]]

        if self._transposed:
            channels, initializer = (in_channels, out_channels // groups), None
        else:
            channels = out_channels, in_channels // groups
            initializer = Normal(0.0, math.sqrt(2 / (math.prod(self._kernel_size) * in_channels)))
        self.weight = self.create_parameter(
            [*channels, *self._kernel_size],
            weight_attr,
            dtype,
            default_initializer=initializer,
            device=device,
        )
        self.bias = self.create_parameter([out_channels], bias_attr, dtype, is_bias=True, device=device)

    def extra_repr(self) -> str:
        """The sizes, and the options that are not at their defaults."""
        options = {
            "kernel_size": (self._kernel_size, None),
            "stride": (self._stride, [1] * self._rank),
            "padding": (self._padding, 0),
            "padding_mode": (self._padding_mode, "zeros"),
            "output_padding": (self.output_padding, 0),
            "dilation": (self._dilation, [1] * self._rank),
            "groups": (self._groups, 1),
            "data_format": (self._data_format, None),
        }
        shown = (f"{name}={value}" for name, (value, default) in options.items() if value != default)
        return f"{self._in_channels}, {self._out_channels}, {', '.join(shown)}"


class _Conv(_ConvNd):
    @api()
    def forward(self, x: Tensor) -> Tensor:
        """Convolve, and add the bias."""
        padding = self._padding
        if isinstance(padding, int) and self._padding_mode != "zeros":
            x = pad(x, [padding] * 2 * self._rank, self._padding_mode, data_format=self._data_format)
            padding = 0
        return convolve(
            self._rank,
            x,
            self.weight,
            self.bias,
            self._stride,
            padding,
            self._dilation,
            self._groups,
            self._data_format,
        )


class _ConvTranspose(_ConvNd):
    _transposed = True

    @api(torch_names=False)
    def forward(self, x: Tensor, output_size: Ints | None = None) -> Tensor:
        """Convolve, and add the bias. An `output_size` takes the place of `output_padding`."""
        options = self._stride, self._padding, self._dilation, self._groups, self._data_format
        output_padding = self.output_padding if output_size is None else 0
        return convolve_transposed(
            self._rank, x, self.weight, self.bias, *options, output_padding, output_size
        )


class Conv1D(_Conv):
    """`Conv2D` over one axis."""

    _rank = 1

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: PaddingLike = 0,
        dilation: Ints = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCL",
    ) -> None:
        sizes = in_channels, out_channels, kernel_size, stride, padding, dilation, groups
        attrs = weight_attr, bias_attr if bias else False
        super().__init__(*sizes, *attrs, data_format, padding_mode, device=device, dtype=dtype)


class Conv2D(_Conv):
    """`functional.conv2d` with a weight and, unless `bias` or `bias_attr` is False, a bias.

    The weight starts normal, with variance 2 / (in_channels * kernel area). `padding_mode` is "zeros" or
    one of the other modes of `functional.pad`.
    """

    _rank = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: PaddingLike = 0,
        dilation: Ints = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
    ) -> None:
        sizes = in_channels, out_channels, kernel_size, stride, padding, dilation, groups
        attrs = weight_attr, bias_attr if bias else False
        super().__init__(*sizes, *attrs, data_format, padding_mode, device=device, dtype=dtype)


class Conv3D(_Conv):
    """`Conv2D` over three axes."""

    _rank = 3

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: PaddingLike = 0,
        dilation: Ints = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCDHW",
    ) -> None:
        sizes = in_channels, out_channels, kernel_size, stride, padding, dilation, groups
        attrs = weight_attr, bias_attr if bias else False
        super().__init__(*sizes, *attrs, data_format, padding_mode, device=device, dtype=dtype)


class Conv1DTranspose(_ConvTranspose):
    """`functional.conv1d_transpose` with a weight and, unless `bias_attr` is False, a bias."""

    _rank = 1

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: PaddingLike = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        dilation: Ints = 1,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCL",
    ) -> None:
        sizes = in_channels, out_channels, kernel_size, stride, padding, dilation, groups
        super().__init__(*sizes, weight_attr, bias_attr, data_format, output_padding=output_padding)


class Conv2DTranspose(_ConvTranspose):
    """`functional.conv2d_transpose` with a weight and, unless `bias_attr` is False, a bias."""

    _rank = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: PaddingLike = 0,
        output_padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
    ) -> None:
        sizes = in_channels, out_channels, kernel_size, stride, padding, dilation, groups
        super().__init__(*sizes, weight_attr, bias_attr, data_format, output_padding=output_padding)


class Conv3DTranspose(_ConvTranspose):
    """`functional.conv3d_transpose` with a weight and, unless `bias_attr` is False, a bias."""

    _rank = 3

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: PaddingLike = 0,
        output_padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCDHW",
    ) -> None:
        sizes = in_channels, out_channels, kernel_size, stride, padding, dilation, groups
        super().__init__(*sizes, weight_attr, bias_attr, data_format, output_padding=output_padding)


Conv1d, Conv2d, Conv3d = Conv1D, Conv2D, Conv3D
