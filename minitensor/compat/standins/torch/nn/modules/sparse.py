"""A table of vectors, looked up by id."""

from typing import Any, Self

from minitensor.ops.nn.dense import padding_row

from ..._tensor import Tensor
from .. import functional as F
from .. import init
from ..parameter import Parameter
from .linear import new_parameter
from .module import Module

__all__ = ["Embedding"]

_DEFAULTS = {
    "padding_idx": None,
    "max_norm": None,
    "norm_type": 2,
    "scale_grad_by_freq": False,
    "sparse": False,
}


class Embedding(Module):
    """`functional.embedding` with a weight of its own."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = shape = num_embeddings, embedding_dim
        self.padding_idx, self.max_norm = padding_row(padding_idx, num_embeddings), max_norm
        self.norm_type, self.scale_grad_by_freq, self.sparse = norm_type, scale_grad_by_freq, sparse
        if _weight is not None and _weight.shape != shape:
            raise AssertionError(f"Shape of weight, {list(_weight.shape)}, does not match {list(shape)}")
        self.weight = Parameter(
            new_parameter(shape, device, dtype) if _weight is None else _weight, not _freeze
        )
        if _weight is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, *args: Any, **kwargs: Any) -> Self:
        """A layer on the memory of a matrix. The other arguments are the constructor's from `padding_idx`."""
        options = dict(zip(_DEFAULTS, args, strict=False))
        return cls(
            len(embeddings), embeddings.shape[-1], **options, **kwargs, _weight=embeddings, _freeze=freeze
        )

    def reset_parameters(self) -> None:
        """Draw the weight from the standard normal distribution, and zero the padding row."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight.data[self.padding_idx])

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(input, self.weight, *(getattr(self, name) for name in _DEFAULTS))

    def extra_repr(self) -> str:
        shown = [
            f"{name}={getattr(self, name)}"
            for name, usual in _DEFAULTS.items()
            if getattr(self, name) != usual
        ]
        return ", ".join([f"{self.num_embeddings}, {self.embedding_dim}", *shown])
