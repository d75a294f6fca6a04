"""Unpooling layers. Each keeps the arguments of its function, under the attribute names that Paddle uses."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from minitensor.ops.arguments import Ints, api
from minitensor.ops.nn import unpooling
from minitensor.ops.typing import Tensor

from ._layer import Layer

__all__ = ["MaxUnPool1D", "MaxUnPool2D", "MaxUnPool3D", "MaxUnpool1d", "MaxUnpool2d", "MaxUnpool3d"]

Size = Sequence[int] | None


class _MaxUnPool(Layer):
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(
        self, kernel_size: Ints, stride: Ints | None, padding: Ints, data_format: str, output_size: Size
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.data_format, self.output_size = data_format, output_size

    @api()
    def forward(self, x: Tensor, indices: Tensor, output_size: Size = None) -> Tensor:
        """An `output_size` given here overrides the layer's."""
        options = self.ksize, self.stride, self.padding, self.data_format, output_size or self.output_size
        return type(self)._function(x, indices, *options)

    def extra_repr(self) -> str:
        """The output's size."""
        return f"output_size={self.output_size}"


class MaxUnPool1D(_MaxUnPool):
    """`functional.max_unpool1d` as a layer."""

    _function = unpooling.max_unpool1d

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        data_format: str = "NCL",
        output_size: Size = None,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, data_format, output_size)


class MaxUnPool2D(_MaxUnPool):
    """`functional.max_unpool2d` as a layer."""

    _function = unpooling.max_unpool2d

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        data_format: str = "NCHW",
        output_size: Size = None,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, data_format, output_size)


class MaxUnPool3D(_MaxUnPool):
    """`functional.max_unpool3d` as a layer."""

    _function = unpooling.max_unpool3d

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        data_format: str = "NCDHW",
        output_size: Size = None,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, data_format, output_size)


MaxUnpool1d, MaxUnpool2d, MaxUnpool3d = MaxUnPool1D, MaxUnPool2D, MaxUnPool3D
