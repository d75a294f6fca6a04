"""Holding a backward pass to finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minitensor._errors import warn
from minitensor.core.formats import float64
from minitensor.core.rounding import Array

from .._missing import lacks
from .._tensor import Tensor
from ._gradients import grad

__all__ = ["GradcheckError", "gradcheck"]


class GradcheckError(RuntimeError):
    """The backward pass and the finite differences disagree."""


def _tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _flat(x: Tensor) -> Array:
    return x._array.astype(np.float64).ravel()


def _by_backward(y: Tensor, x: Tensor) -> Array:
    """The Jacobian, with a row for each element of `x`."""
    jacobian = np.zeros((x.numel(), y.numel()))
    for column, element in enumerate(y.reshape(-1) if y.requires_grad else ()):
        jacobian[:, column] = _flat(grad(element, x, retain_graph=True, materialize_grads=True)[0])
    return jacobian


def _by_differences(call: Callable[[], list[Tensor]], x: Tensor, eps: float) -> list[Array]:
    """That of each output. The input itself is moved, since the function may reach it in other ways too."""
    jacobians = [np.zeros((x.numel(), y.numel())) for y in call()]
    for row, index in enumerate(np.ndindex(*x.shape)):
        value, sides = x._array[index], []
        try:
            for shift in eps, -eps:
                x._array[index] = value + shift
                sides.append([_flat(y) for y in call()])
        finally:
            x._array[index] = value
        for jacobian, above, below in zip(jacobians, *sides, strict=True):
            jacobian[row] = (above - below) / (2 * eps)
    return jacobians


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_forward_ad: bool = False,
    fast_mode: bool = False,
) -> bool:
    """Whether the Jacobian of each floating output, by each input that requires grad, matches differences.

    Only the values are checked, and in full: `nondet_tol`, `check_undefined_grad`, `check_grad_dtypes` and
    `fast_mode` have no effect.
    """
    if check_batched_grad or check_forward_ad:
        raise lacks("gradcheck's check_batched_grad and check_forward_ad")
    inputs = _tuple(inputs)
    wanted = {i: x for i, x in enumerate(inputs) if isinstance(x, Tensor) and x.requires_grad}
    if not wanted:
        raise ValueError("gradcheck expects at least one input tensor to require gradient, but none does")

    def call() -> list[Tensor]:
        return [y for y in _tuple(func(*inputs)) if isinstance(y, Tensor) and y.is_floating_point()]

    for i, x in wanted.items():
        if x._format is not float64:
            warn(f"gradcheck: input {i} is {x.dtype}, so the check will likely fail; use torch.float64")
        for j, (y, expected) in enumerate(zip(call(), _by_differences(call, x, eps), strict=True)):
            if not np.allclose(found := _by_backward(y, x), expected, rtol, atol):
                if not raise_exception:
                    return False
                raise GradcheckError(
                    f"Jacobian mismatch for output {j} with respect to input {i},\n"
                    f"numerical:{expected}\nanalytical:{found}"
                )
    return True
