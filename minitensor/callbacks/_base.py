"""The moments of a run at which a callback can act."""

from typing import Any

Logs = dict[str, Any]


class Callback:
    """Subclass this, and override the moments that matter.

    After a batch, `logs` has "step", "batch_size", "loss" (that batch's, as a list) and each metric so far.

    Attributes:
        model: The `Model`. Set its `stop_training` to end a fit after this epoch.
        params: The run's "epochs", "steps", "verbose", and the names of its "metrics".
    """

    model: Any

    def __init__(self) -> None:
        self.model = None
        self.params: Logs = {}

    def set_params(self, params: Logs) -> None:
        """Called as a run begins."""
        self.params = params

    def set_model(self, model: Any) -> None:
        """Called as a run begins."""
        self.model = model

    def on_train_begin(self, logs: Any = None) -> None:
        """Before a fit."""

    def on_train_end(self, logs: Any = None) -> None:
        """After a fit."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        """Before each epoch, counted from 0."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """After each epoch, and before its evaluation."""

    def on_train_batch_begin(self, step: int, logs: Any = None) -> None:
        """Before each batch of a fit."""

    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        """After each batch of a fit."""

    def on_eval_begin(self, logs: Any = None) -> None:
        """Before an evaluation."""

    def on_eval_end(self, logs: Any = None) -> None:
        """After an evaluation."""

    def on_eval_batch_begin(self, step: int, logs: Any = None) -> None:
        """Before each batch of an evaluation."""

    def on_eval_batch_end(self, step: int, logs: Any = None) -> None:
        """After each batch of an evaluation."""

    def on_predict_begin(self, logs: Any = None) -> None:
        """Before a prediction."""

    def on_predict_end(self, logs: Any = None) -> None:
        """After a prediction."""

    def on_predict_batch_begin(self, step: int, logs: Any = None) -> None:
        """Before each batch of a prediction."""

    def on_predict_batch_end(self, step: int, logs: Any = None) -> None:
        """After each batch of a prediction."""


def first(value: Any) -> Any:
    """A logged value as one number: losses come in a list."""
    return value[0] if isinstance(value, list | tuple) else value
