"""Metrics give Paddle's numbers."""

import numpy as np
import pytest

import minitensor

paddle = pytest.importorskip("paddle")
RNG = np.random.default_rng(0)
SCORES, LABELS = (RNG.random((64, 6)).argsort() / 8).astype("float32"), RNG.integers(0, 6, (64, 1))


def results(p):
    scores, labels = p.to_tensor(SCORES), p.to_tensor(LABELS)
    seen = [p.metric.accuracy(scores, labels, k).item() for k in (1, 3)]
    for meter in p.metric.Accuracy(), p.metric.Accuracy((1, 3), "hit"):
        for shape in [64], [8, 8]:
            hits = meter.compute(scores.reshape([*shape, 6]), labels.reshape([*shape, 1]))
            seen += [hits.tolist(), str(hits.dtype), meter.update(hits), meter.accumulate(), meter.name()]
    for meter in p.metric.Precision(), p.metric.Recall():
        meter.update(scores[:, :1], labels % 2)
        seen += [meter.accumulate(), meter.name()]
    for meter in p.metric.Auc(), p.metric.Auc(num_thresholds=3, name="coarse"):
        seen += [meter.accumulate(), meter.name()]
        for part in slice(20), slice(20, None):
            meter.update(scores[part, :2], labels[part] % 2)
            seen.append(round(meter.accumulate(), 12))
    return seen


def test_metrics():
    assert results(minitensor) == results(paddle)
