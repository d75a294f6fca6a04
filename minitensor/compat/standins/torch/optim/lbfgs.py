"""L-BFGS and its line search: algorithms 7.4, 3.5 and 3.6 of Nocedal and Wright, Numerical Optimization."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from minitensor._errors import one_of
from minitensor.core.mode import no_grad
from minitensor.optimizer.groups import Closure, Group, Params, State, evaluate
from minitensor.optimizer.methods import check_options

from .._tensor import Tensor
from .optimizer import Optimizer

__all__ = ["LBFGS"]

_DECREASE, _CURVATURE = 1e-4, 0.9  # the constants of Wolfe's two conditions


class _Point(NamedTuple):
    """What is known at a distance `t` along the direction of search."""

    t: float
    loss: float
    slope: float
    grad: Tensor


def _lowest_of_cubic(a: _Point, b: _Point, low: float, high: float) -> float:
    """Where, from `low` to `high`, the cubic with the values and slopes of two points is least."""
    a, b = (a, b) if a.t <= b.t else (b, a)
    try:
        bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t)
        root = math.sqrt(bend * bend - a.slope * b.slope)
        t = b.t - (b.t - a.t) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):  # it has no minimum
        t = math.nan
    return (low + high) / 2 if math.isnan(t) else min(max(t, low), high)


def _strong_wolfe(
    probe: Callable[[float], _Point], start: _Point, t: float, gap: float, tries: int
) -> _Point:
    """A point that is lower and flatter than `start`, or the best of `tries`, or of points `gap` apart."""

    def too_high(point: _Point) -> bool:
        return point.loss > start.loss + _DECREASE * point.t * start.slope

    def flat(point: _Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    # Stride ahead until a minimum lies between two points.
    last, new, used = start, probe(t), 0
    while used < tries and not (too_high(new) or (used > 1 and new.loss >= last.loss)):
        if flat(new):
            return new
        if new.slope >= 0:
            break
        t = _lowest_of_cubic(last, new, new.t + (new.t - last.t) / 100, new.t * 10)
        last, new, used = new, probe(t), used + 1
    best, other = sorted((last if used < tries else start, new), key=lambda point: point.loss)

    # Close in on it. One try may come near an end of the interval, but not two in a row.
    was_near = False
    for _ in range(tries - used):
        low, high = sorted((best.t, other.t))
        if high - low < gap:
            break
        t, margin = _lowest_of_cubic(best, other, low, high), (high - low) / 10
        near = min(high - t, t - low) < margin
        if near and (was_near or t in (low, high)):
            t, near = min(max(t, low + margin), high - margin), False
        new, was_near = probe(t), near
        if too_high(new) or new.loss >= best.loss:
            best, other = sorted((best, new), key=lambda point: point.loss)
        elif flat(new):
            return new
        else:
            best, other = new, best if new.slope * (other.t - best.t) >= 0 else other
    return best


class LBFGS(Optimizer):
    """Newton's method, with the curvature estimated from the last `history_size` steps.

    Each `step` needs a closure, and takes up to `max_iter` steps or `max_eval` calls of it. It ends early
    once no gradient exceeds `tolerance_grad`, or the loss or the weights move by under `tolerance_change`.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        options: Group = {"lr": lr, "max_iter": max_iter}
        options |= {"max_eval": max_iter * 5 // 4 if max_eval is None else max_eval}
        options |= {"tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change}
        options |= {"history_size": history_size, "line_search_fn": line_search_fn}
        one_of("LBFGS", "line_search_fn", line_search_fn, (None, "strong_wolfe"))
        super().__init__(params, check_options(options))
        self._only_group()

    def _only_group(self) -> Group:
        if len(self.param_groups) != 1:
            raise ValueError("LBFGS doesn't support per-parameter options (parameter groups)")
        return self.param_groups[0]

    def _gradient(self) -> Tensor:
        grads = [p.new_zeros(p.shape) if p.grad is None else p.grad for p in self._all_params()]
        return torch.cat([each.reshape(-1) for each in grads])

    def _move(self, t: float, direction: Tensor) -> None:
        parameters = self._all_params()
        for p, part in zip(parameters, direction.split([p.numel() for p in parameters]), strict=True):
            p.add_(part.view_as(p), alpha=t)

    def _direction(self, state: State, grad: Tensor) -> Tensor:
        """Remember how the last step changed the gradient, and apply the inverse Hessian that follows."""
        if "d" not in state:
            state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
            return -grad
        change, moved = grad - state["prev_flat_grad"], state["d"] * state["t"]
        if (curvature := change.dot(moved)) > 1e-10:
            for name, new in ("old_dirs", change), ("old_stps", moved), ("ro", 1 / curvature):
                state[name] = [*state[name], new][-self._only_group()["history_size"] :]
            state["H_diag"] = curvature / change.dot(change)
        history = list(zip(state["old_dirs"], state["old_stps"], state["ro"], strict=True))
        direction, shares = -grad, []
        for change, moved, weight in reversed(history):
            shares.append(moved.dot(direction) * weight)
            direction = direction - shares[-1] * change
        direction = direction * state["H_diag"]
        for change, moved, weight in history:
            direction = direction + (shares.pop() - change.dot(direction) * weight) * moved
        return direction

    @no_grad()
    def step(self, closure: Closure) -> Any:  # type: ignore[override]
        """Move the parameters. The closure finds the loss and its gradients; return its first result."""
        if not callable(closure):
            raise TypeError(
                "LBFGS.step needs a closure that clears the gradients, calls backward, and returns the loss"
            )
        group, state = self._only_group(), self.state[self._all_params()[0]]
        limit = state.setdefault("func_evals", 0) + group["max_eval"]
        state.setdefault("n_iter", 0)

        def measure() -> tuple[Any, Tensor]:
            state["func_evals"] += 1
            return evaluate(closure), self._gradient()

        def probe(t: float) -> _Point:
            before = [p.clone() for p in self._all_params()]
            self._move(t, state["d"])
            loss, grad = measure()
            for p, values in zip(self._all_params(), before, strict=True):
                p.copy_(values)
            return _Point(t, float(loss), float(grad.dot(state["d"])), grad)

        first, grad = measure()
        loss, least = float(first), group["tolerance_change"]
        for left in reversed(range(group["max_iter"])):
            if grad.abs().max() <= group["tolerance_grad"]:
                break
            t = float(group["lr"]) * (1 if "d" in state else min(1, float(1 / grad.abs().sum())))
            direction = self._direction(state, grad)
            state.update(n_iter=state["n_iter"] + 1, d=direction, t=t, prev_flat_grad=grad, prev_loss=loss)
            if (slope := float(grad.dot(direction))) > -least:
                break
            reach = float(direction.abs().max())
            if group["line_search_fn"]:
                start, tries = _Point(0, loss, slope, grad), limit - state["func_evals"]
                state["t"], loss, _, grad = _strong_wolfe(probe, start, t, 1e-9 / reach, tries)
            self._move(state["t"], direction)
            if left and not group["line_search_fn"]:
                result, grad = measure()
                loss = float(result)
            stalled = abs(state["t"]) * reach <= least or abs(loss - state["prev_loss"]) < least
            if stalled or state["func_evals"] >= limit:
                break
        return first
