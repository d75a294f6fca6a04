"""The description of a model's input."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from minitensor._tensor import Tensor
from minitensor._tensor.dtypes import DType
from minitensor.core.formats import DTypeLike
from minitensor.core.rounding import Array
from minitensor.ops.arguments import check_tensor, integers


@dataclass(init=False, repr=False, unsafe_hash=True)
class InputSpec:
    """The shape and dtype of an input for `jit.save`. None or -1 is a length that may vary."""

    shape: tuple[int, ...]
    dtype: DType
    name: str | None
    stop_gradient: bool  # no effect: the tensor that is passed decides

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: DTypeLike = "float32",
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        if not isinstance(shape, list | tuple):
            raise TypeError(f"InputSpec: shape must be a list or tuple, such as [None, 3], got {shape!r}")
        self.shape = tuple(-1 if length is None else operator.index(length) for length in shape)
        if any(length < -1 for length in self.shape):
            raise ValueError(f"InputSpec: a length is None, -1 or at least 0, but the shape is {shape}")
        self.dtype, self.name, self.stop_gradient = DType(dtype), name, stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> Self:
        """The shape and dtype of a tensor."""
        check_tensor("from_tensor: tensor", tensor)
        return cls(tensor.shape, tensor._format, name or tensor.name)

    @classmethod
    def from_numpy(cls, ndarray: Array, name: str | None = None) -> Self:
        """The shape and dtype of an array."""
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int]) -> Self:
        """Put an axis in front."""
        (length,) = integers(batch_size)
        self.shape = (length, *self.shape)
        return self

    def unbatch(self) -> Self:
        """Drop the first axis."""
        if not self.shape:
            raise ValueError("unbatch: this InputSpec has no axis to drop")
        self.shape = self.shape[1:]
        return self

    def __repr__(self) -> str:
        return f"InputSpec({', '.join(f'{key}={value}' for key, value in vars(self).items())})"
