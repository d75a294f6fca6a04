"""Scores of predictions: of one batch, or added up over many."""

import abc
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor import ops
from minitensor._errors import UpstreamWarning, warn
from minitensor.core import mutation
from minitensor.core.formats import float32, int32, int64
from minitensor.core.tensor import describe
from minitensor.ops.arguments import api, constant
from minitensor.ops.typing import Tensor


def _hits(scores: Tensor, label: Tensor, k: int) -> Tensor:
    """For each sample's `k` best guesses, best first: 1 where the guess is its label, else 0."""
    if list(label.shape) != [*scores.shape[:-1], 1]:
        raise ValueError(f"expected one label for each row of {describe(scores)}, got {describe(label)}")
    _, guesses = ops.topk(scores._detached(), k)
    return ops.cast(guesses == ops.cast(label, int64), float32)


@api(torch_names=False)
def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The fraction of the rows of `input` [N, classes] whose `label` [N, 1] is among their `k` best scores.

    `correct` and `total`, if given, receive the two counts.
    """
    if input.ndim != 2 or label._format.is_float:
        raise ValueError(
            f"expected scores [N, classes] and integer labels, got {describe(input)} and {describe(label)}"
        )
    if label.ndim == 1:
        warn("accuracy: Paddle refuses labels of shape [N]; pass label.reshape([-1, 1])", UpstreamWarning)
        label = ops.unsqueeze(label, 1)
    right, count = ops.sum(_hits(input, label, k)), len(input)
    for out, value in (correct, ops.cast(right, int32)), (total, constant(count, input, int32)):
        if out is not None:
            mutation.write_out(out, value)
    return ops.divide(right, constant(max(count, 1), input, float32))


class Metric(abc.ABC):
    """A score over many batches: `update(compute(pred, label))` for each, and then `accumulate()`."""

    @abc.abstractmethod
    def reset(self) -> None:
        """Forget every batch."""

    @abc.abstractmethod
    def update(self, *args: Any, **kwargs: Any) -> Any:
        """Count one batch."""

    @abc.abstractmethod
    def accumulate(self) -> Any:
        """The score of the batches so far."""

    @abc.abstractmethod
    def name(self) -> Any:
        """What to call the score in a log."""

    def compute(self, *args: Any) -> Any:
        """Turn predictions and labels into the arguments of `update`. By default they are passed on."""
        return args


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


class Accuracy(Metric):
    """Top-k accuracy, for each k in `topk`. With several, the results are lists."""

    total: list[float]  # right guesses, for each k
    count: list[int]

    def __init__(self, topk: Sequence[int] = (1,), name: str | None = None) -> None:
        if not isinstance(topk, Sequence) or min(topk, default=0) < 1:
            raise ValueError(
                f"Accuracy: topk must be a tuple of positive integers, such as (1, 5), got {topk!r}"
            )
        self.topk, self.maxk, self._name = topk, max(topk), name or "acc"
        self.reset()

    @api(torch_names=False)
    def compute(self, pred: Tensor, label: Tensor, *args: Any) -> Tensor:
        """Which of the best guesses are right. Labels are [N], [..., 1] or one-hot; `args` have no effect."""
        if label.ndim == 1:
            label = ops.unsqueeze(label, 1)
        elif label.shape[-1] != 1:
            label = ops.argmax(label, -1, keepdim=True)
        return _hits(pred, label, min(self.maxk, pred.shape[-1]))

    def update(self, correct: Any, *args: Any) -> float | list[float]:
        """Count what `compute` gave, and return this batch's accuracy. `args` have no effect."""
        hits = np.asarray(correct)
        right, samples = [np.count_nonzero(hits[..., :k]) for k in self.topk], math.prod(hits.shape[:-1])
        self.total = [total + int(more) for total, more in zip(self.total, right, strict=True)]
        self.count = [count + samples for count in self.count]
        return self._result([_ratio(int(each), samples) for each in right])

    def reset(self) -> None:
        self.total, self.count = [0.0] * len(self.topk), [0] * len(self.topk)

    def accumulate(self) -> float | list[float]:
        return self._result(list(map(_ratio, self.total, self.count)))

    def name(self) -> list[str]:
        return [self._name] if self.maxk == 1 else [f"{self._name}_top{k}" for k in self.topk]

    def _result(self, scores: list[float]) -> float | list[float]:
        return scores[0] if len(scores) == 1 else scores


class _Binary(Metric):
    """Counts true positives `tp`, false positives `fp` and false negatives `fn`."""

    _half_is_positive: bool  # Paddle's two metrics round a probability of exactly 0.5 differently

    def __init__(self, name: str) -> None:
        self._name = name
        self.reset()

    def reset(self) -> None:
        self.tp = self.fp = self.fn = 0

    def update(self, preds: Any, labels: Any) -> None:
        """Count one batch of probabilities, and of labels that are 0 or 1."""
        chances, actual = np.ravel(np.asarray(preds)), np.ravel(np.asarray(labels)) == 1
        if chances.size != actual.size:
            raise ValueError(
                f"{type(self).__name__}: got {chances.size} probabilities for {actual.size} labels"
            )
        guessed = (np.floor(chances + 0.5) if self._half_is_positive else np.rint(chances)) == 1
        self.tp += int(np.count_nonzero(guessed & actual))
        self.fp += int(np.count_nonzero(guessed & ~actual))
        self.fn += int(np.count_nonzero(~guessed & actual))

    def name(self) -> str:
        return self._name


class Precision(_Binary):
    """Of the samples predicted positive, the fraction that are."""

    _half_is_positive = True

    def __init__(self, name: str = "precision") -> None:
        super().__init__(name)

    def accumulate(self) -> float:
        return _ratio(self.tp, self.tp + self.fp)


class Recall(_Binary):
    """Of the positive samples, the fraction that were predicted so."""

    _half_is_positive = False

    def __init__(self, name: str = "recall") -> None:
        super().__init__(name)

    def accumulate(self) -> float:
        return _ratio(self.tp, self.tp + self.fn)


class Auc(Metric):
    """The area under the ROC curve: the chance that a positive sample scores above a negative one.

    Scores are counted in `num_thresholds + 1` bins, and a tie counts half. As in Paddle, `curve` has no
    effect.
    """

    def __init__(self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc") -> None:
        if curve != "ROC":
            warn(f"Auc: as in Paddle, curve={curve!r} has no effect; the area is that under the ROC curve")
        self._num_thresholds, self._name = num_thresholds, name
        self.reset()

    def reset(self) -> None:
        self._stat_neg, self._stat_pos = np.zeros((2, self._num_thresholds + 1))

    def update(self, preds: Any, labels: Any) -> None:
        """Count one batch of probabilities [N, 2], the second for "positive", and of labels."""
        chances, actual = np.asarray(preds), np.ravel(np.asarray(labels)) != 0
        if chances.ndim != 2 or chances.shape[1] < 2 or len(chances) != actual.size:
            raise ValueError(f"Auc: expected preds of shape [{actual.size}, 2], got {list(chances.shape)}")
        if not np.all((chances[:, 1] >= 0) & (chances[:, 1] <= 1)):
            raise ValueError("Auc: preds must be probabilities from 0 to 1; apply softmax")
        bins = np.minimum((chances[:, 1] * self._num_thresholds).astype(int), self._num_thresholds)
        np.add.at(self._stat_pos, bins[actual], 1)
        np.add.at(self._stat_neg, bins[~actual], 1)

    def accumulate(self) -> float:
        beaten = np.cumsum(self._stat_neg) - self._stat_neg / 2
        return _ratio(float(self._stat_pos @ beaten), float(self._stat_pos.sum() * self._stat_neg.sum()))

    def name(self) -> str:
        return self._name
