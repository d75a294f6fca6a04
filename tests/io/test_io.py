"""Datasets, samplers and DataLoader."""

import collections

import numpy as np
import pytest

import minitensor as paddle
from minitensor import io


class Stream(io.IterableDataset):
    def __iter__(self):
        assert io.get_worker_info() is None
        return iter(range(5))


def values(loader):
    return [batch.tolist() for batch in loader]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"batch_size": 2}, [[0, 1], [2, 3], [4]]),
        ({"batch_size": 2, "drop_last": True, "num_workers": 3}, [[0, 1], [2, 3]]),
        ({"batch_size": 9, "drop_last": True}, []),
        ({"batch_size": 3, "collate_fn": lambda samples: np.array(sum(samples))}, [3, 7]),
        ({"batch_size": None, "collate_fn": np.array}, [0, 1, 2, 3, 4]),
    ],
)
def test_batches_of_a_dataset_and_of_a_stream(options, expected):
    loader, stream = io.DataLoader(range(5), **options), io.DataLoader(Stream(), **options)
    assert values(loader) == values(loader()) == values(stream) == values(stream) == expected
    assert len(loader) == len(loader()) == len(expected)


def test_a_stream_has_no_length_but_can_be_listed():
    loader = io.DataLoader(io.ChainDataset([Stream(), Stream()]), batch_size=4)
    with pytest.warns(paddle.UpstreamWarning, match="no length"):
        assert values(list(loader)) == [[0, 1, 2, 3], [4, 0, 1, 2], [3, 4]]
        with pytest.raises(ValueError, match="no length"):
            len(loader)


def test_collation_keeps_structure_and_dtypes():
    def sample(i):
        half = paddle.full([1], i + 0.5, "bfloat16")
        half.stop_gradient = False
        return {"x": (np.full(2, i, "float16"), half), "n": {"id": i, "w": i / 2}, "path": f"{i}.png"}

    (batch,) = io.DataLoader([sample(0), sample(1)], batch_size=2)
    tensors = [*batch["x"], batch["n"]["id"], batch["n"]["w"]]
    assert [t.dtype for t in tensors] == [paddle.float16, paddle.bfloat16, paddle.int64, paddle.float64]
    assert values(tensors) == [[[0, 0], [1, 1]], [[0.5], [1.5]], [0, 1], [0, 0.5]]
    assert (type(batch["x"]), batch["path"]) == (list, ["0.png", "1.png"])
    assert all(t.stop_gradient for t in tensors)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([{"x": np.ones(2)}, {"x": np.ones(3)}], r"sample\['x'\] has shape \[2\] in one sample and \[3\]"),
        ([(1, 2), (1,)], "length 2 in one sample and 1"),
        ([{"x": 1}, {"y": 1}], r"keys \['x'\] in one sample"),
        ([(1, None), (1, None)], r"sample\[1\] is a NoneType"),
    ],
)
def test_samples_that_cannot_be_batched_are_explained(samples, message):
    with pytest.raises((ValueError, TypeError), match=message):
        next(iter(io.DataLoader(samples, batch_size=2)))


def test_tensor_dataset_batches_are_copies_of_its_rows():
    x, y = paddle.arange(12, dtype="float32").reshape([6, 2]), np.arange(6)
    subset = io.Subset(io.TensorDataset([x, y]), [5, 0, 3])
    assert values(subset[0]) == [[10, 11], 5]
    (batch,) = io.DataLoader(subset, batch_sampler=[[2, 0]])
    assert values(batch) == [[[6, 7], [10, 11]], [3, 5]]
    batch[0].zero_()
    assert x.sum().item() == 66


def test_tensor_dataset_is_not_read_row_by_row(monkeypatch):
    dataset = io.TensorDataset([paddle.ones([4])])
    monkeypatch.setattr(paddle.Tensor, "__getitem__", None)
    assert values(next(iter(io.DataLoader(dataset, batch_size=4)))) == [[1, 1, 1, 1]]


def test_a_subclass_of_tensor_dataset_keeps_its_own_lookup():
    class Doubled(io.TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0] * 2

    assert values(io.DataLoader(Doubled([paddle.arange(3)]), batch_size=3)) == [[0, 2, 4]]


def test_batches_land_on_the_current_device_or_the_one_named():
    loader = io.DataLoader(range(2))
    with paddle.device.simulate("ascend910b"):
        assert str(next(loader()).place) == "Place(npu:0)"
    assert str(next(io.DataLoader(range(2), places=[paddle.CPUPlace()])()).place) == "Place(cpu)"


@pytest.mark.parametrize("seed", [paddle.seed, np.random.seed])
def test_either_seed_alone_fixes_the_shuffle(seed):
    paddle.seed(5)
    np.random.seed(5)

    def two_epochs(number):
        seed(number)
        loader = io.DataLoader(range(30), batch_size=30, shuffle=True)
        return values(loader) + values(loader)

    first, second = two_epochs(1)
    assert first != second and sorted(first) == sorted(second) == list(range(30))
    assert two_epochs(1) == [first, second] != two_epochs(2)


def test_paddles_seed_leaves_numpys_numbers_alone():
    np.random.seed(0)
    first = np.random.randn()
    paddle.seed(1)
    assert [first, *np.random.randn(2)] == np.random.RandomState(0).randn(3).tolist()


def test_random_samplers():
    paddle.seed(0)
    np.random.seed(0)
    assert len(set(io.RandomSampler(range(9), num_samples=5))) == 5
    assert set(io.RandomSampler(range(2), True, 50)) == {0, 1}
    assert list(io.RandomSampler(range(2), generator=iter([1, 1, 0]))) == [1, 1]
    assert sorted(io.SubsetRandomSampler([7, 3, 5])) == [3, 5, 7]
    counts = collections.Counter(io.WeightedRandomSampler(paddle.to_tensor([1.0, 0.0, 3.0]), 4000))
    assert counts == {0: pytest.approx(1000, abs=100), 2: pytest.approx(3000, abs=100)}
    assert sorted(io.WeightedRandomSampler([1, 0, 9], 2, replacement=False)) == [0, 2]


def test_ranks_share_out_each_batch():
    shares = [io.DistributedBatchSampler(range(7), 3, 2, rank) for rank in range(2)]
    assert [list(share) for share in shares] == [[[0, 1, 2], [6]], [[3, 4, 5], [0]]]
    assert list(io.DistributedBatchSampler(range(3), 2)) == [[0, 1], [2]]


def test_the_epoch_decides_a_distributed_shuffle():
    sampler = io.DistributedBatchSampler(range(20), 4, shuffle=True)
    first, second = list(sampler), list(sampler)
    sampler.set_epoch(0)
    assert list(sampler) == first != second


@pytest.mark.parametrize(("lengths", "counts"), [([7, 3], [7, 3]), ([0.35, 0.35, 0.3], [4, 3, 3])])
def test_random_split(lengths, counts):
    def split():
        paddle.seed(0)
        return [list(part) for part in io.random_split(range(10, 20), lengths)]

    assert [len(part) for part in split()] == counts and split() == split()
    assert sorted(sample for part in split() for sample in part) == list(range(10, 20))


def test_joined_datasets():
    joined = io.ConcatDataset(["ab", "", "cde"])
    assert (list(joined), joined[-4]) == (list("abcde"), "b")
    assert io.ComposeDataset([[(1, 2)], [3]])[0] == (1, 2, 3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: io.DataLoader(range(4), 2), "write batch_size=2"),
        (lambda: io.DataLoader(range(4), batch_size=0), "batch_size must be a positive"),
        (lambda: io.DataLoader(range(4), batch_sampler=[[0]], shuffle=True), "leave out"),
        (lambda: io.DataLoader(Stream(), shuffle=True), "its own order"),
        (lambda: io.DataLoader([], shuffle=True), "empty"),
        (lambda: io.TensorDataset([paddle.ones([2]), paddle.ones([3])]), r"lengths \[2, 3\]"),
        (lambda: io.TensorDataset(paddle.ones([2, 2])), "expected a list"),
        (lambda: io.BatchSampler(), "either a dataset or a sampler"),
        (lambda: io.RandomSampler(range(2), num_samples=3), "replacement=True"),
        (lambda: list(io.WeightedRandomSampler([1, np.nan], 1)), "finite"),
        (lambda: io.DistributedBatchSampler(range(4), 2, 2, 2), "from 0 to 1"),
        (lambda: io.random_split(range(4), [5, -1]), "add up to 4"),
        (lambda: io.ConcatDataset([Stream()]), "no part may be"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()
