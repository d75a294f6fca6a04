"""Weight decay that is added to the gradient (`paddle.regularizer`)."""

from .ops.annotations import CheckedInit

__all__ = ["L1Decay", "L2Decay", "WeightDecayRegularizer"]


class WeightDecayRegularizer(CheckedInit):
    """The base of `L1Decay` and `L2Decay`."""

    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = float(coeff)

    def __str__(self) -> str:
        return f"{type(self).__name__}, coeff={self._coeff:f}"


class L1Decay(WeightDecayRegularizer):
    """Add `coeff * sign(parameter)` to the gradient."""


class L2Decay(WeightDecayRegularizer):
    """Add `coeff * parameter` to the gradient."""
