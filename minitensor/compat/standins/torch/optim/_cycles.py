"""Schedules that fall and rise. In the formulas, t is the epoch and lr is a group's first rate."""

import math
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

from minitensor._errors import one_of
from minitensor.optimizer.lr.formulas import anneal, cosine, next_on_cosine, phase_at, place_in_run, require

from ._schedulers import LRScheduler, for_each_group
from .optimizer import Optimizer

_PHASE_KEYS = ("end_step", "start_lr", "end_lr", "start_momentum", "end_momentum")


def _count(schedule: LRScheduler, name: str, value: Any) -> int:
    require(schedule, name, value, isinstance(value, int) and value > 0, "a positive integer")
    return value


class CosineAnnealingLR(LRScheduler):
    """eta_min + (lr - eta_min) * (1 + cos(pi * t / T_max)) / 2, which rises again after `T_max`."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        if self._is_initial:
            return self._option("lr")
        return [
            next_on_cosine(rate, base, self.eta_min, self.last_epoch, self.T_max)
            for rate, base in zip(self._option("lr"), self.base_lrs, strict=True)
        ]

    def _get_closed_form_lr(self) -> list[Any]:
        return [cosine(base, self.eta_min, math.pi * self.last_epoch / self.T_max) for base in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half a cosine from lr down to `eta_min`, again and again.

    The first takes `T_0` epochs, and each next one `T_mult` times as many. `step` accepts a fractional epoch.
    """

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_0, self.T_mult = _count(self, "T_0", T_0), _count(self, "T_mult", T_mult)
        self.T_i, self.T_cur, self.eta_min = T_0, 0.0, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        return [cosine(base, self.eta_min, math.pi * self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        if epoch is None:
            epoch = self.last_epoch + self.T_cur % 1 + 1
        require(self, "epoch", epoch, epoch >= 0, "0 or more")
        self.T_cur, self.T_i = place_in_run(epoch, self.T_0, self.T_mult)
        self._update_lr(math.floor(epoch))


def _uses_beta1(optimizer: Optimizer) -> bool:
    if "betas" not in optimizer.defaults and "momentum" not in optimizer.defaults:
        raise ValueError("optimizer must support momentum or beta1; pass cycle_momentum=False")
    return "betas" in optimizer.defaults


def _set_momentum(group: dict[str, Any], momentum: float, as_beta1: bool) -> None:
    group.update({"betas": (momentum, *group["betas"][1:])} if as_beta1 else {"momentum": momentum})


class CyclicLR(LRScheduler):
    """Lines from `base_lr` up to `max_lr` and down again (Smith, 2017), with momentum going the other way.

    Args:
        mode: How the peaks shrink: "triangular" (never), "triangular2" (by half in each cycle) or
            "exp_range" (by `gamma` at each step).
        scale_fn: In place of `mode`, the height as a function of the cycle, which counts from 1; or of t, if
            `scale_mode` is "iterations".
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | Sequence[float],
        max_lr: float | Sequence[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.8,
        max_momentum: float | Sequence[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None:
            one_of("CyclicLR", "mode", mode, ("triangular", "triangular2", "exp_range"))
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self.mode, self.gamma, self._scale_fn_custom, self.scale_mode = mode, gamma, scale_fn, scale_mode
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio, self.cycle_momentum = step_size_up / self.total_size, cycle_momentum
        self.max_lrs = for_each_group(optimizer, "max_lr", max_lr)
        options = {"lr": for_each_group(optimizer, "base_lr", base_lr)}
        if cycle_momentum:
            self.use_beta1 = _uses_beta1(optimizer)
            self.base_momentums = for_each_group(optimizer, "base_momentum", base_momentum)
            self.max_momentums = for_each_group(optimizer, "max_momentum", max_momentum)
            options |= {"max_momentum": self.max_momentums, "base_momentum": self.base_momentums}
        for index, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            group.update({name: values[index] for name, values in options.items()})
        super().__init__(optimizer, last_epoch)
        self.base_lrs = options["lr"]

    def scale_fn(self, x: float) -> float:
        """The share of its full height that a peak has."""
        return (self._scale_fn_ref if self._scale_fn_custom is None else self._scale_fn_custom)(x)

    @property
    def _scale_fn_ref(self) -> Callable[[float], float]:
        """That of `mode`, under torch's name."""
        ratio, first = {"triangular": (1, 1), "triangular2": (0.5, 1), "exp_range": (self.gamma, 0)}[
            self.mode
        ]
        return lambda x: ratio ** (x - first)

    def get_lr(self) -> list[Any]:
        self._warn_outside_step()
        done, share = divmod(self.last_epoch / self.total_size, 1)
        height = share / self.step_ratio if share <= self.step_ratio else (1 - share) / (1 - self.step_ratio)
        height *= self.scale_fn(int(done) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        for index, group in enumerate(self.optimizer.param_groups if self.cycle_momentum else ()):
            momentum = anneal(self.max_momentums[index], self.base_momentums[index], height, "linear")
            _set_momentum(group, momentum, self.use_beta1)
        return [anneal(*ends, height, "linear") for ends in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        """A function is not saved, but the attributes of a callable object are."""
        custom = self._scale_fn_custom
        saved = None if custom is None or isinstance(custom, FunctionType) else dict(vars(custom))
        return super().state_dict() | {"_scale_fn_custom": saved}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict({**state_dict, "_scale_fn_custom": self._scale_fn_custom})
        if saved := state_dict.get("_scale_fn_custom"):
            vars(self._scale_fn_custom).update(saved)


class OneCycleLR(LRScheduler):
    """Up from max_lr / div_factor to `max_lr`, then down to the first rate over `final_div_factor`.

    Args:
        total_steps: The length of the schedule, or else `epochs * steps_per_epoch`. Going beyond is an error.
        pct_start: The fraction of it that is spent rising.
        cycle_momentum: Whether the momentum, or Adam's first beta, falls as the rate rises.
        three_phase: Whether to return to the first rate as fast as it rose, before the last descent.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("You must define either total_steps OR (epochs AND steps_per_epoch)")
            total_steps = _count(self, "epochs", epochs) * _count(self, "steps_per_epoch", steps_per_epoch)
        self.total_steps, self.cycle_momentum = _count(self, "total_steps", total_steps), cycle_momentum
        require(self, "pct_start", pct_start, 0 <= pct_start <= 1, "from 0 to 1")
        self._anneal_func_type = one_of("OneCycleLR", "anneal_strategy", anneal_strategy, ("cos", "linear"))
        self._schedule_phases = _phases(pct_start * total_steps - 1, total_steps - 1, three_phase)

        peaks = for_each_group(optimizer, "max_lr", max_lr)
        firsts = [peak / div_factor for peak in peaks]
        options = {"initial_lr": firsts, "max_lr": peaks, "min_lr": [lr / final_div_factor for lr in firsts]}
        if cycle_momentum:
            self.use_beta1 = _uses_beta1(optimizer)
            options["max_momentum"] = for_each_group(optimizer, "max_momentum", max_momentum)
            options["base_momentum"] = for_each_group(optimizer, "base_momentum", base_momentum)
        for index, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            group.update({name: values[index] for name, values in options.items()})
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        t = self.last_epoch
        if t > self.total_steps:
            raise ValueError(
                f"Tried to step {t} times. The specified number of total steps is {self.total_steps}"
            )
        ends = [phase["end_step"] for phase in self._schedule_phases]
        index = phase_at(t, ends)
        phase, begin = self._schedule_phases[index], [0, *ends][index]
        done = (t - begin) / (ends[index] - begin)

        def now(group: dict[str, Any], name: str) -> float:
            return anneal(
                group[phase[f"start_{name}"]], group[phase[f"end_{name}"]], done, self._anneal_func_type
            )

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            _set_momentum(group, now(group, "momentum"), self.use_beta1)
        return [now(group, "lr") for group in self.optimizer.param_groups]


def _phases(top: float, last: int, three_phase: bool) -> list[dict[str, Any]]:
    """When each phase ends, and the options of a group that it moves between."""
    rows = [(top, "initial_lr", "max_lr", "max_momentum", "base_momentum")]
    if three_phase:
        rows.append((2 * top, "max_lr", "initial_lr", "base_momentum", "max_momentum"))
    _, _, rate, _, momentum = rows[-1]
    rows.append((last, rate, "min_lr", momentum, "max_momentum"))
    return [dict(zip(_PHASE_KEYS, row, strict=True)) for row in rows]
