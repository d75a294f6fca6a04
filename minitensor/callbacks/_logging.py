"""Callbacks that report a run's progress. Only rank 0 writes."""

import importlib
import numbers
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor import _world

from ._base import Callback, Logs, first


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_shown, value))
    if isinstance(value, float | np.floating):
        return f"{value:.4f}" if abs(float(value)) > 0.001 else f"{value:.4e}"
    return str(value)


class _Progress:
    """One pass over some data."""

    def __init__(self, steps: int | None, names: Sequence[str], verbose: int) -> None:
        self.steps, self._names, self._verbose = steps, names, verbose
        self.done = self.samples = self._width = 0
        self._began = self._latest = time.perf_counter()
        self._since_shown = np.zeros(4)  # seconds of reading and of computing, batches, and samples

    def lap(self, batch_size: int | None = None) -> None:
        """Note that a batch has been read or, given its size, computed."""
        now = time.perf_counter()
        spent, self._latest = now - self._latest, now
        self._since_shown += (spent, 0, 0, 0) if batch_size is None else (0, spent, 1, batch_size)
        if batch_size is not None:
            self.done, self.samples = self.done + 1, self.samples + batch_size

    def show(self, logs: Logs, last: bool) -> None:
        total, pace = self.steps, (time.perf_counter() - self._began) / max(self.done, 1)
        parts = [f"step {self.done:{len(str(total))}}/{total}" if total else f"step {self.done:3}"]
        parts += [f"{name}: {_shown(logs[name])}" for name in self._names if name in logs]
        if self._verbose == 1 and total:
            filled = 30 * self.done // total
            parts[0] += f" [{'=' * filled if self.done >= total else '>'.rjust(filled, '=')[:filled]:.<30}]"
            parts += [] if last else [f"ETA: {pace * (total - self.done):.0f}s"]
        if self._verbose == 3:
            (reading, computing, batches, samples), self._since_shown = self._since_shown, np.zeros(4)
            parts += [
                f"avg_reader_cost: {reading / (batches or 1):.5f} sec",
                f"avg_batch_cost: {computing / (batches or 1):.5f} sec",
                f"ips: {samples / (reading + computing or 1):.5f} samples/sec",
            ]
        unit, scale = ("s", 1) if pace >= 1 else ("ms", 1e3) if pace >= 1e-3 else ("us", 1e6)
        line = " - ".join([*parts, f"{pace * scale:.0f}{unit}/step"])
        if self._verbose == 1:  # each line is drawn over the one before
            line, self._width = f"\r{line:{self._width}}", len(line)
        print(line, end="\n" if last or self._verbose != 1 else "", flush=True)


class ProgBarLogger(Callback):
    """Prints the latest batch's loss, and the metrics so far, every `log_freq` batches.

    `verbose` is 0 for nothing, 1 for a bar, 2 for lines, or 3 for lines with the time spent reading data.
    """

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        super().__init__()
        if log_freq < 1:
            raise ValueError(f"ProgBarLogger: log_freq must be at least 1, got {log_freq}")
        self.log_freq, self.verbose = log_freq, verbose

    def _is_print(self) -> bool:
        return bool(self.verbose) and _world.rank() == 0

    def _begin(self, heading: str, facts: Logs) -> None:
        self._progress = _Progress(facts.get("steps"), facts.get("metrics", ()), self.verbose)
        if self._is_print():
            print(heading)

    def _end(self, logs: Logs, counted: str = "") -> None:
        if self._is_print():
            self._progress.show(logs or {}, last=True)
            if counted:
                print(f"{counted} samples: {self._progress.samples}")

    def on_epoch_begin(self, epoch: Any = None, logs: Any = None) -> None:
        self._begin(f"Epoch {epoch + 1}/{self.params['epochs']}", self.params)

    def on_eval_begin(self, logs: Any = None) -> None:
        self._begin("Eval begin...", logs)

    def on_predict_begin(self, logs: Any = None) -> None:
        self._begin("Predict begin...", logs)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._end(logs)

    def on_eval_end(self, logs: Any = None) -> None:
        self._end(logs, "Eval")

    def on_predict_end(self, logs: Any = None) -> None:
        self._end(logs, "Predict")

    def on_train_batch_begin(self, step: int, logs: Any = None) -> None:
        self._progress.lap()

    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        progress, logs = self._progress, logs or {}
        progress.lap(logs.get("batch_size", 1))
        if self._is_print() and progress.done % self.log_freq == 0 and progress.done != progress.steps:
            progress.show(logs, last=False)

    on_eval_batch_begin = on_predict_batch_begin = on_train_batch_begin
    on_eval_batch_end = on_predict_batch_end = on_train_batch_end


class VisualDL(Callback):
    """Writes the loss and metrics of each training batch and each evaluation, with the `visualdl` package."""

    def __init__(self, log_dir: str) -> None:
        super().__init__()
        self.log_dir, self.epoch, self.train_step, self._is_fit = log_dir, 0, 0, False

    def _write(self, mode: str, step: int, logs: Logs | None) -> None:
        if _world.rank() or not logs:
            return
        if not hasattr(self, "writer"):
            try:
                self.writer = importlib.import_module("visualdl").LogWriter(self.log_dir)
            except ModuleNotFoundError as error:
                raise ImportError(f"the VisualDL callback needs `pip install visualdl`: {error}") from error
        for name in self.params["metrics"]:
            if isinstance(value := first(logs.get(name)), numbers.Number):
                self.writer.add_scalar(tag=f"{mode}/{name}", step=step, value=value)

    def _close(self) -> None:
        self._is_fit = False
        if writer := vars(self).pop("writer", None):
            writer.close()

    def on_train_begin(self, logs: Any = None) -> None:
        self.train_step, self._is_fit = 0, True

    def on_epoch_begin(self, epoch: Any = None, logs: Any = None) -> None:
        self.epoch = epoch

    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        self.train_step += 1
        self._write("train", self.train_step, logs)

    def on_eval_end(self, logs: Any = None) -> None:
        self._write("eval", self.epoch, logs)
        if not self._is_fit:
            self._close()

    def on_train_end(self, logs: Any = None) -> None:
        self._close()
