"""The functions of `nn.functional` that `paddle` itself offers too."""

from minitensor.core.formats import DTypeLike
from minitensor.ops.arguments import api
from minitensor.ops.typing import Tensor

from . import activations
from .normalization import group_norm, layer_norm

__all__ = ["group_norm", "layer_norm", "softmax"]


@api(out=True)
def softmax(input: Tensor, dim: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """`nn.functional.softmax` with torch's default axis: 0 for a tensor of 0, 1 or 3 axes, otherwise 1."""
    return activations.softmax(input, int(input.ndim not in (0, 1, 3)) if dim is None else dim, dtype)
