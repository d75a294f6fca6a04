"""Metrics, on cases small enough to count by eye."""

import numpy as np
import pytest

import minitensor as paddle
from minitensor import metric

SCORES = [[0.1, 0.7, 0.2], [0.5, 0.3, 0.2], [0.2, 0.3, 0.5], [0.6, 0.1, 0.3]]
LABELS = np.array([1, 1, 0, 2])  # the first, second, third and second guess


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize(("k", "expected"), [(1, 0.25), (2, 0.75), (3, 1)])
def test_accuracy(k, expected, dtype):
    scores, correct, total = (
        paddle.to_tensor(SCORES, dtype, stop_gradient=False),
        paddle.zeros([1]),
        paddle.zeros([1]),
    )
    result = metric.accuracy(scores, paddle.to_tensor(LABELS[:, None], "int32"), k, correct, total)
    assert (result.item(), result.shape, result.dtype, result.stop_gradient) == (
        expected,
        [],
        paddle.float32,
        True,
    )
    assert (correct.item(), total.item()) == (4 * expected, 4)


def test_accuracy_does_not_round_its_count_under_amp():
    scores = paddle.ones([2049, 1], "float16")
    with paddle.amp.auto_cast(level="O2"):
        result = metric.accuracy(scores, paddle.zeros([2049, 1], "int64"))
    assert (result.item(), result.dtype) == (1, paddle.float32)


def test_accuracy_checks_the_labels():
    with pytest.warns(paddle.UpstreamWarning, match="reshape"):
        assert metric.accuracy(paddle.to_tensor(SCORES), paddle.to_tensor(LABELS)).item() == 0.25
    with pytest.raises(ValueError, match="accuracy: expected one label for each row"):
        metric.accuracy(paddle.to_tensor(SCORES), paddle.to_tensor([[1]]))


@pytest.mark.parametrize("labels", [LABELS, LABELS[:, None], np.eye(3)[LABELS]])
def test_accuracy_adds_up_batches(labels):
    meter, scores, labels = metric.Accuracy((1, 2, 5)), paddle.to_tensor(SCORES), paddle.to_tensor(labels)
    assert meter.update(meter.compute(scores[:1], labels[:1])) == [1, 1, 1]
    assert meter.update(meter.compute(scores[1:], labels[1:])) == [0, 2 / 3, 1]
    assert (meter.accumulate(), meter.name()) == ([0.25, 0.75, 1], ["acc_top1", "acc_top2", "acc_top5"])
    meter.reset()
    assert meter.accumulate() == [0, 0, 0]


@pytest.mark.parametrize(("meter", "expected"), [(metric.Precision, 2 / 3), (metric.Recall, 2 / 4)])
def test_precision_and_recall(meter, expected):
    meter = meter()
    assert meter.accumulate() == 0
    meter.update(np.array([0.9, 0.8, 0.1]), np.array([[1], [0], [1]]))
    meter.update(paddle.to_tensor([[0.7], [0.2], [0.3]], "bfloat16"), paddle.to_tensor([1, 0, 1]))
    assert meter.accumulate() == expected
    with pytest.raises(ValueError, match="2 probabilities for 1 labels"):
        meter.update(np.ones((1, 2)), np.ones(1))
