"""Matrix products. The sums themselves are in `core/summation.py`."""

import math

import numpy as np

from minitensor.core.basics import Shape, pass_through
from minitensor.core.formats import FORMAT_OF
from minitensor.core.op import Op, define_op
from minitensor.core.promotion import same
from minitensor.core.rounding import Array, round_to, widen
from minitensor.core.summation import contract
from minitensor.device import MatrixUnit
from minitensor.ops.typing import Tensor

from .arguments import api, number
from .in_place import in_place_form
from .layout import swapaxes, transpose, with_shape

__all__ = ["addmm", "addmm_", "baddbmm", "baddbmm_", "bmm", "dot", "matmul", "mm", "mv", "outer"]


def _mismatch(a: Array, b: Array) -> ValueError:
    return ValueError(f"the rows of x have {a.shape[-1]} elements, but the columns of y have {b.shape[-2]}")


@define_op("matmul_v2:matmul", matrix=True, promote=same)
def _matmul(x: Array, y: Array, bias: Array | None, *, flip_x: bool, flip_y: bool, unit: MatrixUnit) -> Array:
    if not (x.ndim and y.ndim):
        raise ValueError("both inputs need at least one axis; use * for scalars")
    a = x[None] if x.ndim == 1 else x.mT if flip_x else x
    b = y[:, None] if y.ndim == 1 else y.mT if flip_y else y
    if a.shape[-1] != b.shape[-2]:
        raise _mismatch(a, b)
    if bias is not None and bias.shape != b.shape[-1:]:
        raise ValueError(f"the bias must have shape {list(b.shape[-1:])}")
    batch: Shape = ()
    if b.ndim > 2:  # otherwise the leading axes of a are simply more rows
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (
            each if each.shape[:-2] == batch else np.broadcast_to(each, batch + each.shape[-2:])
            for each in (a, b)
        )
    out = np.empty((*a.shape[:-1], b.shape[-1]), x.dtype)
    contract(unit, a, b, out, b.ndim - 2, 1, bias)
    return out[..., slice(None) if x.ndim > 1 else 0, slice(None) if y.ndim > 1 else 0]


def _matrix_grad(grad: Tensor, x_shape: Shape, y_shape: Shape) -> Tensor:
    """`grad` with the axes that a vector input lacks."""
    if x_shape[1:] and y_shape[1:]:
        return grad
    sizes = grad._array.shape + (1,) * (len(y_shape) == 1)
    return _reshaped(grad, (*sizes[:-1], 1, sizes[-1]) if len(x_shape) == 1 else sizes)


def _reshaped(x: Tensor, shape: Shape) -> Tensor:
    return x if x._array.shape == shape else with_shape(x, shape=shape)


def _rows(x: Tensor) -> Tensor:
    """All the rows of a batch as one matrix."""
    return _reshaped(x, (math.prod(x._array.shape[:-1]), x._array.shape[-1]))


def _summed_product(a: Tensor, b: Tensor, flip_a: bool, flip_b: bool, shape: Shape) -> Tensor:
    """`a @ b`, summed over the batch axes that `shape` lacks or has as 1.

    Those axes join k. So the products of the whole batch are never held, and their sum is rounded once.
    """
    if a._array.ndim == b._array.ndim == 2:
        return _matmul(a, b, None, flip_x=flip_a, flip_y=flip_b)
    rank = max(a.ndim, b.ndim)
    a_shape, b_shape, wanted = ((1,) * (rank - len(s)) + s for s in (a._array.shape, b._array.shape, shape))
    summed = [i for i in range(rank - 2) if wanted[i] == 1 and a_shape[i] == b_shape[i] != 1]
    if not summed:
        return _matmul(a, b, None, flip_x=flip_a, flip_y=flip_b)
    kept = [i for i in range(rank - 2) if i not in summed]

    def k_first(x: Tensor, sizes: Shape, k: int, other: int) -> Tensor:
        batch = [1 if i in summed else sizes[i] for i in range(rank - 2)]
        terms = math.prod(sizes[i] for i in (*summed, k))
        return _reshaped(
            transpose(_reshaped(x, sizes), [*kept, *summed, k, other]), (*batch, terms, sizes[other])
        )

    a, b = (
        k_first(a, a_shape, *((-2, -1) if flip_a else (-1, -2))),
        k_first(b, b_shape, *((-1, -2) if flip_b else (-2, -1))),
    )
    return _matmul(a, b, None, flip_x=True, flip_y=False)


@_matmul.derivative("x", one_step=True)
def _matmul_dx(grad: Tensor, y: Tensor, x_shape: Shape, flip_x: bool, flip_y: bool) -> Tensor:
    grad = _matrix_grad(grad, x_shape, y._array.shape)
    y, flip_y = (y[:, None], False) if y.ndim == 1 else (y, flip_y)
    if flip_x and len(x_shape) > 1:
        return _summed_product(y, grad, flip_y, True, x_shape)
    return _summed_product(grad, y, False, not flip_y, x_shape)


@_matmul.derivative("y", one_step=True)
def _matmul_dy(grad: Tensor, x: Tensor, y_shape: Shape, flip_x: bool, flip_y: bool) -> Tensor:
    grad = _matrix_grad(grad, x._array.shape, y_shape)
    x, flip_x = (x[None], False) if x.ndim == 1 else (x, flip_x)
    if len(y_shape) <= 2 < x.ndim:  # one product over the whole batch, so that it is rounded once
        x, grad, flip_x = _rows(swapaxes(x, -1, -2) if flip_x else x), _rows(grad), False
    if flip_y or len(y_shape) == 1:
        return _summed_product(grad, x, True, flip_x, y_shape)
    return _summed_product(x, grad, not flip_x, False, y_shape)


_matmul.derivative("bias", one_step=True)(pass_through)


def product(op: Op, x: Tensor, y: Tensor) -> Tensor:
    return op(x, y, None, flip_x=False, flip_y=False)


@api(out=True)
def matmul(
    x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, name: str | None = None
) -> Tensor:
    """The matrix product, with leading axes broadcast. Halves are summed in float32 and rounded once."""
    return _matmul(x, y, None, flip_x=bool(transpose_x), flip_y=bool(transpose_y))


@api()
def mm(input: Tensor, mat2: Tensor, name: str | None = None) -> Tensor:
    """The same as `matmul`."""
    return product(_matmul, input, mat2)


_bmm, _mv, _dot = (_matmul.named(name, label=name) for name in ("bmm", "mv", "dot"))
linear_op = _matmul.named("linear_v2", label="linear")


def affine(x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool = False) -> Tensor:
    """`x @ weight + bias`: one op where the device has it, and two where Paddle composes it."""
    shape = weight._array.shape
    fits = (
        bias is not None and weight._array.ndim == 2 and bias._array.shape == (shape[0 if transposed else 1],)
    )
    if fits and "linear_v2" not in x._device.profile.composed_ops:
        return linear_op(x, weight, bias, flip_x=False, flip_y=transposed)
    result = _matmul(x, weight, None, flip_x=False, flip_y=transposed)
    return result if bias is None else result + bias


def _check_batches(x: Tensor, y: Tensor) -> None:
    if x.ndim != 3 or y.ndim != 3 or x.shape[0] != y.shape[0]:
        raise ValueError(f"expected shapes [b, m, k] and [b, k, n], got {list(x.shape)} and {list(y.shape)}")


@api(out=True, mat2="y")
def bmm(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The products of two equally long batches of matrices."""
    _check_batches(x, y)
    return product(_bmm, x, y)


@api()
def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """The product of a matrix and a vector."""
    if x.ndim != 2 or vec.ndim != 1:
        raise ValueError(f"expected a matrix and a vector, got shapes {list(x.shape)} and {list(vec.shape)}")
    return product(_mv, x, vec)


@api(out=True, tensor="y")
def dot(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The inner product of two vectors, or of each pair of rows of two matrices."""
    if x.shape != y.shape or x.ndim not in (1, 2):
        raise ValueError(
            f"expected vectors or matrices of one shape, got {list(x.shape)} and {list(y.shape)}"
        )
    return product(_dot, x[..., None, :], y[..., None])[..., 0, 0]


@api(out=True, vec2="y")
def outer(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Every element of `x` times every element of `y`, as a matrix."""
    return with_shape(x, shape=(x._array.size, 1)) * with_shape(y, shape=(1, y._array.size))


@define_op("addmm", matrix=True, promote=same)
def _addmm(input: Array, x: Array, y: Array, *, beta: float, alpha: float, unit: MatrixUnit) -> Array:
    if x.shape[-1] != y.shape[-2]:
        raise _mismatch(x, y)
    result = np.empty((*x.shape[:-1], y.shape[-1]), FORMAT_OF[x.dtype].compute)
    contract(unit, x, y, result, x.ndim - 2, 1)
    addend = np.broadcast_to(widen(input), result.shape)
    return round_to(alpha * result + (beta * addend if beta else 0), FORMAT_OF[x.dtype])


@_addmm.derivative("input")
def _addmm_dinput(grad: Tensor, beta: float) -> Tensor:
    return grad * beta


@_addmm.derivative("x")
def _addmm_dx(grad: Tensor, y: Tensor, alpha: float) -> Tensor:
    return _matmul(grad, y, None, flip_x=False, flip_y=True) * alpha


@_addmm.derivative("y")
def _addmm_dy(grad: Tensor, x: Tensor, alpha: float) -> Tensor:
    return _matmul(x, grad, None, flip_x=True, flip_y=False) * alpha


_baddbmm = _addmm.named("baddbmm", label="baddbmm")


@api(torch_names=False)
def addmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: str | None = None
) -> Tensor:
    """`beta * input + alpha * (x @ y)` for two matrices, rounded once. With `beta=0`, `input` is not read."""
    if x.ndim != 2 or y.ndim != 2:
        raise ValueError(f"expected two matrices, got shapes {list(x.shape)} and {list(y.shape)}")
    return _addmm(input, x, y, beta=number(beta), alpha=number(alpha))


@api(torch_names=False)
def baddbmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: str | None = None
) -> Tensor:
    """`addmm` for two equally long batches of matrices."""
    _check_batches(x, y)
    return _baddbmm(input, x, y, beta=number(beta), alpha=number(alpha))


addmm_ = in_place_form(addmm)
baddbmm_ = in_place_form(baddbmm)


class ProductsMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    addmm, addmm_ = addmm, addmm_
    baddbmm, baddbmm_ = baddbmm, baddbmm_
    bmm = bmm
    dot = dot
    matmul = matmul
    mm = mm
    mv = mv
    outer = outer
