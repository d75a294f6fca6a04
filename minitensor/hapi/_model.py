"""`paddle.Model`: the loops over epochs and batches, and the callbacks that they call."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from minitensor import _world
from minitensor._errors import UpstreamWarning, warn
from minitensor.callbacks import Callback, EarlyStopping, LRScheduler, ModelCheckpoint, ProgBarLogger
from minitensor.io import DataLoader, Dataset, DistributedBatchSampler

from ._batches import Batches, as_list
from ._summary import summary

Callbacks = Callback | Sequence[Callback] | None
Logs = dict[str, Any]


def _loader(data: Any, batch_size: int, **order: bool) -> Any:
    if isinstance(data, Dataset):
        return DataLoader(data, batch_sampler=DistributedBatchSampler(data, batch_size, **order))
    return data


def _length(loader: Any) -> int | None:
    try:
        return len(loader)
    except (TypeError, ValueError, RuntimeError):  # a stream
        return None


def _fields(batch: Any) -> Iterator[Any]:
    """As in Paddle, a dict's values come in the order of its sorted keys."""
    if isinstance(batch, Mapping):
        batch = [batch[key] for key in sorted(batch)]
    if isinstance(batch, list | tuple):
        for each in batch:
            yield from _fields(each)
    else:
        yield batch


def _check_counts(where: str, **counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count < 1:
            raise ValueError(f"{where}: {name} must be at least 1, got {count}")


class Model(Batches):
    """A network with loops that train it, score it and predict with it. On ranks, it is data-parallel.

    The data is a `Dataset`, which is batched and shared out among the ranks, or any iterable of batches. A
    batch holds the inputs and then the labels. `num_workers` has no effect.

    Args:
        inputs: A named `InputSpec` for each input. By default there is one for each argument of `forward`.
        labels: The same for the labels. They have no effect on a dynamic graph.

    >>> x = paddle.linspace(-1, 1, 64).reshape([64, 1])
    >>> data = paddle.io.TensorDataset([x, (x > 0).astype("int64")])
    >>> model = paddle.Model(nn.Linear(1, 2))
    >>> optimizer = paddle.optimizer.Adam(0.1, parameters=model.parameters())
    >>> amp_configs = {"level": "O1", "init_loss_scaling": 1024}
    >>> model.prepare(optimizer, nn.CrossEntropyLoss(), paddle.metric.Accuracy(), amp_configs)
    >>> model.fit(data, batch_size=16, epochs=20, verbose=0)
    >>> model.evaluate(data, batch_size=16, verbose=0)["acc"] > 0.9
    True
    """

    num_iters: int | None = None  # how many more batches this run may take

    def fit(
        self,
        train_data: Any = None,
        eval_data: Any = None,
        batch_size: int | Sequence[int] = 1,
        epochs: int = 1,
        eval_freq: int = 1,
        log_freq: int = 10,
        save_dir: str | None = None,
        save_freq: int = 1,
        verbose: int = 2,
        drop_last: bool = False,
        shuffle: bool = True,
        num_workers: int = 0,
        callbacks: Callbacks = None,
        accumulate_grad_batches: int = 1,
        num_iters: int | None = None,
    ) -> None:
        """Train for some epochs, and evaluate after every `eval_freq` of them, beginning with the first.

        Args:
            batch_size: One for both kinds of data, or a pair.
            log_freq: With `verbose`, for a `ProgBarLogger`, unless `callbacks` has one.
            save_dir: With `save_freq`, for a `ModelCheckpoint`, unless `callbacks` has one.
            callbacks: Unless they include an `LRScheduler`, the schedule steps after every batch.
            accumulate_grad_batches: Step once for this many batches, on the sum of their gradients.
            num_iters: Stop after this many batches, whatever `epochs` is. As in Paddle, evaluation's count.
        """
        if train_data is None:
            raise AssertionError("train_data must be given!")
        _check_counts("fit", epochs=epochs, eval_freq=eval_freq, save_freq=save_freq, num_iters=num_iters)
        _check_counts("fit", accumulate_grad_batches=accumulate_grad_batches)
        train_size, eval_size = batch_size if isinstance(batch_size, Sequence) else (batch_size, batch_size)
        loader = _loader(train_data, train_size, shuffle=shuffle, drop_last=drop_last)
        eval_loader, steps = _loader(eval_data, eval_size), _length(loader)
        if num_iters and steps:
            epochs, steps = num_iters // steps + 1, min(num_iters, steps)
        chosen = as_list(callbacks)
        if eval_data is None and any(isinstance(each, EarlyStopping) for each in chosen):
            warn("EarlyStopping needs validation data.")
        if self.stop_training:
            warn(
                "stop_training is still set from an earlier run, so Paddle would end this fit after one "
                "epoch. Set model.stop_training = False first.",
                UpstreamWarning,
            )
        call = self._caller(chosen, log_freq, verbose, ModelCheckpoint(save_freq, save_dir), epochs, steps)
        self.stop_training, self.num_iters, logs = False, num_iters, Logs()
        call("train_begin", None)
        for epoch in range(epochs):
            call("epoch_begin", epoch, None)
            self._run("train", loader, call, logs, accumulate_grad_batches)
            call("epoch_end", epoch, logs)
            if eval_loader is not None and epoch % eval_freq == 0:
                self._evaluate(eval_loader, _length(eval_loader), call, logs)
            if self.stop_training:
                break
        call("train_end", logs)

    def evaluate(
        self,
        eval_data: Any,
        batch_size: int = 1,
        log_freq: int = 10,
        verbose: int = 2,
        num_workers: int = 0,
        callbacks: Callbacks = None,
        num_iters: int | None = None,
    ) -> Logs:
        """Each metric over the data, or over `num_iters` batches. "loss" is only the last batch's."""
        _check_counts("evaluate", num_iters=num_iters)
        loader, logs = _loader(eval_data, batch_size), Logs()
        if (steps := _length(loader)) and num_iters:
            steps = num_iters = min(steps, num_iters)
        self.num_iters = num_iters
        self._evaluate(loader, steps, self._caller(callbacks, log_freq, verbose, ModelCheckpoint()), logs)
        return {name: logs[name] for name in self._metrics_name()}

    def predict(
        self,
        test_data: Any,
        batch_size: int = 1,
        num_workers: int = 0,
        stack_outputs: bool = False,
        verbose: int = 1,
        callbacks: Callbacks = None,
    ) -> list[Any]:
        """For each of the network's outputs, a tuple of the batches' arrays, or those stacked in one."""
        loader, logs, self.num_iters = _loader(test_data, batch_size), Logs(), None
        call = self._caller(callbacks, 2, verbose, ModelCheckpoint(), metrics=False)
        call("predict_begin", {"steps": _length(loader)})
        outputs = list(zip(*self._run("predict", loader, call, logs), strict=True))
        call("predict_end", logs)
        return [*map(np.vstack, outputs)] if stack_outputs else outputs

    def summary(self, input_size: Any = None, dtype: Any = None) -> dict[str, int]:
        """`paddle.summary` of the network, by default for the inputs that were declared or first seen."""
        return summary(self.network, input_size or self._inputs or self._first_inputs or None, dtype)

    def _metrics_name(self) -> list[str]:
        return ["loss"] * bool(self._loss) + [name for each in self._metrics for name in as_list(each.name())]

    def _caller(
        self,
        callbacks: Callbacks,
        log_freq: int,
        verbose: int,
        saver: ModelCheckpoint,
        epochs: int | None = None,
        steps: int | None = None,
        metrics: bool = True,
    ) -> Callable[..., None]:
        """What tells each callback of a moment. Those that every run has are added, unless given."""

        def unless_given(default: Callback) -> list[Callback]:
            return [] if any(isinstance(each, type(default)) for each in as_list(callbacks)) else [default]

        logger = unless_given(ProgBarLogger(log_freq, verbose)) if verbose else []
        everyone = [*logger, *as_list(callbacks), *unless_given(saver), *unless_given(LRScheduler())]
        names = self._metrics_name() if metrics else []
        params = {"batch_size": None, "epochs": epochs, "steps": steps, "verbose": verbose, "metrics": names}
        for each in everyone:
            if isinstance(each, EarlyStopping):
                each.save_dir = saver.save_dir
            each.set_model(self)
            each.set_params(params)

        def call(moment: str, *arguments: Any) -> None:
            for each in everyone:
                getattr(each, f"on_{moment}")(*arguments)

        return call

    def _evaluate(self, loader: Any, steps: int | None, call: Callable[..., None], logs: Logs) -> None:
        call("eval_begin", {"steps": steps, "metrics": self._metrics_name()})
        self._run("eval", loader, call, logs)
        call("eval_end", logs)

    def _run(
        self, mode: str, loader: Any, call: Callable[..., None], logs: Logs, every: int = 1
    ) -> list[Any]:
        """One pass over the data, stepping once in `every` batches. Return any predictions."""
        predictions, count, steps, step = [], self._input_count(), _length(loader), -1
        shared = getattr(getattr(loader, "batch_sampler", None), "nranks", 1) > 1
        self._unseen = len(loader.dataset) if shared and mode == "eval" else None
        try:
            for step, batch in enumerate(loader):
                fields = list(_fields(batch))
                inputs, labels, samples = fields[:count], fields[count:], len(fields[0]) * _world.size()
                call(f"{mode}_batch_begin", step, logs)
                if mode == "predict":
                    predictions.append(self.predict_batch(inputs))
                elif mode == "eval":
                    self._log(logs, self.eval_batch(inputs, labels))
                else:
                    self._log(
                        logs, self.train_batch(inputs, labels, (step + 1) % every == 0 or step + 1 == steps)
                    )
                if self._unseen is not None:
                    samples = min(samples, self._unseen)
                    self._unseen -= samples
                logs.update(step=step, batch_size=samples)
                call(f"{mode}_batch_end", step, logs)
                if self.num_iters is not None:
                    self.num_iters -= 1
                    if self.num_iters <= 0:
                        self.stop_training, self.num_iters = True, None
                        break
        finally:
            self._unseen = None
            for metric in self._metrics:
                metric.reset()
        if step < 0:
            raise ValueError(f"the {mode} data gave no batches; a generator gives its own only once")
        return predictions

    def _log(self, logs: Logs, result: Any) -> None:
        values: list[Any] = []
        if self._loss:
            values.append([float(each.item()) for each in (result[0] if self._metrics else result)])
        values += [value for metric in self._metrics for value in as_list(metric.accumulate())]
        if len(values) != len(names := self._metrics_name()):
            raise ValueError(f"each metric needs a name for each of its values, but {names} got {values}")
        logs.update(zip(names, values, strict=True))
