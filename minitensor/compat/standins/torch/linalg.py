"""Norms and the simpler functions of matrices."""

import functools
import itertools
import operator
from typing import Any

from minitensor.ops import matrices, statistics
from minitensor.ops.arguments import integers, tensor_list

from ._calls import function, plain
from ._casting import autocasts, uncast, variants
from ._dtypes import DType
from ._matrices import check_alike_on_host, inverse
from ._matrices import det as det
from ._matrices import matmul as matmul
from ._reductions import widened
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
    return statistics.vector_norm(widened(x, dtype), ord, dim, keepdim)


def _matrix_norm_variant(ord: Any, **_: Any) -> str | None:
    return "norm_of_singular_values" if ord in ("nuc", 2, -2) else None


def _norm_variant(A: Tensor, ord: Any, dim: Any, **_: Any) -> str | None:
    axes = A.ndim if dim is None else len(integers(dim))
    return _matrix_norm_variant(ord) if axes == 2 else None


@_public
@variants(_matrix_norm_variant)
def matrix_norm(
    A: Tensor, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The norm of the matrices along two axes: "fro", "nuc", ±1, ±2 or ±inf."""
    return statistics.matrix_norm(widened(A, dtype), ord, dim, keepdim)


@_public
@variants(_norm_variant)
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
    return statistics.norm(widened(A, dtype), ord, dim, keepdim)


@_public
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The `X` for which `A @ X` is `B` or, without `left`, for which `X @ A` is."""
    return matrices.solve(A, B, left)


@_public
def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve`, reading one triangle of `A`, and with `unitriangular` taking its diagonal as ones."""
    triangle = A.triu(int(unitriangular)) if upper else A.tril(-int(unitriangular))
    if unitriangular:
        triangle = triangle + A.new_ones(A.shape[-1]).diag()
    B = B[(None,) * (A.ndim - B.ndim)]  # or `solve` might take it for vectors
    return matrices.solve(triangle, B.to(A.dtype), left)


@_public
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with `L @ L.mT == A`, or with `upper` its transpose."""
    return matrices.cholesky(A, upper)


@plain
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product along an axis of length 3."""
    with uncast:
        return input.cross(other, dim)


@_public
def svdvals(A: Tensor) -> Tensor:
    """The singular values of each matrix, from the largest down."""
    return matrices.svdvals(A)


@plain
def matrix_power(A: Tensor, n: int) -> Tensor:
    """Each matrix, or for a negative `n` its inverse, multiplied by itself."""
    if A.ndim < 2 or A.shape[-1] != A.shape[-2]:
        raise RuntimeError(f"linalg.matrix_power: A must be batches of square matrices, got {list(A.shape)}")
    A, n = inverse(A) if operator.index(n) < 0 else A, abs(n)
    if n < 2:
        return A.clone() if n else A.clone().copy_(A.new_ones(A.shape[:-1]).diag_embed())
    return _by_squaring(A, int(n))


@autocasts("matrix_power")
def _by_squaring(A: Tensor, n: int) -> Tensor:
    squares = itertools.accumulate(range(n.bit_length() - 1), lambda power, _: power @ power, initial=A)
    return functools.reduce(matmul, [power for bit, power in enumerate(squares) if n >> bit & 1])


@_public
@variants(lambda tensors: check_alike_on_host("multi_dot", tensor_list("tensors", tensors)))
def multi_dot(tensors: Any) -> Tensor:
    """The product of several matrices, taken from left to right."""
    return matrices.multi_dot(tensors)
