"""Pooling layers. Each keeps the arguments of its function, under the attribute names that Paddle uses."""

from typing import Any

from minitensor.ops.arguments import Ints, api
from minitensor.ops.nn import pooling
from minitensor.ops.nn.pooling import OutputSize
from minitensor.ops.nn.windows import PaddingLike
from minitensor.ops.typing import Tensor

from ._alias import alias
from ._layer import Layer

__all__ = [
    "AdaptiveAvgPool1D", "AdaptiveAvgPool1d", "AdaptiveAvgPool2D", "AdaptiveAvgPool2d", "AdaptiveAvgPool3D",
    "AdaptiveAvgPool3d", "AdaptiveMaxPool1D", "AdaptiveMaxPool1d", "AdaptiveMaxPool2D", "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3D", "AdaptiveMaxPool3d", "AvgPool1D", "AvgPool2D", "AvgPool3D", "MaxPool1D", "MaxPool2D",
    "MaxPool3D",
]  # fmt: skip


class _Pool(Layer):
    kernel_size = alias("ksize")

    def __init__(
        self, kernel_size: Ints, stride: Ints | None, padding: PaddingLike, ceil_mode: bool, name: str | None
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.ceil_mode, self.name = ceil_mode, name

    def extra_repr(self) -> str:
        """The window."""
        return f"kernel_size={self.ksize}, stride={self.stride}, padding={self.padding}"


class MaxPool1D(_Pool):
    """`functional.max_pool1d` as a layer."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: PaddingLike = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.return_mask = return_mask

    def forward(self, input: Tensor) -> Any:
        options = self.return_mask, self.ceil_mode
        return pooling.max_pool1d(input, self.ksize, self.stride, self.padding, *options)


class MaxPool2D(_Pool):
    """`functional.max_pool2d` as a layer."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: PaddingLike = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.return_mask, self.data_format = return_mask, data_format

    def forward(self, x: Tensor) -> Any:
        options = self.return_mask, self.ceil_mode, self.data_format
        return pooling.max_pool2d(x, self.ksize, self.stride, self.padding, *options)


class MaxPool3D(_Pool):
    """`functional.max_pool3d` as a layer."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: PaddingLike = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.return_mask, self.data_format = return_mask, data_format

    def forward(self, x: Tensor) -> Any:
        options = self.return_mask, self.ceil_mode, self.data_format
        return pooling.max_pool3d(x, self.ksize, self.stride, self.padding, *options)


class AvgPool1D(_Pool):
    """`functional.avg_pool1d` as a layer."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: PaddingLike = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.exclusive = exclusive

    def forward(self, x: Tensor) -> Tensor:
        options = self.exclusive, self.ceil_mode
        return pooling.avg_pool1d(x, self.ksize, self.stride, self.padding, *options)


class AvgPool2D(_Pool):
    """`functional.avg_pool2d` as a layer."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: PaddingLike = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.exclusive, self.divisor, self.data_format = exclusive, divisor_override, data_format

    def forward(self, x: Tensor) -> Tensor:
        options = self.ceil_mode, self.exclusive, self.divisor, self.data_format
        return pooling.avg_pool2d(x, self.ksize, self.stride, self.padding, *options)


class AvgPool3D(_Pool):
    """`functional.avg_pool3d` as a layer."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: PaddingLike = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.exclusive, self.divisor, self.data_format = exclusive, divisor_override, data_format

    def forward(self, x: Tensor) -> Tensor:
        options = self.ceil_mode, self.exclusive, self.divisor, self.data_format
        return pooling.avg_pool3d(x, self.ksize, self.stride, self.padding, *options)


class _AdaptivePool(Layer):
    _output_size, _name = alias("output_size"), alias("name")

    def __init__(self, output_size: OutputSize, name: str | None = None) -> None:
        super().__init__()
        self.output_size, self.name = output_size, name

    def extra_repr(self) -> str:
        """The size of the output."""
        return f"output_size={self.output_size}"


class AdaptiveAvgPool1D(_AdaptivePool):
    """`functional.adaptive_avg_pool1d` as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2D(_AdaptivePool):
    """`functional.adaptive_avg_pool2d` as a layer."""

    def __init__(self, output_size: OutputSize, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(output_size, name)
        self._data_format = data_format

    @api()
    def forward(self, x: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool2d(x, self.output_size, self._data_format)


class AdaptiveAvgPool3D(_AdaptivePool):
    """`functional.adaptive_avg_pool3d` as a layer."""

    def __init__(self, output_size: OutputSize, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(output_size, name)
        self._data_format = data_format

    @api()
    def forward(self, x: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool3d(x, self.output_size, self._data_format)


class _AdaptiveMaxPool(_AdaptivePool):
    return_indices = _return_mask = alias("return_mask")

    @api(return_indices="return_mask")
    def __init__(self, output_size: OutputSize, return_mask: bool = False, name: str | None = None) -> None:
        super().__init__(output_size, name)
        self.return_mask = return_mask

    def extra_repr(self) -> str:
        """The options."""
        return f"{super().extra_repr()}, return_mask={self.return_mask}"


class AdaptiveMaxPool1D(_AdaptiveMaxPool):
    """`functional.adaptive_max_pool1d` as a layer."""

    def forward(self, input: Tensor) -> Any:
        return pooling.adaptive_max_pool1d(input, self.output_size, self.return_mask)


class AdaptiveMaxPool2D(_AdaptiveMaxPool):
    """`functional.adaptive_max_pool2d` as a layer."""

    @api()
    def forward(self, x: Tensor) -> Any:
        return pooling.adaptive_max_pool2d(x, self.output_size, self.return_mask)


class AdaptiveMaxPool3D(_AdaptiveMaxPool):
    """`functional.adaptive_max_pool3d` as a layer."""

    @api()
    def forward(self, x: Tensor) -> Any:
        return pooling.adaptive_max_pool3d(x, self.output_size, self.return_mask)


AdaptiveAvgPool1d = AdaptiveAvgPool1D
AdaptiveAvgPool2d = AdaptiveAvgPool2D
AdaptiveAvgPool3d = AdaptiveAvgPool3D
AdaptiveMaxPool1d = AdaptiveMaxPool1D
AdaptiveMaxPool2d = AdaptiveMaxPool2D
AdaptiveMaxPool3d = AdaptiveMaxPool3D
