"""Linear maps, and the layers that only rearrange their input."""

import math
from collections.abc import Sequence
from typing import Any

from ..._creation import zeros
from ..._tensor import Tensor
from .. import functional as F
from .. import init
from ..parameter import Parameter
from ._stateless import layer
from .module import Module

__all__ = ["Bilinear", "CosineSimilarity", "Flatten", "Identity", "Linear", "PairwiseDistance", "Unflatten"]


def new_parameter(shape: Any, device: Any, dtype: Any) -> Parameter:
    return Parameter(zeros(shape, device=device, dtype=dtype))


class Weighted(Module):
    """A layer with a weight of shape [out, in, ...], and perhaps a bias."""

    weight: Parameter
    bias: Parameter | None

    def _create(self, shape: Sequence[int], biases: int | None, device: Any, dtype: Any) -> None:
        self.weight = new_parameter(shape, device, dtype)
        self.register_parameter("bias", None if biases is None else new_parameter(biases, device, dtype))
        self.reset_parameters()

    def _fan_in(self) -> int:
        return math.prod(self.weight.shape[1:])

    def reset_parameters(self) -> None:
        """Draw the weight and the bias evenly from within `1 / sqrt(fan_in)` of 0."""
        bound = self._fan_in() and self._fan_in() ** -0.5
        for parameter in self.weight, self.bias:
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)


class Linear(Weighted):
    """`input @ weight.T + bias`."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self._create((out_features, in_features), out_features if bias else None, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"
        )


class NonDynamicallyQuantizableLinear(Linear):
    """What torch calls the output projection of attention."""


class Bilinear(Weighted):
    """`input1 @ weight[k] @ input2 + bias[k]` for each output k."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in1_features, self.in2_features, self.out_features = in1_features, in2_features, out_features
        self._create(
            (out_features, in1_features, in2_features), out_features if bias else None, device, dtype
        )

    def _fan_in(self) -> int:
        return self.in1_features

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = [f"{name}_features={getattr(self, f'{name}_features')}" for name in ("in1", "in2", "out")]
        return f"{', '.join(sizes)}, bias={self.bias is not None}"


class Identity(Module):
    """Returns its input. Its arguments have no effect, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Module):
    """Merges a run of axes, by default all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return f"start_dim={self.start_dim}, end_dim={self.end_dim}"


class Unflatten(Module):
    """Splits one axis into several."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)

    def extra_repr(self) -> str:
        return f"dim={self.dim}, unflattened_size={self.unflattened_size}"


CosineSimilarity = layer("CosineSimilarity", "cosine_similarity")
PairwiseDistance = layer("PairwiseDistance", "pairwise_distance")
