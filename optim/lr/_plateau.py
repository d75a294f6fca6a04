"""The schedule that follows a metric, not a formula."""

from typing import Any

import numpy as np

from minitensor._errors import one_of

from ._scheduler import LRScheduler
from .formulas import improves, require


class ReduceOnPlateau(LRScheduler):
    """Lowers the rate when a metric, such as the validation loss, stops improving. Give that to `step`.

    Args:
        mode: Whether the metric should fall ("min") or rise ("max").
        factor: Multiplies the rate at each reduction. Below 1.
        patience: How many steps in a row may fail to beat the best so far. One more lowers the rate.
        threshold: A step must beat the best by more than this.
        threshold_mode: Whether `threshold` is a fraction of the best ("rel") or a plain difference ("abs").
            Use "abs" for a metric that can be negative.
        cooldown: Steps to ignore after each reduction.
        min_lr: The rate goes no lower.
        epsilon: A reduction this small is not made.

    >>> schedule = paddle.optimizer.lr.ReduceOnPlateau(1.0, factor=0.5, patience=1)
    >>> rates = []
    >>> for loss in 3, 2, 2, 2, 1:
    ...     schedule.step(loss)
    ...     rates.append(schedule())
    >>> rates
    [1.0, 1.0, 1.0, 0.5, 0.5]
    """

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        require(self, "factor", factor, factor < 1, "below 1")
        self.mode = one_of("ReduceOnPlateau", "mode", mode.lower(), ("min", "max"))
        self.threshold_mode = one_of(
            "ReduceOnPlateau", "threshold_mode", threshold_mode.lower(), ("rel", "abs")
        )
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr, self.epsilon = cooldown, min_lr, epsilon
        self.best: float | None = None
        self.cooldown_counter = self.num_bad_epochs = 0
        self._start(learning_rate, 0, verbose)

    def state_keys(self) -> None:
        self.keys = ["cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"]

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take this epoch's metric: a number, or a tensor or array of one element."""
        metric = _one_number(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            return
        if self._improves(metric):
            self.best, self.num_bad_epochs = metric, 0
        else:
            self.num_bad_epochs += 1
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            reduced = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - reduced > self.epsilon:
                self._set_rate(reduced)

    def _improves(self, metric: float) -> bool:
        if self.best is None:
            return True
        return improves(metric, float(self.best), self.mode, self.threshold, self.threshold_mode == "rel")


def _one_number(metrics: Any) -> float:
    array = np.asarray(metrics)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"ReduceOnPlateau.step: expected a number or a Tensor, got {metrics!r}")
    if array.size != 1:
        raise ValueError(
            f"ReduceOnPlateau.step: the metric has shape {list(array.shape)}; take its mean first"
        )
    return float(array.item())
