"""Gradient clipping, for an optimizer's `grad_clip`."""

from collections.abc import Iterable
from typing import Any

from minitensor import ops
from minitensor.core.mode import switch
from minitensor.ops.annotations import CheckedInit
from minitensor.ops.nn.clipping import scale_gradients, total_norm
from minitensor.ops.typing import Tensor

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]

Pairs = list[tuple[Any, Any]]


class ClipGradBase(CheckedInit):
    """Takes (parameter, gradient) pairs and returns them clipped, leaving out those with no gradient."""

    def __call__(self, params_grads: Iterable[tuple[Any, Any]]) -> Pairs:
        with switch(grad_enabled=False, policy=None):
            return self._dygraph_clip(list(params_grads))

    def _dygraph_clip(self, params_grads: Pairs) -> Pairs:
        """Under Paddle's name, which models override."""
        pairs = [(param, grad) for param, grad in params_grads if grad is not None]
        chosen = [i for i, (param, _) in enumerate(pairs) if getattr(param, "need_clip", True)]
        for i, grad in zip(chosen, self._clip([pairs[i][1] for i in chosen]) if chosen else (), strict=True):
            pairs[i] = pairs[i][0], grad
        return pairs

    def _clip(self, grads: list[Tensor]) -> list[Tensor]:
        raise NotImplementedError


class ClipGradByValue(ClipGradBase):
    """Limit each element of each gradient to a range, as an optimizer's `grad_clip`.

    The step uses a clipped copy, so `grad` itself is not changed.

    Args:
        min: The lower limit, by default `-max`.

    >>> p = nn.Parameter(paddle.zeros([3]))
    >>> p.grad = paddle.to_tensor([-5.0, 0.5, 5.0])
    >>> paddle.optimizer.SGD(1.0, [p], grad_clip=nn.ClipGradByValue(2.0)).step()
    >>> p.tolist()
    [2.0, -0.5, -2.0]
    """

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max, self.min = float(max), float(-max if min is None else min)
        if not self.min <= self.max:
            raise ValueError(f"ClipGradByValue: min ({self.min}) must not be above max ({self.max})")

    def _clip(self, grads: list[Tensor]) -> list[Tensor]:
        return [ops.clip(grad, self.min, self.max) for grad in grads]

    def __str__(self) -> str:
        return f"Clip Gradient By Value, min = {self.min:f}, max={self.max:f}"


class _ByNorm(ClipGradBase):
    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = float(clip_norm)
        if not self.clip_norm >= 0:
            raise ValueError(f"{type(self).__name__}: clip_norm must not be negative, got {clip_norm}")

    def _shrink(self, grads: list[Tensor]) -> list[Tensor]:
        norm = total_norm(grads).item()
        if not norm <= self.clip_norm:  # NaN too, which then spreads to every gradient
            scale_gradients(grads, self.clip_norm / norm)
        return grads


class ClipGradByNorm(_ByNorm):
    """Limit the L2 norm of each gradient on its own, as an optimizer's `grad_clip`.

        g *= min(1, clip_norm / norm(g))

    The step uses a clipped copy, so `grad` itself is not changed.

    >>> a, b = nn.Parameter(paddle.zeros([1])), nn.Parameter(paddle.zeros([1]))
    >>> a.grad, b.grad = paddle.to_tensor([1.0]), paddle.to_tensor([4.0])
    >>> paddle.optimizer.SGD(1.0, [a, b], grad_clip=nn.ClipGradByNorm(2.0)).step()
    >>> a.item(), b.item()
    (-1.0, -2.0)
    """

    def _clip(self, grads: list[Tensor]) -> list[Tensor]:
        return [self._shrink([ops.clone(grad)])[0] for grad in grads]

    def __str__(self) -> str:
        return f"Gradient Clip By Norm, clip_norm={self.clip_norm:f}"


class ClipGradByGlobalNorm(_ByNorm):
    """Limit the joint L2 norm of all gradients, as an optimizer's `grad_clip`.

        g *= min(1, clip_norm / norm(all gradients))

    All shrink by the same factor, so their direction is kept. `grad` is changed in place.
    `group_name` and `auto_skip_clip` have no effect.

    The joint norm of 3 and 4 is 5, so a limit of 2.5 halves both:

    >>> a, b = nn.Parameter(paddle.zeros([1])), nn.Parameter(paddle.zeros([1]))
    >>> a.grad, b.grad = paddle.to_tensor([3.0]), paddle.to_tensor([4.0])
    >>> paddle.optimizer.SGD(1.0, [a, b], grad_clip=nn.ClipGradByGlobalNorm(2.5)).step()
    >>> a.item(), b.item()
    (-1.5, -2.0)
    """

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False
    ) -> None:
        super().__init__(clip_norm)
        self.group_name, self.auto_skip_clip = group_name, auto_skip_clip

    def _clip(self, grads: list[Tensor]) -> list[Tensor]:
        return self._shrink(grads)

    def __str__(self) -> str:
        return f"Gradient Clip By GlobalNorm, global_norm={self.clip_norm:f}"
