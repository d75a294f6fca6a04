"""Padding layers."""

from typing import ClassVar

import numpy as np

from minitensor.ops.arguments import Ints, api
from minitensor.ops.nn.padding import pad
from minitensor.ops.typing import Tensor

from ._dense import _named
from ._layer import Layer

__all__ = [
    "Pad1D", "Pad2D", "Pad3D", "ZeroPad1D", "ZeroPad1d", "ZeroPad2D", "ZeroPad2d", "ZeroPad3D", "ZeroPad3d",
]  # fmt: skip


class _Pad(Layer):
    _rank: ClassVar[int]

    def __init__(self, padding: Ints, mode: str, value: float, data_format: str, name: str | None) -> None:
        super().__init__()
        self.padding: Ints = (
            [int(padding)] * 2 * self._rank if isinstance(padding, int | np.integer) else padding
        )
        self._mode, self.value, self._data_format, self._name = mode, value, data_format, name

    @api()
    def forward(self, x: Tensor) -> Tensor:
        """Add the border."""
        return pad(x, self.padding, self._mode, self.value, self._data_format)

    def extra_repr(self) -> str:
        """The options."""
        options = f"mode={self._mode}, value={self.value}, data_format={self._data_format}"
        return f"padding={self.padding}, {options}{_named(self._name)}"


class Pad1D(_Pad):
    """`functional.pad` as a layer. `padding` is one width, or [left, right]."""

    _rank = 1

    def __init__(
        self,
        padding: Ints,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format, name)


class Pad2D(_Pad):
    """`functional.pad` as a layer. `padding` is one width, or [left, right, top, bottom]."""

    _rank = 2

    def __init__(
        self,
        padding: Ints,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format, name)


class Pad3D(_Pad):
    """`functional.pad` as a layer. `padding` is one width, or [left, right, top, bottom, front, back]."""

    _rank = 3

    def __init__(
        self,
        padding: Ints,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format, name)


class ZeroPad1D(Pad1D):
    """`Pad1D` with zeros."""

    def __init__(self, padding: Ints, data_format: str = "NCL", name: str | None = None) -> None:
        super().__init__(padding, data_format=data_format, name=name)


class ZeroPad2D(Pad2D):
    """`Pad2D` with zeros."""

    def __init__(self, padding: Ints, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, data_format=data_format, name=name)


class ZeroPad3D(Pad3D):
    """`Pad3D` with zeros."""

    def __init__(self, padding: Ints, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(padding, data_format=data_format, name=name)


ZeroPad1d, ZeroPad2d, ZeroPad3d = ZeroPad1D, ZeroPad2D, ZeroPad3D
