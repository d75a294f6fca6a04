"""`einsum`, as a chain of batched matrix products."""

import math
import re
import string
from collections.abc import Sequence

from minitensor.core.basics import expand
from minitensor.core.tensor import Tensor

from .arguments import api, tensor_list
from .gathering import diagonal
from .layout import _transpose, with_shape
from .products import _matmul, product
from .reduction import _sum

__all__ = ["einsum"]

# Every step has einsum's name, so that the AMP lists treat it as the one op that it is in Paddle.
_product, _total, _permute, _reshape, _expand = (
    op.named("einsum", label="einsum") for op in (_matmul, _sum, _transpose, with_shape, expand)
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
    terms, result = _parse(equation, tensor_list("operands", operands))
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
