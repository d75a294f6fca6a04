"""`einsum` and its relatives, as a chain of batched matrix products."""

import math
import re
import string
from collections.abc import Sequence
from typing import Any

from minitensor.core.basics import clone, expand
from minitensor.ops.typing import Tensor

from .arguments import api, axis_of, tensor_list
from .layout import _transpose, with_shape
from .products import _matmul, product
from .reduction import sum_op
from .slicing import diagonal

__all__ = ["einsum", "inner", "tensordot"]

# Every step has einsum's name, so that the AMP lists treat it as the one op that it is in Paddle.
_product, _total, _permute, _reshape, _expand, _copy = (
    op.named("einsum", label="einsum") for op in (_matmul, sum_op, _transpose, with_shape, expand, clone)
)


def _parse(equation: str, operands: Sequence[Tensor]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with a digit for each axis under an ellipsis."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(operands) or not all(
        re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", t) for t in (*terms, right)
    ):
        raise ValueError(f"{equation!r} is not an equation for {len(operands)} operands, such as 'ij,jk->ik'")
    hidden = [x.ndim - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, operands, strict=True)]
    digits = string.digits[: max(hidden)]
    terms = [
        term.replace("...", digits[len(digits) - count :]) for term, count in zip(terms, hidden, strict=True)
    ]
    if any(len(term) != x.ndim for term, x in zip(terms, operands, strict=True)):
        raise ValueError(f"{equation!r} does not fit the shapes {[list(x.shape) for x in operands]}")
    once = sorted(label for label in left if label.isalpha() and left.count(label) == 1)
    result = right.replace("...", digits) if arrow else digits + "".join(once)
    if len(set(result)) != len(result) or not set(result) <= set("".join(terms)):
        raise ValueError(f"each label of the result in {equation!r} must occur once there, and on the left")
    return terms, result


def _arrange(x: Tensor, labels: str, groups: Sequence[Sequence[str]], sizes: dict[str, int]) -> Tensor:
    """`x` with one axis for each group of labels. It is summed over the labels in no group."""
    kept = [label for group in groups for label in group]
    if len(kept) < len(labels):
        x = _total(
            x, axes=tuple(i for i, label in enumerate(labels) if label not in kept), keepdim=False, dtype=None
        )
        labels = "".join(label for label in labels if label in kept)
    x = _permute(x, order=tuple(map(labels.index, kept)))
    if x._array.shape != (full := tuple(sizes[label] for label in kept)):
        x = _expand(x, shape=full)
    return _reshape(x, shape=tuple(math.prod(sizes[label] for label in group) for group in groups))


def _without_repeats(x: Tensor, labels: str) -> tuple[Tensor, str]:
    while repeated := next((label for label in labels if labels.count(label) > 1), None):
        first = labels.index(repeated)
        x = diagonal(x, 0, first, labels.index(repeated, first + 1))
        labels = labels.replace(repeated, "", 2) + repeated
    return x, labels


@api()
def einsum(equation: str, *operands: Tensor) -> Tensor:
    """Multiply the operands and sum over the labels that the result lacks, as in "bij,bjk->bik"."""
    result = einsum_or_view(equation, tensor_list("operands", operands))
    return result if len(operands) > 1 else _copy(result)


def einsum_or_view(equation: str, operands: Sequence[Tensor]) -> Tensor:
    """`einsum`, but what only rearranges one operand gives a view of it."""
    terms, result = _parse(equation, operands)
    sizes: dict[str, int] = {}
    for term, x in zip(terms, operands, strict=True):
        for label, size in zip(term, x.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise ValueError(f"in {equation!r}, an axis has both the lengths {sizes[label]} and {size}")

    (x, labels), *rest = map(_without_repeats, operands, terms)
    for i, (y, others) in enumerate(rest):
        needed = result + "".join(terms[i + 2 :])
        batch = [label for label in labels if label in others and label in needed]
        inner = [label for label in labels if label in others and label not in needed]
        rows = [label for label in labels if label not in others and label in needed]
        columns = [label for label in others if label not in labels and label in needed]
        x = product(
            _product,
            _arrange(x, labels, (batch, rows, inner), sizes),
            _arrange(y, others, (batch, inner, columns), sizes),
        )
        labels = "".join(batch + rows + columns)
        x = _reshape(x, shape=tuple(sizes[label] for label in labels))
    return _arrange(x, labels, result, sizes)


@api()
def tensordot(x: Tensor, y: Tensor, axes: Any = 2, name: str | None = None) -> Tensor:
    """The sum of products over the last `axes` axes of `x` and the first of `y`, or over listed axes.

    `axes` may be one list for both tensors, or a list for each.
    """
    axes = axes.tolist() if isinstance(axes, Tensor) else axes
    if isinstance(axes, int):
        if not 0 <= axes <= min(x.ndim, y.ndim):
            raise ValueError(f"cannot sum over {axes} axes of shapes {list(x.shape)} and {list(y.shape)}")
        axes = range(-axes, 0), range(axes)
    lists = axes if axes and isinstance(axes[0], Sequence) else [axes]
    ours = [axis_of(axis, x.ndim) for axis in lists[0]]
    theirs = [axis_of(axis, y.ndim) for axis in lists[-1]]
    if not len(ours) == len(theirs) == len(set(ours)) == len(set(theirs)):
        raise ValueError(f"axes must pair distinct axes of x with distinct axes of y, got {axes}")
    left, right = string.ascii_lowercase[: x.ndim], list(string.ascii_uppercase[: y.ndim])
    for i, j in zip(ours, theirs, strict=True):
        right[j] = left[i]
    kept = [label for label in (*left, *right) if (label in left) != (label in right)]
    return einsum(f"{left},{''.join(right)}->{''.join(kept)}", x, y)


@api()
def inner(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The sum of products over the last axis of both; the plain product if either is a scalar."""
    if not (x.ndim and y.ndim):
        return x * y
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(f"the last axes of {list(x.shape)} and {list(y.shape)} must be equally long")
    return tensordot(x, y, [-1])


class ContractionMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    inner = inner
    tensordot = tensordot
