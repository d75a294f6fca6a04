"""Callbacks that steer a fit: they save it, change its learning rate, or end it."""

import math
import numbers
import os
from typing import Any

from minitensor import _world
from minitensor._errors import UpstreamWarning, warn
from minitensor.optimizer import lr

from ._base import Callback, Logs, first


class ModelCheckpoint(Callback):
    """Saves the model in `save_dir`, if given: as "0" and so on every `save_freq` epochs, then as "final"."""

    def __init__(self, save_freq: int = 1, save_dir: str | None = None) -> None:
        super().__init__()
        self.save_freq, self.save_dir = save_freq, save_dir

    def _save(self, name: object) -> None:
        if self.save_dir and _world.rank() == 0:
            print(f"save checkpoint at {os.path.abspath(path := f'{self.save_dir}/{name}')}")
            self.model.save(path)

    def on_epoch_begin(self, epoch: Any = None, logs: Any = None) -> None:
        self.epoch = epoch  # subclasses read it

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if epoch % self.save_freq == 0:
            self._save(epoch)

    def on_train_end(self, logs: Any = None) -> None:
        self._save("final")


class LRScheduler(Callback):
    """Steps the optimizer's schedule, if it has one, after each batch or else after each epoch."""

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        super().__init__()
        if by_step and by_epoch:
            raise ValueError("by_step option is mutually exclusive with by_epoch; pass by_step=False")
        self.by_step, self.by_epoch = by_step, by_epoch

    def _step(self, now: bool) -> None:
        if now and isinstance(rate := getattr(self.model._optimizer, "_learning_rate", None), lr.LRScheduler):
            rate.step()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._step(self.by_epoch)

    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        self._step(self.by_step)


class _Monitor(Callback):
    """Watches one value of each evaluation. In mode "auto", more is better if its name has "acc" in it."""

    def __init__(self, monitor: str, mode: str, patience: int, verbose: int, min_delta: float) -> None:
        super().__init__()
        if mode not in ("auto", "min", "max"):
            warn(f"{type(self).__name__} mode {mode} is unknown, fallback to auto mode.")
        self.monitor, self.patience, self.verbose, self.min_delta = monitor, patience, verbose, min_delta
        self._sign = 1 if mode == "max" or (mode != "min" and "acc" in monitor) else -1
        self._worst = -self._sign * math.inf

    def _current(self, logs: Logs | None) -> Any:
        """Every rank takes rank 0's: each has a loss of its own, and they must all decide alike."""
        if logs is None or self.monitor not in logs:
            warn(f"Monitor of {type(self).__name__} should be loss or metric name, got {self.monitor!r}.")
            return None
        value, *others = _world.gathered(first(logs[self.monitor]), f"{type(self).__name__}'s decision")
        if any(repr(each) != repr(value) for each in others):
            warn(
                f"{type(self).__name__} goes by rank 0's {self.monitor} here. In Paddle each goes by its "
                "own, and they may part. Monitor a metric, which covers every rank's samples.",
                UpstreamWarning,
            )
        return value if isinstance(value, numbers.Number) else None

    def _beats(self, current: float, best: float) -> bool:
        return self._sign * current - self.min_delta > self._sign * best

    def _say(self, text: str) -> None:
        if self.verbose > 0 and _world.rank() == 0:
            print(text)


class EarlyStopping(_Monitor):
    """Ends a fit once `patience` evaluations in a row have not beaten the best by more than `min_delta`.

    As in Paddle, a patience of 0 ends it at the first evaluation.

    Args:
        monitor: "loss", which is that of the last batch, or a metric's name.
        mode: "min", "max", or "auto", which is "max" for a name with "acc" in it.
        baseline: The first value to beat.
        save_best_model: Save each new best as "best_model" in the fit's `save_dir`.
    """

    def __init__(
        self,
        monitor: str = "loss",
        mode: str = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, abs(min_delta))
        self.baseline, self.save_best_model, self.stopped_epoch = baseline, save_best_model, 0
        self.save_dir: str | None = None
        EarlyStopping.on_train_begin(self)

    def on_train_begin(self, logs: Any = None) -> None:
        self.wait_epoch, self.best_value = 0, self._worst if self.baseline is None else self.baseline

    def on_eval_end(self, logs: Any = None) -> None:
        if (current := self._current(logs)) is None:
            return
        self.wait_epoch, self.stopped_epoch = self.wait_epoch + 1, self.stopped_epoch + 1
        if self._beats(current, self.best_value):
            self.best_value, self.wait_epoch = current, 0
            if self.save_best_model and self.save_dir is not None:
                self.model.save(os.path.join(self.save_dir, "best_model"))
        if self.wait_epoch >= self.patience:
            self.model.stop_training = True
            self._say(f"Epoch {self.stopped_epoch}: Early stopping.")


class ReduceLROnPlateau(_Monitor):
    """Multiplies a float learning rate by `factor` after `patience` evaluations with no new best.

    It then rests for `cooldown` evaluations, and never goes below `min_lr`. The other arguments are as for
    `EarlyStopping`.
    """

    def __init__(
        self,
        monitor: str = "loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 1,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, min_delta)
        if factor >= 1:
            raise ValueError(f"ReduceLROnPlateau does not support a factor >= 1.0, got {factor}")
        self.factor, self.cooldown, self.min_lr, self.epoch = factor, cooldown, min_lr, 0
        ReduceLROnPlateau.on_train_begin(self)

    def on_train_begin(self, logs: Any = None) -> None:
        self.best, self.wait, self.cooldown_counter = self._worst, 0, 0

    def in_cooldown(self) -> bool:
        """Whether it is resting."""
        return self.cooldown_counter > 0

    def on_eval_end(self, logs: Any = None) -> None:
        if (current := self._current(logs)) is None:
            return
        if not isinstance(rate := getattr(self.model._optimizer, "_learning_rate", None), float):
            warn(f"ReduceLROnPlateau does nothing: it needs a float learning rate, got {type(rate).__name__}")
            return
        self.epoch += 1
        if self.in_cooldown():
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self._beats(current, self.best):
            self.best, self.wait = current, 0
        elif not self.in_cooldown():
            self.wait += 1
            if self.wait >= self.patience and rate > self.min_lr:
                self.model._optimizer.set_lr(rate := float(max(rate * self.factor, self.min_lr)))
                self.cooldown_counter, self.wait = self.cooldown, 0
                self._say(f"\nEpoch {self.epoch}: ReduceLROnPlateau reducing learning rate to {rate}.")
                warn(
                    "ReduceLROnPlateau lowers the rate here. Paddle's only says so, and steps on at the old "
                    "rate, unless a later callback calls optimizer.set_lr(optimizer.get_lr()).",
                    UpstreamWarning,
                )
