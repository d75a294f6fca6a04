"""Parameters as one vector, and back."""

from collections.abc import Iterable
from typing import Any

from minitensor import ops

from ..._tensor import Tensor


def parameters_to_vector(parameters: Iterable[Tensor]) -> Any:
    """All their values, one after another. Gradients flow back."""
    return ops.concat([each.reshape(-1) for each in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Let the parameters use the memory of a vector, one after another."""
    tensors = list(parameters)
    sizes = [each.numel() for each in tensors]
    for tensor, values in zip(tensors, vec.data[: sum(sizes)].split(sizes), strict=True):
        tensor.data = values.view(tensor.shape)
