"""Inverses, determinants and factors. LAPACK computes them in float64, and the result is rounded."""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from minitensor.core.basics import as_type, clone
from minitensor.core.dialect import engine_error
from minitensor.core.formats import float32, float64
from minitensor.core.mode import current_mode, switch
from minitensor.core.op import define_op
from minitensor.core.rounding import Array, in_float64
from minitensor.ops.typing import Tensor

from .arguments import api, constant, tensor_list
from .layout import matrix_transpose
from .products import _matmul, matmul, product
from .reduction import sum

__all__ = ["cholesky", "inverse"]


def _matrices(x: Tensor, square: bool = True) -> Tensor:
    """`x`, checked. Paddle has no half kernels for these ops, so `auto_cast` runs them in float32."""
    if x._format.is_narrow and current_mode().policy is not None:
        x = as_type(x, float32)
    if x._format not in (float32, float64):
        raise engine_error(
            TypeError, f"expected float32 or float64, got {x._format}; ", "convert with {to_float}"
        )
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise ValueError(f"expected {'square ' * square}matrices, got shape {list(x.shape)}")
    return x


@define_op("inverse", autocast=False)
def _inverse(x: Array) -> Array:
    return in_float64(np.linalg.inv, x)


@_inverse.derivative("x")
def _inverse_dx(grad: Tensor, out: Tensor) -> Tensor:
    return -matmul(out, matmul(grad, out, transpose_y=True), transpose_x=True)


@api()
def inverse(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse of each matrix."""
    return _inverse(_matrices(x))


@define_op("solve", autocast=False)
def _solve(x: Array, y: Array) -> Array:
    return in_float64(np.linalg.solve, x, y)


@_solve.derivative("y")
def _solve_dy(grad: Tensor, x: Tensor) -> Tensor:
    return _solve(matrix_transpose(x), grad)


@_solve.derivative("x")
def _solve_dx(grad: Tensor, x: Tensor, out: Tensor) -> Tensor:
    return -matmul(_solve_dy(grad, x), out, transpose_y=True)


@api(out=True, A="x", B="y")
def solve(x: Tensor, y: Tensor, left: bool = True, name: str | None = None) -> Tensor:
    """The `z` for which `x @ z` is `y` or, without `left`, for which `z @ x` is."""
    x = _matrices(x)
    if not left:
        return matrix_transpose(_solve(matrix_transpose(x), matrix_transpose(_matrices(y, square=False))))
    if y.ndim == 1 or y._array.shape == x._array.shape[:-1]:  # a vector for each matrix
        return _solve(x, _matrices(y[..., None], square=False))[..., 0]
    return _solve(x, _matrices(y, square=False))


@define_op("determinant:det", autocast=False)
def _det(x: Array) -> Array:
    return in_float64(np.linalg.det, x)


@_det.derivative("x")
def _det_dx(grad: Tensor, x: Tensor, out: Tensor) -> Tensor:
    return (grad * out)[..., None, None] * matrix_transpose(_inverse(x))


@api()
def det(x: Tensor, name: str | None = None) -> Tensor:
    """The determinant of each matrix. Its gradient needs the matrix to be invertible."""
    return _det(_matrices(x))


@define_op("slogdeterminant:slogdet", autocast=False)
def _slogdet(x: Array) -> Array:
    return in_float64(lambda x: np.stack(np.linalg.slogdet(x)), x)


@_slogdet.derivative("x")
def _slogdet_dx(grad: Tensor, x: Tensor) -> Tensor:
    return grad[1, ..., None, None] * matrix_transpose(_inverse(x))


@api()
def slogdet(x: Tensor, name: str | None = None) -> Tensor:
    """The sign of each determinant and the logarithm of its size, stacked along a new first axis."""
    return _slogdet(_matrices(x))


@define_op("cholesky", autocast=False)
def _cholesky(x: Array) -> Array:
    return in_float64(np.linalg.cholesky, x)


@_cholesky.derivative("x")
def _cholesky_dx(grad: Tensor, out: Tensor) -> Tensor:
    size, undo = out.shape[-1], _inverse(out)
    lower = matmul(out, grad, transpose_x=True) * constant(np.tri(size) - np.eye(size) / 2, out)
    whole = matmul(undo, matmul(lower, undo), transpose_x=True)
    return (whole + matrix_transpose(whole)) / 2  # x can only move so as to stay symmetric


@api()
def cholesky(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The lower triangular L with `L @ L.T == x`, or with `upper` its transpose. x is positive definite."""
    x = _matrices(x)
    return matrix_transpose(_cholesky(matrix_transpose(x))) if upper else _cholesky(x)


def _decomposed(x: Array) -> tuple[Array, Array, Array]:
    """The singular value decomposition. LAPACK cannot take inf or NaN, so such a matrix is given NaN here."""
    finite = np.isfinite(x).all((-1, -2), keepdims=True)
    u, values, vh = np.linalg.svd(np.where(finite, x, 0).astype(np.float64), full_matrices=False)
    return np.where(finite, u, np.nan), np.where(finite[..., 0], values, np.nan), vh


@define_op("svdvals", autocast=False)
def _svdvals(x: Array) -> Array:
    return _decomposed(x)[1].astype(x.dtype)


@define_op("svdvals_grad:with_singular_values", autocast=False)
def _with_singular_values(x: Array, values: Array) -> Array:
    u, _, vh = _decomposed(x)
    return (u * values[..., None, :] @ vh).astype(x.dtype)


@_svdvals.derivative("x")
def _svdvals_dx(grad: Tensor, x: Tensor) -> Tensor:
    return _with_singular_values(x, grad)


@_with_singular_values.derivative("x", "values")
def _no_second_derivative(grad: Tensor) -> Tensor:
    raise NotImplementedError("singular values, and the matrix norms 'nuc' and ±2, have no second derivative")


@api()
def svdvals(x: Tensor, name: str | None = None) -> Tensor:
    """The singular values of each matrix, from the largest down."""
    return _svdvals(_matrices(x, square=False))


@switch(policy=None)
def _power(x: Tensor, n: int) -> Tensor:
    if n < 2:
        return clone(x) if n else constant(np.broadcast_to(np.eye(x.shape[-1]), x.shape), x)
    root = _power(x, n // 2)
    return root @ root @ x if n % 2 else root @ root


@api()
def matrix_power(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """Each matrix, or for a negative `n` its inverse, multiplied by itself."""
    x, n = _matrices(x), operator.index(n)
    return _power(_inverse(x) if n < 0 else x, abs(n))


_multi_dot = _matmul.named("multi_dot", label="multi_dot")


@api()
def multi_dot(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The product of several matrices, taken from left to right."""
    if len(tensor_list("x", x)) < 2:
        raise ValueError("x must hold at least two Tensors")
    return functools.reduce(functools.partial(product, _multi_dot), x)


@api()
def vecdot(x: Tensor, y: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """`sum(x * y, axis)`."""
    return sum(x * y, axis)


class MatricesMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    cholesky = cholesky
    inverse = inverse
