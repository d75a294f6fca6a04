"""Weight decay that is added to the gradient (`paddle.regularizer`)."""

from typing import Any

from .ops.annotations import CheckedInit
from .ops.arguments import number
from .ops.typing import Tensor

__all__ = ["L1Decay", "L2Decay", "WeightDecayRegularizer"]


class WeightDecayRegularizer(CheckedInit):
    """The base of `L1Decay` and `L2Decay`. A subclass defines `__call__`."""

    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = float(coeff)

    def __call__(self, param: Tensor, grad: Tensor, block: Any) -> Tensor:
        """What to add to the gradient. `block` is None: there is no static graph."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__(param, grad, block)")

    def __str__(self) -> str:
        return f"{type(self).__name__}, coeff={self._coeff:f}"


class L1Decay(WeightDecayRegularizer):
    """Add `coeff * sign(parameter)` to the gradient."""

    def __call__(self, param: Tensor, grad: Tensor, block: Any) -> Tensor:
        return param.sign() * number(self._coeff)


class L2Decay(WeightDecayRegularizer):
    """Add `coeff * parameter` to the gradient."""

    def __call__(self, param: Tensor, grad: Tensor, block: Any) -> Tensor:
        return param * number(self._coeff)
