"""Matrix products, diagonals and triangles."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from minitensor import ops
from minitensor.core.tensor import Number
from minitensor.ops import matrices
from minitensor.ops.arguments import tensor_list
from minitensor.ops.contraction import einsum_or_view

from ._calls import Namespace
from ._casting import variants
from ._missing import torch_refuses
from ._pointwise import promoted
from ._tensor import Tensor

functions = Namespace()


def _check_axes(name: str, ndim: int, *tensors: Tensor) -> None:
    if any(x.ndim != ndim for x in tensors):
        raise RuntimeError(f"{name}: expected {ndim}D tensors, got shapes {[list(x.shape) for x in tensors]}")


@functions
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product, with leading axes broadcast. Halves are summed in float32 and rounded once."""
    return ops.matmul(input, other)


@functions
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    _check_axes("mm", 2, input, mat2)
    return ops.matmul(input, mat2)


@functions
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two equally long batches of matrices."""
    return ops.bmm(input, mat2)


@functions
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    return ops.mv(input, vec)


@functions
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The inner product of two vectors."""
    _check_axes("dot", 1, input, tensor)
    return ops.dot(input, tensor)


@functions
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """Every element of one vector times every element of another, as a matrix."""
    _check_axes("outer", 1, input, vec2)
    return ops.outer(*promoted(input, vec2))


def _tensordot_variant(a: Tensor, b: Tensor, dims: Any) -> str:
    """torch multiplies matrices, unless the result is a single number."""
    dims = dims.tolist() if isinstance(dims, Tensor) else dims
    summed = range(-dims, 0) if isinstance(dims, int) else dims[0] if isinstance(dims[0], Sequence) else dims
    terms = math.prod(a.size(dim) for dim in summed)
    check_alike_on_host("tensordot", [a, b])
    return "full_tensordot" if a.numel() == b.numel() == terms else "tensordot"


def check_alike_on_host(name: str, tensors: Sequence[Tensor]) -> None:
    """On the CPU, autocast reaches only the products inside these functions, which compare dtypes first."""
    if all(x.is_cpu for x in tensors) and len({x._format for x in tensors}) > 1:
        torch_refuses(f"{name}: the inputs should have the same dtype, got {[x.dtype for x in tensors]}")


def _inner_variant(input: Tensor, other: Tensor) -> str | None:
    return _tensordot_variant(input, other, ([-1], [-1])) if input.ndim and other.ndim else None


@functions
@variants(_inner_variant)
def inner(input: Tensor, other: Tensor) -> Tensor:
    """The sum of products over the last axis of both."""
    return ops.inner(input, other)


@functions.with_in_place
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`, rounded once."""
    return ops.addmm(input, mat1, mat2, beta, alpha)


@functions.with_in_place
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`addmm` for a matrix and a vector."""
    return ops.addmm(input[..., None], mat, vec[:, None], beta, alpha)[:, 0]


@functions.with_in_place
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`addmm` for the outer product of two vectors."""
    input, vec1, vec2 = promoted(input, vec1, vec2)
    return ops.addmm(input, vec1[:, None], vec2[None], beta, alpha)


@functions.with_in_place
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`addmm` for two equally long batches of matrices."""
    return ops.baddbmm(input, batch1, batch2, beta, alpha)


@functions.with_in_place
def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    """`addmm` for the sum of a batch of products, which is one product along the batch and inner axes."""
    _check_axes("addbmm", 3, batch1, batch2)
    if (batch1.shape[0], batch1.shape[2]) != batch2.shape[:2]:
        raise RuntimeError(f"addbmm: cannot multiply shapes {list(batch1.shape)} and {list(batch2.shape)}")
    return ops.addmm(input, batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), beta, alpha)


def _operands(given: Sequence[Any]) -> Sequence[Any]:
    return given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given


def _has_products(equation: str, operands: Sequence[Any]) -> bool:
    """Whether torch needs a matrix product: two operands share a label that is summed over."""
    left, _, kept = equation.replace(" ", "").partition("->")
    owners: Counter[str] = Counter()
    for term, x in zip(left.split(","), operands, strict=False):
        before, _, after = term.partition("...")
        lengths = *zip(before, x.shape, strict=False), *zip(after[::-1], x.shape[::-1], strict=False)
        owners.update({label for label, length in lengths if length != 1 and label not in kept})
    return max(owners.values(), default=0) > 1


@functions.not_a_method
@variants(
    lambda equation, operands: (
        None if _has_products(equation, _operands(operands)) else "einsum_without_products"
    )
)
def einsum(equation: str, *operands: Any) -> Tensor:
    """Multiply the operands and sum over the labels that the result lacks, as in "bij,bjk->bik"."""
    tensors = tensor_list("operands", _operands(operands))
    if len({x._format for x in tensors}) > 1 and not _has_products(equation, tensors):
        tensors = promoted(*tensors)
    return einsum_or_view(equation, tensors)


@functions.not_a_method
@variants(_tensordot_variant)
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """The sum of products over the last `dims` axes of `a` and the first of `b`, or over listed axes."""
    return ops.tensordot(a, b, dims)


@functions
def inverse(input: Tensor) -> Tensor:
    """The inverse of each matrix."""
    return ops.inverse(input)


@functions
def det(input: Tensor) -> Tensor:
    """The determinant of each matrix."""
    return matrices.det(input)


@functions.with_in_place
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros above a diagonal."""
    return ops.tril(input, diagonal)


@functions.with_in_place
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros below a diagonal."""
    return ops.triu(input, diagonal)


@functions
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """The diagonal of a matrix, or the matrix that has a vector as its diagonal."""
    return ops.diag(input, diagonal)


@functions
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of a diagonal of two axes, as the last axis."""
    return ops.diagonal(input, offset, dim1, dim2)


@functions
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """The reverse of `diagonal`: zeros, with the last axis of `input` on a diagonal of two axes."""
    return ops.diag_embed(input, offset, dim1, dim2)


@functions
def trace(input: Tensor) -> Tensor:
    """The sum along the diagonal of a matrix."""
    _check_axes("trace", 2, input)
    return input.diagonal().sum()


@functions
@variants(lambda prepend, append, **_: None if prepend is None and append is None else "cat")
def diff(input: Tensor, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """The differences between neighbours along an axis, taken `n` times."""
    parts = [each for each in (prepend, input, append) if each is not None]
    return ops.diff(ops.concat(promoted(*parts), dim) if len(parts) > 1 else input, n, dim)


functions.alias(ger="outer")
