"""What each rank runs: `mpiexec -n 2 minitensor run torch_rank_checks.py FOLDER [check ...]`."""

import contextlib
import copy
import os
import sys
import warnings

import pytest
import torch
import torch.distributed as dist
import torch_npu
from apex import amp, optimizers, parallel
from checking import check, run, same_bits_everywhere
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.data.distributed import DistributedSampler

from minitensor import UpstreamWarning, testing
from minitensor.amp import diagnose

RANK, LOCAL_RANK, SIZE = (int(os.environ[name]) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE"))


@contextlib.contextmanager
def backend(name):
    dist.destroy_process_group()
    try:
        dist.init_process_group(name, rank=RANK, world_size=SIZE)
        yield
    finally:
        if dist.is_initialized():
            dist.destroy_process_group()
        dist.init_process_group()


# ---- Collectives


@check(("gloo", "cpu"), ("nccl", "cuda"), ("hccl", "npu"))
def collectives(name, device):
    def mine(dtype=torch.float16):
        return torch.tensor([RANK + 2, 1 - 4 * RANK], dtype=dtype, device=f"{device}:{LOCAL_RANK}")

    with backend(name):
        assert (dist.get_rank(), dist.get_world_size(), dist.get_backend()) == (RANK, 2, name)
        results = {"SUM": [5, -2], "AVG": [2.5, -1], "PRODUCT": [6, -3], "MIN": [2, -3], "MAX": [3, 1]}
        for op, expected in results.items():
            assert dist.all_reduce(x := mine(), getattr(dist.ReduceOp, op), dist.group.WORLD) is None
            assert x.tolist() == expected
        assert dist.broadcast(x := mine(torch.int64), src=1, async_op=True).wait() and x.tolist() == [3, -3]
        dist.reduce(x := mine(), dst=1)
        assert x.tolist() == [[2, 1], [5, -2]][RANK]
        dist.all_gather(parts := [mine(), mine()], mine())
        dist.all_gather(firsts := [mine()[:1], mine()[:1]], mine()[0])
        dist.all_gather_into_tensor(whole := torch.cat([mine(), mine()]), mine())
        assert torch.cat(parts).tolist() == whole.tolist() == [2, 1, 3, -3]
        assert torch.cat(firsts).tolist() == [2, 3]
        dist.all_gather_object(objects := [None, None], {"rank": RANK})
        dist.broadcast_object_list(message := [RANK + 7])
        assert (objects, message) == ([{"rank": 0}, {"rank": 1}], [7])
        dist.barrier(dist.new_group([0, 1], backend="gloo"))


@check()
def one_rank_gathers_tensors_and_objects():
    mine = torch.tensor([RANK + 2.0], requires_grad=True) * 2
    parts, objects = ([torch.zeros(1), torch.zeros(1)], [None, None]) if RANK else (None, None)
    dist.gather(mine, parts, dst=1)
    dist.gather_object({"loss": mine}, objects, dst=1)
    assert not RANK or [each.item() for each in parts] == [each["loss"].item() for each in objects] == [4, 6]


@check()
def spawn_gives_each_rank_its_own_call():
    calls = []
    torch.multiprocessing.spawn(lambda *args: calls.append(args), ("x",), nprocs=2)
    assert calls == [(RANK, "x")]


@check()
def the_apex_wrapper_shares_parameters_and_gradients_but_no_buffers():
    layer = nn.Linear(1, 1, bias=False)
    nn.init.constant_(layer.weight, RANK + 5)
    layer.register_buffer("own", torch.tensor(RANK))
    parallel.DistributedDataParallel(layer, delay_allreduce=True)(torch.tensor([RANK + 1.0])).backward()
    assert (layer.weight.item(), layer.weight.grad.item(), layer.own.item()) == (5, 1.5, RANK)


@check()
def mistakes_are_named():
    with pytest.raises(RuntimeError, match=r"float32\[2\], SUM.*rank 1.*float32\[3\]"):
        dist.all_reduce(torch.ones(2 + RANK))
    with pytest.raises(RuntimeError, match=r"weight float32\[2, 2\].*float32\[3, 2\]"):
        DDP(nn.Linear(2, 2 + RANK))
    with backend("nccl"), pytest.warns(UpstreamWarning, match="real nccl backend refuses"):
        dist.all_reduce(torch.ones(1))


# ---- DistributedDataParallel


class Gated(nn.Module):
    """The gradient of each weight that is used is `x`."""

    def __init__(self):
        super().__init__()
        self.a, self.b = (nn.Parameter(torch.tensor(RANK + 1.0)) for _ in range(2))
        self.register_buffer("count", torch.tensor(RANK))
        self.register_buffer("mask", torch.ones(()))

    def forward(self, x, used="ab"):
        self.count += 10 * (RANK + 1)
        return sum(getattr(self, name) * self.mask * x for name in used)


def gradients(model):
    return [None if p.grad is None else p.grad.item() for p in model.parameters()]


@check()
def wrapping_copies_rank_0_under_module_keys():
    model = DDP(Gated())
    state = {key: value.item() for key, value in model.state_dict().items()}
    assert state == {"module.a": 1, "module.b": 1, "module.count": 0, "module.mask": 1}
    (model(RANK + 1.0) + model(1.0)).backward()  # the second broadcast leaves the saved mask alone
    assert (gradients(model), model.module.count.item()) == ([2.5, 2.5], [20, 30][RANK])

    twin = copy.deepcopy(model)
    twin.zero_grad()
    twin(RANK + 1.0).backward()
    assert (gradients(twin), gradients(model)) == ([1.5, 1.5], [2.5, 2.5])

    with pytest.warns(FutureWarning):
        model = DDP(Gated(), broadcast_buffers=False)
    model(1.0).backward()
    assert (model.module.a.item(), model.module.count.item()) == (1, [10, 21][RANK])


@check()
def no_sync_and_unused_parameters():
    model = DDP(Gated())
    with model.no_sync():
        model(RANK + 1.0).backward()
    assert gradients(model) == [RANK + 1] * 2
    model(10.0 * RANK).backward()
    assert gradients(model) == [6.5] * 2
    with pytest.warns(UpstreamWarning, match="rank 1 got no gradient for b"):
        model(1.0, ["ab", "a"][RANK]).backward()

    model = DDP(Gated(), find_unused_parameters=True)
    model(4.0, ["ab", "a"][RANK]).backward()
    assert gradients(model) == [4, 2]


@check(("float32",), ("float16",))
def sync_batch_norm_matches_the_whole_batch(dtype):
    torch.manual_seed(0)
    x, grad = (torch.randn(7, 3, 5, device="cuda").mul(2).add(1).to(getattr(torch, dtype)) for _ in range(2))
    alone, own = nn.Sequential(nn.BatchNorm1d(3)).cuda(), [slice(0, 2), slice(2, 7)][RANK]
    nn.init.normal_(alone[0].weight)
    together = DDP(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone)))
    part = x[own].clone().requires_grad_()
    expected, result = alone(x.requires_grad_()), together(part)
    expected.backward(grad)
    result.backward(grad[own])
    assert_close((result, part.grad), (expected[own], x.grad[own]))
    assert_close([2 * p.grad for p in together.parameters()], [p.grad for p in alone.parameters()])
    assert_close(together.module.state_dict(), alone.state_dict())
    assert same_bits_everywhere(together.buffers())
    if RANK:  # evaluation sends nothing
        assert_close(together.module.eval()(x), alone.eval()(x))


# ---- Training

WAYS = "torch_npu", "torch_npu+fused", "O1", "O2", "O2+fused", "O1+combine_ddp", "O2+combine_ddp"
CASES = [("gpu", "torch"), ("gpu", "O2"), *((p, way) for p in ("ascend910a", "ascend910b") for way in WAYS)]


class Trainer:
    def __init__(self, way, together=True):
        torch.manual_seed(RANK if together else 0)
        self.device = "cuda" if torch.cuda.is_available() else "npu"
        self.model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(64, 3))
        self.model.to(f"{self.device}:{LOCAL_RANK}")
        self.apex, combine = way[0] == "O", "combine_ddp" in way
        fused = (optimizers if self.apex else torch_npu.optim).NpuFusedSGD
        self.optimizer = (fused if "fused" in way else torch.optim.SGD)(self.model.parameters(), 0.05, 0.9)
        if self.apex:
            options = {"combine_grad": combine, "combine_ddp": combine and together, "verbosity": 0}
            amp.initialize(self.model, self.optimizer, opt_level=way[:2], dynamic_init_scale=1024, **options)
        else:
            kind = torch.amp.GradScaler if way == "torch" else torch_npu.npu.amp.GradScaler
            self.scaler = kind(init_scale=1024)
        if together and not combine:
            self.model = DDP(self.model, device_ids=[LOCAL_RANK], bucket_cap_mb=1e-4)

        generator = torch.Generator().manual_seed(2)
        images, labels = torch.randn(64, 1, 6, 6, generator=generator), torch.arange(64) % 3
        data = TensorDataset(images, labels)
        sampler = DistributedSampler(data, shuffle=False) if together else None
        self.batches = list(DataLoader(data, 8 if together else 16, sampler=sampler))

    def step(self, index):
        images, labels = (each.to(f"{self.device}:{LOCAL_RANK}") for each in self.batches[index])
        self.optimizer.zero_grad()
        with torch.autocast(self.device, enabled=not self.apex):
            loss = nn.functional.cross_entropy(self.model(images), labels)
        with contextlib.redirect_stdout(None):
            if self.apex:
                with amp.scale_loss(loss, self.optimizer) as scaled:
                    scaled.backward()
                self.optimizer.step()
            else:
                self.scaler.scale(loss).backward()
                next(self.model.parameters()).grad.norm().item()  # a NaN from another rank is no finding
                self.scaler.step(self.optimizer)
                self.scaler.update()
        return self.weights()

    def weights(self):
        return torch.cat([p.detach().float().flatten() for p in self.model.parameters()])

    def scale(self):
        return amp.state_dict()["loss_scaler0"]["loss_scale"] if self.apex else self.scaler.get_scale()


@check(*CASES)
def two_halves_match_the_whole_batch(profile, way):
    with testing.isolated(profile, seed=RANK):
        alone = Trainer(way, together=False)
        start, expected = alone.weights(), [alone.step(index) for index in range(4)][-1]
        together = Trainer(way)
        assert_close([together.step(index) for index in range(4)][-1], expected, rtol=0, atol=1e-3)
        assert (expected - start).abs().max() > 0.02
        assert same_bits_everywhere([*together.model.parameters(), *amp.master_params(together.optimizer)])


@check(*CASES, ("ascend910b-saturate", "torch_npu"), ("ascend910b-saturate", "O2"))
def one_overflow_skips_the_step_everywhere(profile, way):
    with testing.isolated(profile, seed=RANK):
        trainer = Trainer(way)
        with diagnose() as report, testing.inject_overflow(1, rank=1):
            first, second, third = (trainer.step(index) for index in range(3))
        assert torch.equal(first, second) and not torch.equal(second, third)
        assert trainer.scale() == 512 and same_bits_everywhere([third])
        assert [finding.kind for finding in report.findings] == ["scale_search"] * RANK, str(report)


@check()
def torchs_own_scaler_warns_where_its_ranks_would_part():
    with testing.isolated("ascend910a"), warnings.catch_warnings(record=True, action="always") as said:
        weight, scaler = torch.ones(1, device="npu", requires_grad=True), torch.amp.GradScaler("npu", 1024)
        scaler.scale(weight.half().float().sum() * 1000**RANK).backward()
        scaler.step(torch.optim.SGD([weight], 1))
    assert weight.item() == 1 and [each.category for each in said] == [UpstreamWarning] * (RANK == 0)


@check()
def the_doctor_sees_ranks_part_even_after_the_group_ends():
    with testing.isolated("ascend910b"), backend("hccl"):
        trainer = Trainer("O2")
        with diagnose() as report:
            with trainer.model.no_sync(), testing.inject_overflow(0, rank=1):
                trainer.step(0)
                trainer.step(1)
            dist.destroy_process_group()
    scales, weights = (finding for finding in report.findings if finding.kind == "rank_divergence")
    assert "1024, 512" in scales.message and "module.0.weight on rank 1" in weights.message
    assert (weights.layer, weights.file) == ("module.0", __file__)
    assert "DistributedDataParallel" in weights.message


if __name__ == "__main__":
    dist.init_process_group()
    run(*sys.argv[1:])
