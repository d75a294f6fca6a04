"""The layers."""

from minitensor._tensor.dtypes import get_default_dtype
from minitensor.nn import Layer
from minitensor.nn.parameters import AttrLike
from minitensor.ops.typing import Tensor

from .functional import fused_dropout_add, fused_linear


class FusedLinear(Layer):
    """`nn.Linear` on `fused_linear`. With `transpose_weight`, the weight is [out_features, in_features]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        transpose_weight: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        shape = [out_features, in_features] if transpose_weight else [in_features, out_features]
        self.weight = self.create_parameter(shape, weight_attr, get_default_dtype())
        self.bias = self.create_parameter([out_features], bias_attr, get_default_dtype(), is_bias=True)
        self.transpose_weight, self.name = transpose_weight, name

    def forward(self, input: Tensor) -> Tensor:
        return fused_linear(input, self.weight, self.bias, self.transpose_weight)


class FusedDropoutAdd(Layer):
    """`dropout(x) + y`. See `nn.functional.dropout`."""

    def __init__(self, p: float = 0.5, mode: str = "upscale_in_train", name: str | None = None) -> None:
        super().__init__()
        self.p, self.mode, self.name = p, mode, name

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return fused_dropout_add(x, y, self.p, self.training, self.mode)

    def extra_repr(self) -> str:
        return f"p={self.p}, mode={self.mode}" + (f", name={self.name}" if self.name else "")
