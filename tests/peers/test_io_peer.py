"""Batches and orders are Paddle's."""

import collections
import itertools

import numpy as np
import pytest

import minitensor

paddle = pytest.importorskip("paddle")
Pair = collections.namedtuple("Pair", "a b")


def plain(batch):
    if isinstance(batch, paddle.Tensor | minitensor.Tensor):
        return str(batch.dtype), list(batch.shape), batch.stop_gradient, batch.numpy().tolist()
    if isinstance(batch, dict):
        return type(batch), {key: plain(value) for key, value in batch.items()}
    return (type(batch), [plain(it) for it in batch]) if isinstance(batch, list | tuple) else batch


@pytest.mark.parametrize(
    "options", [{"batch_size": 2}, {"batch_size": None}, {"batch_size": 2, "collate_fn": tuple}]
)
@pytest.mark.parametrize(
    "sample",
    [
        lambda p, i: np.full((2, 1), i, "uint8"),
        lambda p, i: (np.array(i), i, i / 2, i > 0, np.float32(i), np.int32(i), "text"),
        lambda p, i: [p.to_tensor(i), p.to_tensor([i / 2], stop_gradient=False), np.full(1, 16320, "uint16")],
        lambda p, i: collections.OrderedDict(a=Pair(np.ones(1), [i, i]), b={"c": b"bytes"}),
    ],
)
def test_collation(sample, options):
    def batches(p):
        return [plain(batch) for batch in p.io.DataLoader([sample(p, i) for i in range(3)], **options)]

    assert batches(minitensor) == batches(paddle)


@pytest.mark.parametrize(
    "build",
    [
        lambda io: io.BatchSampler(range(11), shuffle=True, batch_size=4),
        lambda io: io.RandomSampler(range(11), True, 20),
        lambda io: io.RandomSampler(range(11), False, 5),
        lambda io: io.WeightedRandomSampler(np.arange(6.0), 9),
        lambda io: io.WeightedRandomSampler(np.arange(6.0), 4, False),
    ],
)
def test_numpys_seed_gives_paddles_order(build):
    def two_epochs(io):
        np.random.seed(3)
        sampler = build(io)
        return len(sampler), list(sampler), list(sampler)

    assert two_epochs(minitensor.io) == two_epochs(paddle.io)


def test_distributed_batches():
    for size, ranks, shuffle, drop in itertools.product([1, 12, 23], [1, 3], [False, True], [False, True]):
        for rank in range(ranks):
            ours, theirs = (
                p.io.DistributedBatchSampler(range(size), 4, ranks, rank, shuffle, drop)
                for p in (minitensor, paddle)
            )
            assert (len(ours), list(ours), list(ours)) == (len(theirs), list(theirs), list(theirs))
