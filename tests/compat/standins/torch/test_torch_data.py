"""torch.utils.data: random orders, streams and the fast path. The peer tests compare collation."""

import collections

import numpy as np
import pytest
import torch
from torch.utils import data


def seeded():
    return torch.Generator().manual_seed(3)


ORDERS = {
    "loader": lambda g: torch.cat(list(data.DataLoader(range(20), 8, shuffle=True, generator=g))).tolist(),
    "subset": lambda g: list(data.SubsetRandomSampler(range(20), g)),
    "weighted": lambda g: list(data.WeightedRandomSampler([1] * 20 + [0], 20, False, g)),
    "split": lambda g: [each for part in data.random_split(range(20), [0.75, 0.25], g) for each in part],
}


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_an_order_follows_its_generator_or_else_the_seed(order):
    state = torch.get_rng_state()
    assert order(seeded()) == order(seeded()) != sorted(order(seeded())) == list(range(20))
    assert torch.equal(state, torch.get_rng_state())
    passes = []
    for numpys in 0, 1:
        torch.manual_seed(0)
        np.random.seed(numpys)
        passes.append([order(None), order(None)])
    assert passes[0] == passes[1] and passes[0][0] != passes[0][1]


def test_ranks_share_out_a_shuffled_dataset():
    samplers = [data.DistributedSampler(range(9), 2, rank) for rank in (0, 1)]
    first = list(samplers[0])
    assert len(first) == 5 and {*first, *samplers[1]} == set(range(9))
    samplers[0].set_epoch(1)
    assert list(samplers[0]) != first


def test_a_stream_is_read_once_whatever_the_workers():
    class Stream(data.IterableDataset):
        def __iter__(self):
            assert data.get_worker_info() is None
            return iter(range(5))

    loader = data.DataLoader(Stream() + Stream(), 4, num_workers=2, pin_memory=True, drop_last=True)
    assert [batch.tolist() for batch in list(loader)] == [[0, 1, 2, 3], [4, 0, 1, 2]]
    with pytest.raises(TypeError):
        len(loader)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_batches_of_tensors_keep_their_device_and_graph(requires_grad):
    x = torch.arange(4.0, device="npu", requires_grad=requires_grad)
    (batch,) = next(iter(data.DataLoader(data.Subset(data.TensorDataset(x), [3, 1]), 2)))
    assert (batch.tolist(), batch.device, batch.requires_grad) == ([3, 1], x.device, requires_grad)


def test_named_tuples_and_a_collate_function():
    Pair = collections.namedtuple("Pair", "x y")
    samples = [Pair(1, "a"), Pair(2, "b")]
    assert next(iter(data.DataLoader(samples, 2))).y == ("a", "b")
    assert list(data.DataLoader(samples, 2, collate_fn=tuple)) == [tuple(samples)]


def test_a_loader_keeps_its_options_and_warns_of_late_changes():
    loader = torch.utils.data.DataLoader(range(4), num_workers=2, persistent_workers=True, timeout=3)
    options = "prefetch_factor persistent_workers timeout worker_init_fn multiprocessing_context in_order"
    assert [getattr(loader, name) for name in options.split()] == [2, True, 3, None, None, True]
    with pytest.warns(UserWarning, match="batch_size attribute should not be set"):
        loader.batch_size = 2


def test_a_dataset_may_fetch_whole_batches():
    class Tens(torch.utils.data.Dataset):
        def __getitems__(self, indices):
            return [10 * index for index in indices]

    loader = torch.utils.data.DataLoader(torch.utils.data.Subset(Tens(), [3, 1, 2]), 2)
    assert [batch.tolist() for batch in loader] == [[30, 10], [20]]
