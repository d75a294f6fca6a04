"""Linear maps, embeddings, dropout, and layers that only change a shape."""

from typing import Any

from minitensor import ops
from minitensor.core.dtypes import get_default_dtype
from minitensor.core.tensor import Tensor
from minitensor.ops.nn import dense

from ._creation import AttrLike
from ._layer import Layer

__all__ = ["Flatten", "Identity", "Linear"]


def _named(name: str | None) -> str:
    return f", name={name}" if name else ""


class Identity(Layer):
    """Returns its input. It can stand in for any layer, so it takes any arguments, and they have no effect."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Linear(Layer):
    """`input @ weight + bias`. The weight is [in_features, out_features]; `bias_attr=False` means no bias."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=get_default_dtype())
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)
        self._weight_attr, self._bias_attr, self.name = weight_attr, bias_attr, name

    def forward(self, input: Tensor) -> Tensor:
        return dense.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        inputs, outputs = self.weight.shape
        return f"in_features={inputs}, out_features={outputs}, dtype={self._dtype}{_named(self.name)}"


class Flatten(Layer):
    """Merges the axes from `start_axis` to `stop_axis` into one."""

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Tensor) -> Tensor:
        return ops.flatten(input, self.start_axis, self.stop_axis)
