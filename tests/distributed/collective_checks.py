"""What each rank checks of collectives and groups. `rank_checks.py` runs these with its own."""

import functools
import pickle
import types

import numpy as np
import pytest
from checking import check
from numpy.testing import assert_allclose, assert_array_equal

import minitensor as paddle
import minitensor.distributed as dist
from minitensor import _world, nn
from minitensor.distributed import fleet

RANK, SIZE = dist.get_rank(), dist.get_world_size()


@check()
def reductions():
    values = np.random.default_rng(0).integers(-4, 5, (SIZE, 3, 5))  # exact in every dtype
    rules = {"SUM": np.sum, "MAX": np.max, "MIN": np.min, "PROD": np.prod}
    for dtype in "float16", "bfloat16", "float32", "float64", "int8", "int32", "int64", "bool":
        everyones = values.astype(bool) if dtype == "bool" else values
        for name, rule in rules.items():
            x = paddle.to_tensor(everyones[RANK]).astype(dtype)
            dist.all_reduce(x, getattr(dist.ReduceOp, name)).wait()
            assert x.tolist() == rule(everyones, 0).astype(everyones.dtype).tolist(), (dtype, name)
    for dtype, rounding in ("float32", np.asarray), ("int64", np.trunc):
        x = paddle.to_tensor(values[RANK]).astype(dtype)
        dist.all_reduce(x, dist.ReduceOp.AVG)
        assert_allclose(x, rounding(values.mean(0)), atol=1e-6)


@check()
def spawn_calls_the_function_once_on_each_rank():
    calls = []
    dist.spawn(calls.append, [RANK])
    dist.spawn(calls.append, ["again"], nprocs=SIZE)
    assert calls == [RANK, "again"]


@check()
def halves_add_in_rank_order():
    values = np.random.default_rng(1).normal(size=(SIZE, 5001)).astype("float16")
    with paddle.device.simulate("ascend910b", order_seed=RANK), paddle.amp.auto_cast(level="O2"):
        half, single = paddle.to_tensor(values[RANK]), paddle.full([1], 1 + 2**-20)
        dist.all_reduce(half)
        dist.all_reduce(single)
    assert_array_equal(half.numpy(), functools.reduce(np.add, values), strict=True)
    assert single.item() == SIZE * (1 + 2**-20)


@check()
def halves_travel_as_two_bytes():
    sent, send = [], _world.all_to_all
    model = dist.DataParallel(paddle.amp.decorate(nn.Linear(9, 10), level="O2"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_world, "all_to_all", lambda rows: sent.append(rows.nbytes) or send(rows))
        model(paddle.ones([1, 9], "float16")).sum().backward()
    assert sent == [2 * 100]


@check(("ascend910a", "65504"), ("ascend910b", "inf"))
def a_sum_that_overflows_raises_every_flag(profile, expected):
    with paddle.device.simulate(profile):
        mean, total = (paddle.to_tensor([60000, 1], "float16") for _ in range(2))
        dist.all_reduce(mean, dist.ReduceOp.AVG)
        assert (mean.tolist(), paddle.device.get_float_status()) == ([60000, 1], False)
        dist.all_reduce(total)
        assert (total.tolist(), paddle.device.get_float_status()) == ([float(expected), 2], True)


@check()
def any_shape_and_layout():
    for shape in [], [0], [1], [2, 0, 3]:
        x, y, parts = paddle.full(shape, RANK + 1.0), paddle.full(shape, RANK + 1.0), []
        dist.all_gather(parts, x)
        dist.all_reduce(x)
        dist.broadcast(y, 1)
        for result, value in zip([*parts, x, y], [1, 2, 3, 2], strict=True):
            assert_array_equal(result.numpy(), np.full(shape, value, "float32"), strict=True)
    base = paddle.arange(6).reshape([2, 3])
    dist.all_reduce(base.T[1:])
    assert base.tolist() == [[0, 2, 4], [3, 8, 10]]


@check()
def gather_reduce_and_objects():
    x = paddle.full([2], RANK + 1, "bfloat16")
    ready, whole = [paddle.zeros_like(x), paddle.zeros_like(x)], paddle.zeros([4], "bfloat16")
    dist.all_gather(list(ready), x)
    dist.all_gather(whole, x)
    dist.reduce(x, dst=1)
    assert [each.tolist() for each in ready] == [[1, 1], [2, 2]] and whole.tolist() == [1, 1, 2, 2]
    assert x.tolist() == [[1, 1], [3, 3]][RANK]

    objects, message = [], [{"rank": RANK}, None]
    dist.all_gather_object(objects, "x" * RANK)
    dist.broadcast_object_list(message, 1)
    assert (objects, message) == (["", "x"], [{"rank": 1}, None])
    assert (_world.anywhere(RANK == 1), _world.anywhere(False)) == (True, False)


class Counting:
    """A communicator that, like MPI before version 4, cannot count past a limit."""

    def __init__(self, channel):
        self.channel = channel

    def __getattr__(self, name):
        def call(*args):
            for arg in args:
                assert arg.nbytes <= 50 if isinstance(arg, np.ndarray) else len(pickle.dumps(arg)) < 150
            return member(*args)

        return call if callable(member := getattr(self.channel, name)) else member


@check()
def long_messages_go_in_pieces():
    values = np.random.default_rng(2).integers(-9, 9, (SIZE, 7, 11)).astype("float32")
    total, copied, parts = paddle.to_tensor(values[RANK]), paddle.to_tensor(values[RANK]), []
    objects, message = [], [values[RANK]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_world, "_MOST_BYTES", 50)
        patch.setattr(_world, "_channel", Counting(_world._channel))
        dist.all_gather(parts, total)
        dist.all_reduce(total)
        dist.broadcast(copied, 1)
        dist.all_gather_object(objects, "x" * 999 * RANK)
        dist.broadcast_object_list(message, 1)
        with pytest.raises(RuntimeError, match="out of step"):
            dist.all_gather_object([], "x" * 999) if RANK else dist.barrier()
    assert_array_equal([*parts, total, copied, *message], [*values, values.sum(0), values[1], values[1]])
    assert objects == ["x" * 999 * rank for rank in range(SIZE)]


@check()
def the_group_can_end_and_begin_again():
    dist.destroy_process_group()
    assert not dist.is_initialized()
    group = dist.init_parallel_env()
    dist.barrier(group)
    assert (group.rank, group.nranks, dist.ParallelEnv().dev_id, dist.get_backend()) == (RANK, 2, RANK, "MPI")


@check()
def mismatches_are_named_on_every_rank():
    x = paddle.ones([2])
    first, second = (dist.DataParallel(nn.Linear(2, 2)) for _ in range(2))
    second._layers.bias.stop_gradient = RANK == 1
    for call, message in [
        (lambda: dist.all_reduce(paddle.ones([2 + RANK])), r"float32\[2\], SUM.*rank 1.*float32\[3\]"),
        (lambda: dist.all_gather([], x.astype(["int32", "float32"][RANK])), r"int32\[2\].*float32\[2\]"),
        (lambda: dist.all_reduce(x, op=RANK), "SUM.*MAX"),
        (lambda: dist.broadcast(x, RANK), "from rank 0.*from rank 1"),
        (lambda: dist.barrier() if RANK else first(x).sum().backward(), "gradient averaging.*barrier"),
        (lambda: [first, second][RANK](x).sum().backward(), "averaging of model.*averaging of model"),
        (lambda: second(x).sum().backward(), "rank 0 has trainable bias.*rank 1 has nothing more"),
        (lambda: dist.DataParallel(nn.Linear(2, 2 + RANK)), r"weight float32\[2, 2\].*float32\[2, 3\]"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            call()
    assert x.tolist() == [1, 1]


@check()
def any_object_that_pickles_travels():
    objects = [types.SimpleNamespace(rank=RANK), paddle.full([1], RANK, "float16")]
    dist.broadcast_object_list(objects, 1, dist.new_group())
    assert (objects[0].rank, objects[1].item(), objects[1].dtype) == (1, 1, paddle.float16)


@check()
def a_group_of_one_leaves_the_others_out():
    hcg = fleet.init(is_collective=True).get_hybrid_communicate_group()
    x, alone = paddle.full([1], RANK + 1), hcg.get_model_parallel_group()
    with pytest.warns(UserWarning, match="group of one"):
        dist.all_reduce(x, group=alone)
    with pytest.raises(ValueError, match="alone cannot communicate"):
        dist.all_gather([], x, alone)
    assert (x.item(), alone.ranks, hcg.get_data_parallel_rank()) == (RANK + 1, [RANK], RANK)
    dist.all_reduce(x, group=hcg.get_data_parallel_group())
    dist.destroy_process_group(dist.new_group([0, 1]))
    assert x.item() == 3 and dist.parallel_helper._is_parallel_ctx_initialized()
