"""Linear maps, embeddings, dropout and labels."""

from minitensor.core.tensor import Tensor
from minitensor.ops.arguments import api, check_tensor
from minitensor.ops.products import affine

__all__ = ["linear"]


@api(torch_names=False)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None) -> Tensor:
    """`x @ weight + bias`, for a weight of shape [in, out]."""
    if bias is not None:
        check_tensor("bias", bias)
    return affine(x, weight, bias)
