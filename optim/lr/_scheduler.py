"""What every schedule shares: its position, its saved state and its argument checks."""

import numbers
from collections.abc import Mapping
from typing import Any

from minitensor._errors import warn
from minitensor.core.observers import notify, observers
from minitensor.ops.annotations import CheckedInit
from minitensor.ops.typing import Tensor

from .formulas import require


class LRScheduler(CheckedInit):
    """A learning rate that changes with each `step`. Calling the scheduler gives the current rate.

    Give one to an optimizer as its learning rate, and call `step` yourself. An "epoch" is one such call,
    whether you make it once a batch or once a pass over the data. In each schedule's formula, `t` is the
    epoch, from 0, and `lr` is `learning_rate`. The schedules share these arguments:

    Args:
        learning_rate: The rate that the formula starts from.
        last_epoch: The last epoch that is already done. The schedule begins at the next, by default 0.
        verbose: Print the rate at each step.

    Attributes:
        base_lr: The `learning_rate` it was given.
        last_epoch: The current epoch.
        last_lr: The current rate.

    A subclass sets its own attributes, calls this constructor, and defines `get_lr`:

    >>> class Halving(paddle.optimizer.lr.LRScheduler):
    ...     def get_lr(self):
    ...         return self.base_lr / 2**self.last_epoch
    >>> schedule = Halving(1.0)
    >>> optimizer = paddle.optimizer.SGD(schedule, nn.Linear(1, 1).parameters())
    >>> schedule.step()
    >>> optimizer.get_lr()
    0.5
    >>> Halving(1.0, last_epoch=2)()  # epoch 3
    0.125
    """

    def __init__(self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False) -> None:
        self._start(learning_rate, last_epoch, verbose)
        self.step()

    def _start(self, learning_rate: float, last_epoch: int, verbose: bool) -> None:
        self.base_lr = self.last_lr = rate(self, "learning_rate", learning_rate)
        self.last_epoch, self.verbose = last_epoch, verbose

    def __call__(self) -> float:
        return self.last_lr

    def get_lr(self) -> float:
        """Compute the rate for `last_epoch`. To read the current rate, call the scheduler instead."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr(), the rate for self.last_epoch")

    def _get_closed_form_lr(self) -> float:
        """The rate after a jump, for a schedule whose `get_lr` builds on the previous rate."""
        return self.get_lr()

    def step(self, epoch: int | None = None) -> None:
        """Move to the next epoch, or jump to `epoch`."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rate(self.get_lr() if epoch is None else self._get_closed_form_lr())

    def _highest_rate(self) -> float:
        """The highest rate of the whole schedule, which a short run may never reach."""
        return getattr(self, "base_lr", self.last_lr)

    def _set_rate(self, new: float) -> None:
        if observers and hasattr(self, "last_lr"):
            notify("on_schedule", self, self.last_lr, new, self._highest_rate())
        self.last_lr = new
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {type(self).__name__} set learning rate to {new}.")

    def state_keys(self) -> None:
        """Set `self.keys` to the names of the attributes to save. Override it to save more."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        """The position in the schedule. Its settings are not included."""
        self.state_keys()
        state = {key: vars(self)[key] for key in self.keys if key in vars(self)}
        return {key: float(value) if isinstance(value, Tensor) else value for key, value in state.items()}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from the position that `state_dict` gave."""
        self._require_keys(state_dict)
        if unused := [key for key in state_dict if key not in self.keys]:
            warn(f"{type(self).__name__} does not use {unused}; was this state saved by another schedule?")
        vars(self).update({key: state_dict[key] for key in self.keys})

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Another name for `set_state_dict`."""
        self.set_state_dict(state_dict)

    def _require_keys(self, state_dict: Mapping[str, Any], *more: str) -> None:
        self.state_keys()
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"{type(self).__name__}: the state must be a dict, got {state_dict!r}")
        for key in "last_epoch", "last_lr":
            if key in state_dict and not isinstance(state_dict[key], numbers.Real | Tensor):
                raise TypeError(f"{type(self).__name__}: {key} must be a number, got {state_dict[key]!r}")
        if missing := [key for key in (*self.keys, *more) if key not in state_dict]:
            raise RuntimeError(
                f"{type(self).__name__}: the state has no {', '.join(map(repr, missing))}; "
                "pass the state_dict() of a schedule of the same kind"
            )


def load_schedule(schedule: LRScheduler | None, saved: Mapping[str, Any] | None) -> None:
    """Load the part of an optimizer's checkpoint that is its schedule's. Warn if only one side has any."""
    if schedule is not None and saved is not None:
        schedule.set_state_dict(saved)
    elif schedule is not None:
        warn(f"the checkpoint has no LR_Scheduler, so {type(schedule).__name__} stays at its present epoch")
    elif saved is not None:
        warn("the checkpoint's LR_Scheduler is not loaded, since this optimizer's learning rate is a number")


def rate(schedule: LRScheduler, name: str, value: float) -> float:
    """A learning rate. As in Paddle, it must be a Python number."""
    if not isinstance(value, int | float):
        raise TypeError(f"{type(schedule).__name__}: {name} must be a Python float, got {value!r}")
    require(schedule, name, value, value >= 0, "0 or more")
    return float(value)


def count(schedule: LRScheduler, name: str, value: int) -> int:
    """A number of steps. As in Paddle, it must be a Python int."""
    if not isinstance(value, int):
        raise TypeError(f"{type(schedule).__name__}: {name} must be a Python int, got {value!r}")
    require(schedule, name, value, value > 0, "positive")
    return value
