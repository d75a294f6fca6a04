"""Schedules that fall and rise. In the formulas, t is the epoch and lr is `learning_rate`."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from minitensor._errors import UpstreamWarning, one_of, warn

from ._scheduler import LRScheduler, count, rate
from .formulas import anneal, cosine, next_on_cosine, phase_at, place_in_run, require

__all__ = ["CosineAnnealingDecay", "CosineAnnealingWarmRestarts", "CyclicLR", "OneCycleLR"]


class CosineAnnealingDecay(LRScheduler):
    """eta_min + (lr - eta_min) * (1 + cos(pi * t / T_max)) / 2, which rises again after `T_max`.

    As in Paddle, each rate comes from the one before, so resume with `set_state_dict`, not `last_epoch`.
    """

    def __init__(
        self,
        learning_rate: float,
        T_max: int,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.T_max, self.eta_min = count(self, "T_max", T_max), float(eta_min)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch == 0:
            return self.base_lr
        return next_on_cosine(self.last_lr, self.base_lr, self.eta_min, self.last_epoch, self.T_max)

    def _get_closed_form_lr(self) -> float:
        return cosine(self.base_lr, self.eta_min, math.pi * self.last_epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half a cosine from lr down to `eta_min`, again and again.

    The first takes `T_0` epochs, and each next one `T_mult` times as many. `step` accepts a fractional epoch.
    """

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.T_0, self.T_mult, self.eta_min = count(self, "T_0", T_0), count(self, "T_mult", T_mult), eta_min
        self._locate(last_epoch)
        super().__init__(learning_rate, last_epoch, verbose)

    def _locate(self, epoch: float) -> None:
        self.T_cur, self.T_i = place_in_run(epoch, self.T_0, self.T_mult)

    def get_lr(self) -> float:
        return cosine(self.base_lr, self.eta_min, math.pi * self.T_cur / self.T_i)

    def step(self, epoch: float | None = None) -> None:
        if epoch is None:
            epoch = self.last_epoch + self.T_cur % 1 + 1
        require(self, "epoch", epoch, epoch >= 0, "0 or more")
        self._locate(epoch)
        super().step(math.floor(epoch))

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        before = self.T_cur, self.T_i
        super().set_state_dict(state_dict)
        self._locate(self.last_epoch)
        if (self.T_cur, self.T_i) != before:
            warn(
                "CosineAnnealingWarmRestarts goes on from the saved epoch here, but Paddle's forgets its "
                "place in the cycle. Pass the epoch to step(), and both agree.",
                UpstreamWarning,
            )


class OneCycleLR(LRScheduler):
    """Up from max_learning_rate / divide_factor to `max_learning_rate`, then down to `end_learning_rate`.

    Args:
        total_steps: The length of the whole schedule. Stepping beyond it is an error.
        phase_pct: The fraction of it that is spent rising.
        anneal_strategy: The shape of each phase, "cos" or "linear".
        three_phase: Whether to return to the first rate as fast as it rose, before the last descent.
    """

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        require(self, "divide_factor", divide_factor, divide_factor > 0, "positive")
        require(self, "phase_pct", phase_pct, 0 <= phase_pct <= 1, "from 0 to 1")
        require(
            self, "phase_pct", phase_pct, not three_phase or phase_pct < 0.5, "below 0.5 with three_phase"
        )
        self.total_steps = count(self, "total_steps", total_steps)
        self._strategy = one_of("OneCycleLR", "anneal_strategy", anneal_strategy, ("cos", "linear"))
        peak = rate(self, "max_learning_rate", max_learning_rate)
        first, last = peak / divide_factor, rate(self, "end_learning_rate", end_learning_rate)
        top = phase_pct * total_steps - 1
        back = [(2 * top, first)] if three_phase else []
        self._corners = [(0, first), (top, peak), *back, (total_steps - 1, last)]  # (epoch, rate)
        super().__init__(first, last_epoch, verbose)

    def get_lr(self) -> float:
        t, corners = self.last_epoch, self._corners
        if t > self.total_steps:
            raise ValueError(f"OneCycleLR: tried to step {t} times, but total_steps is {self.total_steps}")
        phase = phase_at(t, [epoch for epoch, _ in corners[1:]])
        (begin, start), (finish, end) = corners[phase : phase + 2]
        if begin == finish:
            warn(
                "OneCycleLR: a phase has no length, so Paddle divides by zero; change phase_pct",
                UpstreamWarning,
            )
            return end
        return anneal(start, end, (t - begin) / (finish - begin), self._strategy)


class CyclicLR(LRScheduler):
    """A zigzag between `base_learning_rate` and `max_learning_rate`.

    Args:
        step_size_down: The length of each fall, by default that of each rise.
        mode: The height stays ("triangular"), halves each cycle ("triangular2"), or is multiplied by
            exp_gamma ** t ("exp_range").
        scale_fn: In place of `mode`, gives the fraction of the height from the number of the cycle, which
            counts from 1, or from t if `scale_mode` is "iterations".
    """

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        up = count(self, "step_size_up", step_size_up)
        self.cycle_size = up + (
            up if step_size_down is None else count(self, "step_size_down", step_size_down)
        )
        self.step_up_pct = up / self.cycle_size
        self.max_lr = rate(self, "max_learning_rate", max_learning_rate)
        if scale_fn is None:
            one_of("CyclicLR", "mode", mode, ("triangular", "triangular2", "exp_range"))
        self.mode, self.gamma, self.scale_fn = mode, exp_gamma, scale_fn
        self.scale_mode = one_of("CyclicLR", "scale_mode", scale_mode, ("cycle", "iterations"))
        super().__init__(base_learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        t, up = self.last_epoch, self.step_up_pct
        cycle = 1.0 + t // self.cycle_size
        done = 1 + t / self.cycle_size - cycle
        height = done / up if done <= up else (1 - done) / (1 - up)
        return self.base_lr + (self.max_lr - self.base_lr) * height * self._scale(cycle)

    def _scale(self, cycle: float) -> float:
        if self.scale_fn is not None:
            return self.scale_fn(cycle if self.scale_mode == "cycle" else self.last_epoch)
        if self.mode == "exp_range":
            return self.gamma**self.last_epoch
        return 0.5 ** (cycle - 1) if self.mode == "triangular2" else 1.0
