"""Choosing elements by a mask. This only moves data, so an inf that is not chosen does no harm."""

import math
from typing import Any

import numpy as np

from minitensor._errors import UpstreamWarning, warn
from minitensor.core.basics import clone
from minitensor.core.formats import Format, bool_, float64, format_or_default, int64
from minitensor.core.op import define_op
from minitensor.core.rounding import Array
from minitensor.core.tensor import Number
from minitensor.ops.typing import Tensor

from .arguments import api, constant, number
from .in_place import in_place_form
from .promotion import widest

__all__ = [
    "argwhere", "masked_fill", "masked_fill_", "nan_to_num", "nan_to_num_", "nonzero", "tril", "tril_",
    "triu", "triu_", "where",
]  # fmt: skip


@define_op("where", moves=True, promote=widest)
def _where(x: Array, y: Array, condition: Array) -> Array:
    return np.where(condition, x, y)


@_where.derivative("x", "y", one_step=True)
def _where_d(grad: Tensor, condition: Tensor, position: int) -> Tensor:
    return select(condition, 0, grad) if position else select(condition, grad, 0)


def pick(condition: Array, x: Array, y: Array) -> Array:
    """`np.where` for a rule whose condition is as good as random, which makes NumPy's own slow."""
    return _where.on_arrays(x, y, condition) if condition.size >= 1024 else np.where(condition, x, y)


def select(condition: Tensor, x: Tensor | Number, y: Tensor | Number) -> Tensor:
    """`x` where `condition` holds, and `y` elsewhere. One of the two may be a number."""
    if not isinstance(x, Tensor):
        assert isinstance(y, Tensor)
        x = constant(x, y)
    return _where(x, y if isinstance(y, Tensor) else constant(y, x), condition)


def _dtype_beside(value: Tensor | Number, other: Tensor | Number) -> Format:
    """In `where`, Paddle makes a tensor of a number, so a Python float widens a half to float32."""
    if isinstance(value, Tensor):
        return value._format
    if isinstance(value, float):
        return float64 if isinstance(other, Tensor) and other._format is float64 else format_or_default(None)
    return bool_ if isinstance(value, bool) else int64


@api(out=True)
def where(
    condition: Tensor,
    x: Tensor | Number | None = None,
    y: Tensor | Number | None = None,
    name: str | None = None,
) -> Any:
    """`x` where `condition` holds, and `y` elsewhere. With neither, the indices at which it holds."""
    if x is None and y is None:
        return nonzero(condition, as_tuple=True)
    if x is None or y is None:
        raise ValueError("give both x and y, or neither")
    if condition._format is not bool_:
        raise TypeError(
            f"condition must be bool, got {condition._format.name}; compare it, as in `mask != 0`"
        )
    x, y = (each if isinstance(each, Tensor) else number(each) for each in (x, y))
    dtypes = _dtype_beside(x, y), _dtype_beside(y, x)
    if dtypes[0] is not dtypes[1] and not (dtypes[0].is_float and dtypes[1].is_float):
        if isinstance(x, Tensor) and isinstance(y, Tensor):
            return select(condition, x, y)
        warn(
            f"where: Paddle refuses a mix of {dtypes[0].name} and {dtypes[1].name}, and takes a Python int "
            "as int64; write 0.0 for 0 beside floats",
            UpstreamWarning,
        )
        kept = max((0, 1), key=lambda i: (dtypes[i].is_float, isinstance((x, y)[i], Tensor)))
        dtypes = dtypes[kept], dtypes[kept]
    return select(condition, constant(x, condition, dtypes[0]), constant(y, condition, dtypes[1]))


_masked_fill = _where.named("masked_fill", label="masked_fill")


@api()
def masked_fill(x: Tensor, mask: Tensor, value: Tensor | Number, name: str | None = None) -> Tensor:
    """`x` with `value` wherever `mask` is true."""
    return _masked_fill(constant(value, x), x, constant(mask, x, bool_))


@define_op("where_index:nonzero", autocast=False)
def _nonzero(x: Array) -> Array:
    return np.argwhere(x).astype(np.int64, order="C")


@api(out=True)
def nonzero(x: Tensor, as_tuple: bool = False) -> Any:
    """The index of each element that is not zero: a row for each, or with `as_tuple` a tensor per axis."""
    indices = _nonzero(x)
    return tuple(indices[:, axis] for axis in range(x.ndim)) if as_tuple else indices


@api()
def argwhere(input: Tensor) -> Tensor:
    """The same as `nonzero`."""
    return _nonzero(input)


@define_op("tril:triangle", moves=True)
def _triangle(x: Array, *, diagonal: int, lower: bool) -> Array:
    if x.ndim < 2:
        raise ValueError("x must have at least two axes")
    return np.tril(x, diagonal) if lower else np.triu(x, diagonal)


@_triangle.derivative("x", one_step=True)
def _triangle_dx(grad: Tensor, diagonal: int, lower: bool) -> Tensor:
    return _triangle(grad, diagonal=diagonal, lower=lower)


_triu = _triangle.named("triu")


@api(out=True)
def tril(x: Tensor, diagonal: int = 0, name: str | None = None) -> Tensor:
    """Each matrix with zeros above a diagonal."""
    return _triangle(x, diagonal=int(diagonal), lower=True)


@api(out=True)
def triu(x: Tensor, diagonal: int = 0, name: str | None = None) -> Tensor:
    """Each matrix with zeros below a diagonal."""
    return _triu(x, diagonal=int(diagonal), lower=False)


@api()
def nan_to_num(
    x: Tensor,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    name: str | None = None,
) -> Tensor:
    """`x` with numbers in place of NaN and the infinities, by default 0 and the dtype's limits."""
    if not x._format.is_float:
        return clone(x)
    limit = x._format.max
    x = select(x == math.inf, limit if posinf is None else posinf, x)
    x = select(x == -math.inf, -limit if neginf is None else neginf, x)
    return select(x != x, nan, x)


masked_fill_ = in_place_form(masked_fill)
nan_to_num_ = in_place_form(nan_to_num)
tril_ = in_place_form(tril)
triu_ = in_place_form(triu)


class SelectionMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    argwhere = argwhere
    masked_fill, masked_fill_ = masked_fill, masked_fill_
    nan_to_num, nan_to_num_ = nan_to_num, nan_to_num_
    nonzero = nonzero
    tril, tril_ = tril, tril_
    triu, triu_ = triu, triu_
    where = where
