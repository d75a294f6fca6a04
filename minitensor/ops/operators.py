"""Python's operators, which every dialect's Tensor inherits, and which derivatives are written with."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minitensor.core.formats import as_format, uint8
from minitensor.core.op import Op
from minitensor.core.tensor import Number
from minitensor.ops.typing import Tensor

from . import arithmetic, comparison, elementary, indexing, products
from .arguments import constant

Operator = Callable[[Any, Tensor | float | np.ndarray | np.generic | list[Any] | tuple[Any, ...]], Tensor]


def _operand(value: Any, like: Tensor) -> Tensor | Number | None:
    """The other side of an operator, or None if it is nothing that we can compute with."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Tensor | int | float):
        return value
    if isinstance(value, np.ndarray):
        return constant(value, like, as_format(value.dtype))
    return constant(value, like) if isinstance(value, list | tuple) else None


def _operator(
    op: Callable[..., Tensor], with_number: Callable[..., Tensor] | None = None
) -> tuple[Operator, Operator]:
    """The method for `x op y`, and the one for `y op x`. Paddle gives `x op number` an op of its own."""
    with_number = with_number or op

    def method(x: Tensor, y: Any) -> Tensor:
        if isinstance(y, Tensor):
            return op(x, y)
        y = _operand(y, x)
        return NotImplemented if y is None else op(x, y) if isinstance(y, Tensor) else with_number(x, y)

    def reflected(x: Tensor, y: Any) -> Tensor:
        y = _operand(y, x)
        return NotImplemented if y is None else op(y, x) if isinstance(y, Tensor) else with_number(y, x)

    return method, reflected


def _scaling(op: Op) -> tuple[Operator, Operator]:
    return _operator(op, op.named("scale"))


def _matrix_product(x: Tensor, y: Tensor) -> Tensor:
    """Unlike `matmul`, `@` takes inputs of two dtypes: outside `auto_cast`, the left one's wins."""
    return products.product(_at, x, y)


_at = products._matmul.named("matmul_v2", promote=lambda inputs: (None, inputs[0]._format))
_equal, _not_equal = _operator(comparison.equal)[0], _operator(comparison.not_equal)[0]


class Operators:
    """There is no `__iadd__`: as in Paddle, `x += y` binds `x` to a new tensor."""

    __array_priority__ = 1000  # so that NumPy leaves `array + tensor` to us

    __add__, __radd__ = _scaling(arithmetic._add)
    __sub__, __rsub__ = _scaling(arithmetic._subtract)
    __mul__, __rmul__ = _scaling(arithmetic._multiply)
    __truediv__ = _operator(arithmetic._divide, arithmetic._divide.named("div_scale"))[0]
    __rtruediv__ = _operator(arithmetic._divide)[1]
    __floordiv__, __rfloordiv__ = _operator(arithmetic._floor_divide)
    __mod__, __rmod__ = _operator(arithmetic._remainder)
    __pow__ = _operator(arithmetic._pow, arithmetic._pow_number)[0]
    __rpow__ = _operator(arithmetic._pow)[1]
    __matmul__, __rmatmul__ = _operator(_matrix_product, products.matmul)

    __lt__ = _operator(comparison.less_than)[0]
    __le__ = _operator(comparison.less_equal)[0]
    __gt__ = _operator(comparison.greater_than)[0]
    __ge__ = _operator(comparison.greater_equal)[0]
    __and__ = __rand__ = _operator(comparison.bitwise_and)[0]
    __or__ = __ror__ = _operator(comparison.bitwise_or)[0]
    __xor__ = __rxor__ = _operator(comparison.bitwise_xor)[0]
    __lshift__, __rlshift__ = _operator(comparison._left_shift)
    __rshift__, __rrshift__ = _operator(comparison._right_shift)
    __invert__ = comparison.bitwise_not
    __hash__ = object.__hash__

    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem

    def __eq__(self, other: Any) -> Tensor:  # type: ignore[override]
        return _equal(self, other)

    def __ne__(self, other: Any) -> Tensor:  # type: ignore[override]
        return _not_equal(self, other)

    def __neg__(self: Any) -> Tensor:
        return 0 - self if self._format is uint8 else self * -1

    def __abs__(self: Any) -> Tensor:
        return elementary.abs(self)

    def __pos__(self: Any) -> Tensor:
        return self
