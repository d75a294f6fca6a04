"""torch.distributed in one process. `tests/distributed` has the checks on several ranks."""

import os

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DistributedSampler

from minitensor import UpstreamWarning


@pytest.fixture(autouse=True)
def _no_group(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    yield
    if dist.is_initialized():
        dist.destroy_process_group()


def test_one_process_is_a_group_of_one():
    assert dist.is_available() and not dist.is_initialized() and "RANK" not in os.environ
    dist.init_process_group("cpu:gloo,cuda:nccl", init_method="env://", rank=0, world_size=1)
    assert (dist.get_rank(), dist.get_world_size(), os.environ["LOCAL_RANK"]) == (0, 1, "0")
    x, parts = torch.tensor([1.0, 2.0]), [torch.zeros(2)]
    dist.all_reduce(x, dist.ReduceOp.AVG)
    dist.all_gather(parts, x)
    assert parts[0].tolist() == [1, 2]

    plain = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)).cuda()
    batch = torch.randn(4, 2)
    expected = plain(batch.cuda())
    model = DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(plain), device_ids=[0])
    assert type(model.module[1]) is nn.SyncBatchNorm and torch.equal(model(batch), expected)
    assert list(model.state_dict()) == [f"module.{key}" for key in plain.state_dict()]


def test_a_call_before_init_process_group():
    for call in dist.get_rank, dist.barrier, lambda: DistributedDataParallel(nn.Linear(1, 1)):
        with pytest.raises(ValueError, match="has not been initialized"):
            call()
    with pytest.warns(UpstreamWarning, match="init_process_group"):
        assert list(DistributedSampler(range(3), shuffle=False)) == [0, 1, 2]


def test_a_size_that_no_mpi_launcher_gave_is_refused():
    with pytest.raises(RuntimeError, match=r"world_size is 2.*mpiexec"):
        dist.init_process_group("gloo", rank=0, world_size=2)
    os.environ["WORLD_SIZE"] = "4"
    with pytest.raises(RuntimeError, match=r"world_size is 4.*mpiexec"):
        dist.init_process_group("gloo")
    assert not dist.is_initialized()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: dist.init_process_group("gloo"), ValueError, "twice"),
        (lambda: dist.new_group(backend="ncl"), ValueError, "Unknown backend"),
        (lambda: dist.new_group([0, 1]), NotImplementedError, "only some"),
        (lambda: dist.all_reduce(torch.ones(1), "sum"), TypeError, "ReduceOp"),
        (lambda: dist.broadcast(torch.ones(1), 1), ValueError, "rank from 0 to 0"),
        (lambda: dist.all_gather([], torch.ones(1)), RuntimeError, "each of 1 ranks"),
        (lambda: dist.all_reduce(1.0), TypeError, "torch.tensor"),
        (lambda: dist.gather(torch.ones(1)), ValueError, "rank 0, and no other"),
        (lambda: torch.multiprocessing.spawn(print, nprocs=2), RuntimeError, "mpiexec -n 2"),
        (lambda: dist.send(torch.ones(1), 1), NotImplementedError, "does not have torch.distributed.send"),
        (lambda: DistributedDataParallel(nn.ReLU()), RuntimeError, "not needed"),
        (lambda: DistributedDataParallel(nn.Linear(1, 1), [0]), ValueError, "on the CPU"),
    ],
)
def test_mistakes(call, error, words):
    dist.init_process_group("gloo")
    with pytest.raises(error, match=words):
        call()


def test_the_sampler_shares_one_order_out_and_changes_it_with_the_epoch():
    def shares(epoch, **options):
        samplers = [DistributedSampler(range(11), 3, rank, **options) for rank in range(3)]
        return [sampler.set_epoch(epoch) or list(sampler) for sampler in samplers]

    padded, cut = shares(0), shares(0, drop_last=True)
    assert [len(each) for each in padded + cut] == [4, 4, 4, 3, 3, 3]
    assert set().union(*padded) == set(range(11)) and len(set().union(*cut)) == 9
    assert shares(0) == padded != shares(1) == shares(0, seed=1)
