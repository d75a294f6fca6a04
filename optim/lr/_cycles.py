"""Schedules that fall and rise. In the formulas, t is the epoch and lr is `learning_rate`."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from minitensor._errors import UpstreamWarning, one_of, warn

from ._scheduler import LRScheduler, count, rate
from .formulas import anneal, cosine, next_on_cosine, phase_at, place_in_run, require

__all__ = ["CosineAnnealingDecay", "CosineAnnealingWarmRestarts", "CyclicLR", "OneCycleLR"]


class CosineAnnealingDecay(LRScheduler):
    """Lowers the rate along half a cosine: slowly, then fast, then slowly again.

        eta_min + (lr - eta_min) * (1 + cos(pi * t / T_max)) / 2

    As in Paddle, each rate comes from the one before, so resume with `set_state_dict`, not `last_epoch`.

    Args:
        T_max: The epoch at which the rate is lowest. After it, the rate rises again.
        eta_min: That lowest rate.

    >>> schedule = paddle.optimizer.lr.CosineAnnealingDecay(1.0, T_max=3)
    >>> rates = []
    >>> for _ in range(5):
    ...     rates.append(round(schedule(), 4))
    ...     schedule.step()
    >>> rates
    [1.0, 0.75, 0.25, 0.0, 0.25]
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
    """Lowers the rate along half a cosine, then jumps back to `learning_rate`, again and again.

    `step` accepts a fractional epoch.

    Loshchilov and Hutter, 2017: "SGDR: Stochastic Gradient Descent with Warm Restarts", arXiv:1608.03983.

    Args:
        T_0: How many epochs the first fall takes.
        T_mult: Each fall takes this many times as long as the one before.
        eta_min: The rate that each falls towards.

    >>> schedule = paddle.optimizer.lr.CosineAnnealingWarmRestarts(1.0, T_0=2, T_mult=2)
    >>> rates = []
    >>> for _ in range(7):
    ...     rates.append(round(schedule(), 2))
    ...     schedule.step()
    >>> rates
    [1.0, 0.5, 1.0, 0.85, 0.5, 0.15, 1.0]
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
    """Raises the rate once to `max_learning_rate`, then lowers it for the rest of training.

    Smith and Topin, 2017: "Super-Convergence", arXiv:1708.07120.

    Args:
        total_steps: The length of the whole schedule. Stepping more often than this is an error.
        divide_factor: The first rate is `max_learning_rate / divide_factor`.
        end_learning_rate: The rate at the last epoch, `total_steps - 1`. One more step overshoots it if
            the shape is "linear".
        phase_pct: The fraction of the epochs that is spent rising.
        anneal_strategy: The shape of each phase, "cos" or "linear".
        three_phase: Whether to return to the first rate as fast as it rose, before the last descent.
            `phase_pct` must then be below 0.5.

    >>> schedule = paddle.optimizer.lr.OneCycleLR(
    ...     1.0, 6, divide_factor=5, end_learning_rate=0.1, phase_pct=0.5, anneal_strategy="linear"
    ... )
    >>> rates = []
    >>> for _ in range(6):
    ...     rates.append(round(schedule(), 4))
    ...     schedule.step()
    >>> rates
    [0.2, 0.6, 1.0, 0.7, 0.4, 0.1]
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

    def _highest_rate(self) -> float:
        return self._corners[1][1]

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
    """Moves the rate in a zigzag, from `base_learning_rate` up to `max_learning_rate` and back.

    Smith, 2017: "Cyclical Learning Rates for Training Neural Networks", arXiv:1506.01186.

    Args:
        step_size_up: How many epochs each rise takes.
        step_size_down: The same for each fall, by default as many.
        mode: The height stays ("triangular"), halves each cycle ("triangular2"), or is multiplied by
            `exp_gamma ** t` ("exp_range").
        scale_fn: In place of `mode`, a function that returns the fraction of the full height to use.
        scale_mode: What `scale_fn` is given: the cycle's number, from 1 ("cycle"), or `t` ("iterations").

    >>> schedule = paddle.optimizer.lr.CyclicLR(0.0, 1.0, step_size_up=2, mode="triangular2")
    >>> rates = []
    >>> for _ in range(9):
    ...     rates.append(schedule())
    ...     schedule.step()
    >>> rates
    [0.0, 0.5, 1.0, 0.5, 0.0, 0.25, 0.5, 0.25, 0.0]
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

    def _highest_rate(self) -> float:
        return self.max_lr

    def _scale(self, cycle: float) -> float:
        if self.scale_fn is not None:
            return self.scale_fn(cycle if self.scale_mode == "cycle" else self.last_epoch)
        if self.mode == "exp_range":
            return self.gamma**self.last_epoch
        return 0.5 ** (cycle - 1) if self.mode == "triangular2" else 1.0
