"""A step that autograd records: the rule's own formula, run on tensors instead of arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

import torch
from minitensor.core.mode import switch
from minitensor.optimizer.update import Rule, Weights

from .._tensor import Tensor

_TORCHS_NAME = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div", "equal": "eq"}
_TORCHS_NAME |= {"greater": "gt", "less": "lt", "absolute": "abs"}


class _AsArray(NDArrayOperatorsMixin):
    """A tensor on which NumPy's functions are torch's."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> "_AsArray":
        tensors = [x.tensor if isinstance(x, _AsArray) else self.tensor.new_tensor(float(x)) for x in inputs]
        op = getattr(torch, _TORCHS_NAME.get(ufunc.__name__, ufunc.__name__))
        return _AsArray(op(*tensors).to(self.tensor.dtype))


def recorded_step(
    weight: Tensor, grad: Tensor, state: Sequence[Tensor | None], sign: int, rule: Rule, it: Weights
) -> None:
    """Update the weight and its state in place, along `sign * grad`."""
    wide = torch.promote_types(weight.dtype, torch.float32)
    targets = weight, *state
    with switch(grad_enabled=True, policy=None):
        # Copies, since the backward pass needs the values that are about to be overwritten.
        w, g, *kept = (
            0.0 if x is None else _AsArray(x.to(wide, copy=True))
            for x in (weight, grad, *state, None, None, None)[:5]
        )
        results = rule.update(w, sign * g + it.l2 * w if it.l2 else sign * g, *kept)
        for target, result in zip(targets, results, strict=False):
            if target is not None:
                target.copy_(result.tensor)
