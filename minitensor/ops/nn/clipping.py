"""Measuring and shrinking gradients. Every dialect's clipping functions come down to these."""

import math
from collections.abc import Sequence

import numpy as np

from minitensor.core.formats import Format, float32, float64
from minitensor.core.mode import no_grad
from minitensor.core.op import define_op
from minitensor.core.rounding import Array, ignore_float_errors, in_float64, saturate_and_flag, scale_in_place
from minitensor.core.summation import total
from minitensor.ops.typing import Tensor


def _power_sum(x: Array, p: float) -> Array:
    """The p-norm before its root is taken. For 0, 1 and the infinities there is no root."""
    if math.isinf(p):
        return np.abs(x).max(initial=0) if p > 0 else np.abs(x).min(initial=np.inf)
    if p == 0:
        terms = (x != 0).astype(x.dtype)
    else:
        terms = x * x if p == 2 else np.abs(x) if p == 1 else in_float64(np.power, np.abs(x), p)
    return total(terms.reshape(-1), (0,))


@define_op("squared_l2_norm:share_of_norm", autocast=False)
def _share_of_norm(x: Array, *, p: float, dtype: Format) -> Array:
    return _power_sum(x, p)


@ignore_float_errors
@no_grad()
def total_norm(grads: Sequence[Tensor], p: float = 2.0) -> Tensor:
    """The p-norm of the p-norms of one or more tensors.

    It is float32 even for halves: in float16, the square of a norm of 256 would already overflow.
    """
    dtype = float64 if any(grad._format is float64 for grad in grads) else float32
    shares = np.array([_share_of_norm(grad, p=p, dtype=dtype)._array for grad in grads])
    if p == 0 or math.isinf(p):
        norm = _power_sum(shares, p)
    else:
        norm = in_float64(np.power, np.asarray(total(shares, (0,))), 1 / p)
    return grads[0]._like(saturate_and_flag(np.asarray(norm), grads[0]._device))


def scale_gradients(grads: Sequence[Tensor], factor: float) -> None:
    """Multiply each in place, with one rounding."""
    for grad in grads:
        if scale_in_place(grad._array, factor):
            grad._array[...] = saturate_and_flag(grad._array, grad._device)
        grad._memory.version += 1


def check_finite_norm(size: float, p: float, error_if_nonfinite: bool) -> None:
    if error_if_nonfinite and not math.isfinite(size):
        raise RuntimeError(
            f"The total norm of order {p} for gradients from `parameters` is non-finite ({size}), so it "
            "cannot be clipped. With a GradScaler this is routine: pass error_if_nonfinite=False."
        )


def limit_norm(grads: Sequence[Tensor], max_norm: float, p: float, error_if_nonfinite: bool) -> Tensor:
    """`clip_grad_norm_` as both Paddle and torch define it. Return the norm from before."""
    norm = total_norm(grads, p)
    check_finite_norm(size := norm.item(), p, error_if_nonfinite)
    factor = max_norm / (size + 1e-6)
    if not factor >= 1:  # NaN too, which then spreads to every gradient
        scale_gradients(grads, factor)
    return norm
