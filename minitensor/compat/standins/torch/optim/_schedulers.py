"""The base of torch's schedules, and those that follow other schedules or a metric."""

import bisect
import copy
import functools
import math
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from minitensor._errors import listed, one_of, warn
from minitensor.core.observers import notify
from minitensor.optimizer.lr.formulas import improves, require

from .optimizer import Optimizer

EPOCH_DEPRECATION_WARNING = "The epoch argument of `scheduler.step()` is deprecated; call it with none."
_ORDER = "See how-to-adjust-learning-rate in the manual of torch.optim."


def checked(optimizer: Any) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
    return optimizer


def for_each_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    """An argument that is one value for all the groups, or a list with one for each."""
    count = len(checked(optimizer).param_groups)
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise ValueError(
            f"{name} must have one value for each parameter group: expected {count}, got {len(value)}"
        )
    return list(value)


def _watch_steps(optimizer: Optimizer) -> None:
    """Have the optimizer's `step` note that it was called, without making a cycle of references."""
    step: Any = optimizer.step
    if hasattr(step, "_wrapped_by_lr_sched"):
        return
    bound = getattr(step, "__self__", None) is optimizer
    function, find = step.__func__ if bound else step, weakref.ref(optimizer)

    @functools.wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        owner: Any = find()
        owner._opt_called = True
        return function(owner, *args, **kwargs) if bound else function(*args, **kwargs)

    vars(watched)["_wrapped_by_lr_sched"], vars(optimizer)["step"] = True, watched


class LRScheduler:
    """Sets the "lr" of each of an optimizer's groups at every `step`. A subclass defines `get_lr`.

    To resume, use `load_state_dict`, or load the optimizer and pass the `last_epoch` that was finished.
    """

    _is_initial = False  # during the step that the constructor takes
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = checked(optimizer)
        for index, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", copy.deepcopy(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"param 'initial_lr' is not specified in param_groups[{index}]; to resume from "
                    f"last_epoch={last_epoch}, load the optimizer's state first"
                )
        self.base_lrs, self.last_epoch = self._option("initial_lr"), last_epoch
        _watch_steps(optimizer)
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def _option(self, name: str) -> list[Any]:
        return [group[name] for group in self.optimizer.param_groups]

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for `last_epoch`. To read the current ones, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr(), a rate for each group")

    def _warn_outside_step(self) -> None:
        if not self._get_lr_called_within_step:
            warn("To get the last learning rate computed by the scheduler, please use `get_last_lr()`.")

    def _get_closed_form_lr(self) -> list[Any]:
        """The rates after a jump, for a schedule whose `get_lr` builds on the previous ones."""
        return self.get_lr()

    def get_last_lr(self) -> list[Any]:
        """Each group's rate, as the latest step set it."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Move to the next epoch, or jump to `epoch`."""
        if self._step_count == 1 and not hasattr(self.optimizer.step, "_wrapped_by_lr_sched"):
            warn(
                "Seems like `optimizer.step()` has been overridden since the schedule was made. Be sure to "
                f"call it before `lr_scheduler.step()`. {_ORDER}"
            )
        elif self._step_count == 1 and not self.optimizer._opt_called:
            warn(
                "Detected call of `lr_scheduler.step()` before `optimizer.step()`, so the schedule's first "
                "rate is never used. Call them the other way round, unless a GradScaler skipped that step. "
                + _ORDER
            )
        self._step_count += 1
        if epoch is not None:
            warn(EPOCH_DEPRECATION_WARNING)
        self._update_lr(epoch)

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._get_lr_called_within_step = True
        rates = self.get_lr() if epoch is None else self._get_closed_form_lr()
        self._get_lr_called_within_step = False
        self._set_rates(rates)

    def _set_rates(self, rates: Sequence[Any]) -> None:
        groups = self.optimizer.param_groups
        require(self, "the rates", rates, len(rates) == len(groups), f"{len(groups)}, one for each group")
        peak = groups[0].get("max_lr", groups[0].get("initial_lr", rates[0]))
        notify("on_schedule", self, groups[0]["lr"], rates[0], getattr(self, "max_lrs", [peak])[0])
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate
        self._last_lr = list(rates)

    def state_dict(self) -> dict[str, Any]:
        """Every attribute but the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` returned. The current rates are in the optimizer's state."""
        given = dict(state_dict)
        if missing := [name for name in vars(self) if name not in (*given, "optimizer") and name[0] != "_"]:
            warn(
                f"load_state_dict: the state has no {listed(missing)}, so {type(self).__name__} keeps its "
                "own; was it saved by another kind of schedule?"
            )
        vars(self).update(given)


class _Composite(LRScheduler):
    def _adopt(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        require(self, "schedulers", schedulers, len(schedulers) > 0, "one schedule or more")
        for each in schedulers:
            if not hasattr(each, "optimizer"):
                raise TypeError(f"{type(self).__name__}: expected schedules, got {type(each).__name__}")
            optimizer, kind = optimizer or each.optimizer, type(each).__name__
            require(self, "each schedule", kind, each.optimizer is optimizer, "of the same optimizer")
            require(self, "each schedule", kind, not isinstance(each, ReduceLROnPlateau), "free of metrics")
        self.optimizer, self._schedulers = checked(optimizer), list(schedulers)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [each.state_dict() for each in self._schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        own = dict(state_dict)
        inner = own.pop("_schedulers")
        wanted = len(self._schedulers)
        require(self, "the number of saved schedules", len(inner), len(inner) == wanted, str(wanted))
        before = [dict(vars(each)) for each in self._schedulers]
        try:
            for each, state in zip(self._schedulers, inner, strict=True):
                each.load_state_dict(state)
            super().load_state_dict(own)
        except Exception:
            for each, attributes in zip(self._schedulers, before, strict=True):
                each.__dict__ = attributes
            raise


def _rewind(schedule: LRScheduler) -> None:
    """Undo the step that each constructor took."""
    if isinstance(schedule, _Composite):
        for each in schedule._schedulers:
            _rewind(each)
    else:
        schedule.last_epoch -= 1


class SequentialLR(_Composite):
    """One schedule after another. At each of the `milestones` the next begins, from its own epoch 0."""

    def __init__(
        self, optimizer: Optimizer, schedulers: list[LRScheduler], milestones: list[int], last_epoch: int = -1
    ) -> None:
        self._adopt(optimizer, schedulers)
        require(self, "milestones", milestones, len(milestones) == len(schedulers) - 1, "one per handover")
        self._milestones, self.last_epoch = milestones, last_epoch + 1
        self._set_rates(self._option("initial_lr"))
        _rewind(self)
        self._initial_step()

    def _initial_step(self) -> None:
        self._schedulers[bisect.bisect_right(self._milestones, 0)]._initial_step()
        self._last_lr = self._option("lr")

    def step(self) -> None:  # type: ignore[override]
        """Move to the next epoch."""
        self.last_epoch += 1
        current = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            current._update_lr(0)
        else:
            current.step()
        self._last_lr = self._option("lr")


class ChainedScheduler(_Composite):
    """Several schedules at once: each builds on the rates that the one before it left."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        self._adopt(optimizer, schedulers)
        self._last_lr = self._option("lr")

    def step(self) -> None:  # type: ignore[override]
        """Step each of them."""
        for each in self._schedulers:
            each.step()
        self._last_lr = self._option("lr")

    _initial_step = step


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rates by `factor` once a metric has failed to improve for more than `patience` steps.

    Unlike Paddle's, it keeps track of the best metric during the `cooldown`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: list[float] | float = 0,
        eps: float = 1e-8,
    ) -> None:
        require(self, "factor", factor, factor < 1, "below 1")
        self.optimizer, self.min_lrs = optimizer, for_each_group(optimizer, "min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.mode = one_of("ReduceLROnPlateau", "mode", mode, ("min", "max"))
        self.threshold_mode = one_of("ReduceLROnPlateau", "threshold_mode", threshold_mode, ("rel", "abs"))
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.eps = cooldown, eps
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self._last_lr = self._option("lr")

    @property
    def in_cooldown(self) -> bool:
        """Whether bad epochs are not being counted, because a reduction was just made."""
        return self.cooldown_counter > 0

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take this epoch's metric: a number, or a tensor of one element."""
        metric, relative = float(metrics), self.threshold_mode == "rel" and math.isfinite(self.best)
        if epoch is not None:
            warn(EPOCH_DEPRECATION_WARNING)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if improves(metric, self.best, self.mode, self.threshold, relative):
            self.best, self.num_bad_epochs = metric, 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = self._option("lr")
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            if len(self.min_lrs) != len(rates):  # a group was added
                floor = self.min_lrs if self.default_min_lr is None else self.default_min_lr
                self.min_lrs = for_each_group(self.optimizer, "min_lr", floor)
            rates = list(map(self._reduced, rates, self.min_lrs))
        self._set_rates(rates)

    def _reduced(self, rate: float, floor: float) -> float:
        lower = max(rate * self.factor, floor)
        return lower if rate - lower > self.eps else rate
