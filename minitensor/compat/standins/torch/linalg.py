"""Norms and the simpler functions of matrices."""

from typing import Any

from minitensor.ops import matrices, statistics

from ._calls import function
from ._dtypes import DType, checked
from ._matrices import det as det
from ._matrices import inverse
from ._matrices import matmul as matmul
from ._missing import getattr_of
from ._tensor import Tensor

inv = inverse


def _public(body: Any) -> Any:
    public = function(body, f"linalg_{body.__name__}")
    public.__name__ = public.__qualname__ = body.__name__
    return public


@_public
def vector_norm(
    x: Tensor, ord: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` along some axes, by default all. `ord` may be 0 or ±inf too."""
    return statistics.vector_norm(x, ord, dim, keepdim, dtype=checked(dtype))


@_public
def matrix_norm(
    A: Tensor, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The norm of the matrices along two axes: "fro", "nuc", ±1, ±2 or ±inf."""
    return statistics.matrix_norm(A.to(dtype=dtype), ord, dim, keepdim)


@_public
def norm(
    A: Tensor, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """`matrix_norm` along two axes, or of a matrix if there is an `ord`; otherwise `vector_norm`."""
    if dim is None and ord is not None:
        if A.ndim not in (1, 2):
            raise RuntimeError(
                f"linalg.norm: with an ord and no dim, the input must be 1D or 2D, got {A.ndim}D"
            )
        dim = range(A.ndim)
    return statistics.norm(A, ord, dim, keepdim, dtype=checked(dtype))


@_public
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The `X` for which `A @ X` is `B` or, without `left`, for which `X @ A` is."""
    return matrices.solve(A, B, left)


@_public
def svdvals(A: Tensor) -> Tensor:
    """The singular values of each matrix, from the largest down."""
    return matrices.svdvals(A)


@_public
def matrix_power(A: Tensor, n: int) -> Tensor:
    """Each matrix, or for a negative `n` its inverse, multiplied by itself."""
    return matrices.matrix_power(A, n)


@_public
def multi_dot(tensors: Any) -> Tensor:
    """The product of several matrices, taken from left to right."""
    return matrices.multi_dot(tensors)


__getattr__ = getattr_of(__name__)
