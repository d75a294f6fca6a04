"""What each rank checks of training: `mpiexec -n 2 python rank_checks.py FOLDER [check ...]`."""

import contextlib
import copy
import sys

import collective_checks  # noqa: F401 (one launch serves both files)
import numpy as np
import pytest
from checking import check, run, same_bits_everywhere
from numpy.testing import assert_allclose, assert_array_equal

import minitensor as paddle
import minitensor.distributed as dist
from minitensor import _world, nn, testing
from minitensor.distributed import fleet

RANK, SIZE = dist.get_rank(), dist.get_world_size()


# ---- Averaging


class Gated(nn.Layer):
    """The gradient of each weight that is used is `x`."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = (nn.Parameter(paddle.ones([])) for _ in range(3))

    def forward(self, x, used="abc"):
        return sum((getattr(self, name) * x for name in used), paddle.to_tensor(0.0, stop_gradient=False))


def gradients(model):
    return [None if p.grad is None else p.grad.item() for p in model.parameters()]


@check()
def wrapping_copies_rank_0():
    paddle.seed(RANK)
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1D(4), nn.Linear(4, 1))
    model.register_buffer("count", paddle.to_tensor(RANK))
    model[2].weight.no_sync = True
    model(paddle.randn([5, 3]))
    own = copy.deepcopy(model.state_dict())
    everyones = _world.gathered({key: tensor.numpy() for key, tensor in own.items()})
    for key, tensor in dist.DataParallel(model).state_dict().items():
        assert_array_equal(tensor, everyones[RANK if key == "2.weight" else 0][key])


@check(("0",), ("25",))
def no_sync_waits_for_the_next_pass(megabytes):
    model = dist.DataParallel(Gated(), comm_buffer_size=int(megabytes))
    with model.no_sync():
        model(RANK + 1.0).backward()
    assert gradients(model) == [RANK + 1] * 3
    model(10.0 * RANK).backward()
    assert gradients(model) == [1.5 + 5] * 3


@check()
def one_rank_may_evaluate_or_take_a_gradient_alone():
    model = dist.DataParallel(Gated())
    if RANK == 0:
        with paddle.no_grad():
            model(1.0)
        assert paddle.grad(model(4.0), model.parameters())[0].item() == 4
    model(RANK + 1.0).backward()
    assert gradients(model) == [1.5] * 3


@check()
def unused_parameters_count_as_zeros():
    model = dist.DataParallel(Gated(), find_unused_parameters=True)
    model(RANK + 1.0, ["a", "ab"][RANK]).backward()
    assert gradients(model) == [1.5, 1, None]
    model.clear_gradients()
    model(4.0, ["", "c"][RANK]).backward()
    assert gradients(model) == [0, 0, 2]

    model = dist.DataParallel(Gated())
    with pytest.warns(paddle.UpstreamWarning, match="rank 1 got no gradient for b.*find_unused_parameters"):
        model(4.0, ["abc", "ac"][RANK]).backward()
    assert gradients(model) == [4, 2, 4]


@check()
def every_backward_pass_is_averaged():
    model = dist.DataParallel(Gated())
    first, second = model(RANK + 1.0), model(RANK + 3.0)
    first.backward()
    with pytest.warns(paddle.UpstreamWarning, match="second backward pass"):
        second.backward()
    assert gradients(model) == [1.5 + 3.5] * 3


@check()
def a_loss_may_leave_by_a_side_door_and_be_recomputed():
    model, losses = dist.DataParallel(Gated()), []
    model._layers.register_forward_post_hook(lambda layer, inputs, loss: losses.append(loss) or "hidden")
    model(RANK + 1.0)
    losses[0].backward()
    assert gradients(model) == [1.5] * 3

    model = dist.DataParallel(Gated())
    dist.fleet.utils.recompute(model, paddle.to_tensor(RANK + 1.0, stop_gradient=False)).backward()
    assert gradients(model) == [1.5] * 3


# ---- Training

LEVELS = "O0", "O1", "O2", "O2+master_grad"


class Trainer:
    def __init__(self, level, wrap):
        paddle.seed(RANK if wrap else 0)
        self.model = nn.Sequential(nn.Conv2D(1, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(64, 3))
        self.optimizer = paddle.optimizer.Momentum(0.05, parameters=self.model.parameters())
        self.level, self.scaler = level[:2], paddle.amp.GradScaler(init_loss_scaling=1024)
        if self.level == "O2":
            paddle.amp.decorate(self.model, self.optimizer, "O2", master_grad="master_grad" in level)
        if wrap:
            self.model = dist.DataParallel(self.model, comm_buffer_size=1e-4)

    def step(self, images, labels, boost=1.0):
        with paddle.amp.auto_cast(self.level != "O0", level=self.level):
            loss = nn.functional.cross_entropy(self.model(images), labels)
        self.scaler.scale(loss * boost).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.clear_grad()

    def weights(self):
        return np.concatenate([np.asarray(p, "float64").ravel() for p in self.model.parameters()])

    def scale(self):
        return self.scaler.state_dict()["scale"].item()


def batches(shared):
    rng = np.random.default_rng(2)
    tensors = rng.normal(size=(64, 1, 6, 6)).astype("float32"), rng.integers(0, 3, 64)
    data = paddle.io.TensorDataset([paddle.to_tensor(each) for each in tensors])
    if shared:
        return paddle.io.DataLoader(data, batch_sampler=paddle.io.DistributedBatchSampler(data, 8))
    return paddle.io.DataLoader(data, batch_size=16)


@check(*[(profile, level) for profile in ("gpu", "ascend910a") for level in LEVELS])
def two_halves_match_the_whole_batch(profile, level):
    with paddle.device.simulate(profile, order_seed=RANK):
        alone, together = Trainer(level, wrap=False), Trainer(level, wrap=True)
        start = alone.weights()
        for whole, half in zip(batches(shared=False), batches(shared=True), strict=True):
            alone.step(*whole)
            together.step(*half)
        assert same_bits_everywhere(together.model.parameters())
        assert np.abs(alone.weights() - start).max() > 0.05
        tolerance = 1e-6 if (profile, level) == ("gpu", "O0") else 1e-3
        assert_allclose(together.weights(), alone.weights(), rtol=0, atol=tolerance)


@check(
    *[(p, level) for p in ("gpu", "ascend910b", "ascend910b-saturate", "ascend910a") for level in LEVELS[1:3]]
)
def one_overflow_skips_the_step_everywhere(profile, level):
    with paddle.device.simulate(profile), contextlib.redirect_stdout(None):
        trainer, (first, second, third, _) = Trainer(level, wrap=True), batches(shared=True)
        trainer.step(*first)
        before = trainer.weights()
        trainer.step(*second, boost=[1.0, 1e4][RANK])
        assert_array_equal(trainer.weights(), before)
        assert trainer.scale() == 512
        trainer.step(*third)
        assert trainer.scale() == 512 and (trainer.weights() != before).any()
        assert same_bits_everywhere(trainer.model.parameters())


@check(("gpu",), ("ascend910a",))
def an_injected_overflow_picks_its_rank_and_the_doctor_stays_quiet(profile):
    with paddle.device.simulate(profile), contextlib.redirect_stdout(None):
        trainer, weights = Trainer("O2", wrap=True), []
        with paddle.amp.diagnose() as report, testing.inject_overflow(1, rank=1):
            if RANK == 0:  # a model of its own, which it only evaluates
                nn.Linear(2, 2)(paddle.ones([2]))
            for batch in batches(shared=True):
                trainer.step(*batch)
                weights.append(trainer.weights().tobytes())
        assert (weights[0] == weights[1] != weights[2], trainer.scale()) == (True, 512)
        assert [finding.kind for finding in report.findings] == ["scale_search"] * RANK, str(report)


@check(("scales",), ("weights",), ("cured",))
def the_doctor_sees_ranks_part(what):
    trainer, (batch, *_) = Trainer("O0", wrap=True), batches(shared=True)
    with paddle.amp.diagnose() as report:
        if what == "scales":  # the mean of the gradients is then divided by each, so the weights part too
            trainer.scaler = paddle.amp.GradScaler(init_loss_scaling=1024 >> RANK)
        with trainer.model.no_sync() if what == "weights" else contextlib.nullcontext():
            trainer.step(*batch)
    if what == "cured":
        assert not report.errors, str(report)
        return
    assert {finding.kind for finding in report.errors} == {"rank_divergence"}
    *scales, weights = (finding.message for finding in report.errors)
    assert ["1024, 512" in message for message in scales] == [True] * (what == "scales")
    assert "_layers.0.weight on rank 1" in weights and report.errors[0].file == __file__


@check(("NCHW",), ("NHWC",))
def sync_batch_norm_matches_the_whole_batch(layout):
    paddle.seed(0)
    x, grad, own = (
        paddle.randn([7, 3, 3, 3]) * 2 + 1,
        paddle.randn([7, 3, 3, 3]),
        [slice(2), slice(2, 7)][RANK],
    )
    alone = nn.BatchNorm2D(3, weight_attr=nn.initializer.Normal(), data_format=layout)
    together = dist.DataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone)))
    part = x[own].clone()
    x.stop_gradient = part.stop_gradient = False
    expected, result = alone(x), together(part)
    expected.backward(grad)
    result.backward(grad[own])
    pairs = [(result, expected[own]), (part.grad, x.grad[own])]
    for ours, theirs in zip(together.parameters(), alone.parameters(), strict=True):
        pairs.append((ours, theirs) if ours.stop_gradient else (2 * ours.grad, theirs.grad))
    for ours, theirs in pairs:
        assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5)
    assert same_bits_everywhere(together.parameters())


@check()
def sync_batch_norm_follows_the_lists_under_its_own_name():
    for layer in nn.SyncBatchNorm(2), nn.SyncBatchNorm(2).eval():
        for which, given, expected in ("white", "float32", "float16"), ("black", "float16", "float32"):
            with paddle.amp.auto_cast(**{f"custom_{which}_list": ["sync_batch_norm"]}):
                assert layer(paddle.ones([3, 2], given)).dtype == getattr(paddle, expected)


# ---- Fleet


@check()
def fleet_averages_and_skips_together():
    strategy = fleet.DistributedStrategy()
    strategy.amp, strategy.amp_configs, strategy.hybrid_configs = (
        True,
        {"use_pure_fp16": True},
        {"dp_degree": 2},
    )
    fleet.init(is_collective=True, strategy=strategy)
    model = nn.Linear(1, 1, nn.initializer.Constant(RANK + 1.0), bias_attr=False)
    optimizer = fleet.distributed_optimizer(paddle.optimizer.SGD(1.0, model.parameters()))
    wrapped, scaler = fleet.distributed_model(model), paddle.amp.GradScaler(init_loss_scaling=4)
    scaler = fleet.distributed_scaler(scaler)
    for inputs in (30000, 1), (1, 2):  # the first overflows on rank 0
        scaler.scale(wrapped(paddle.full([1], inputs[RANK], "float16")).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
    assert (model.weight.dtype, model.weight.item()) == (paddle.float16, 1 - 1.5)
    assert (fleet.worker_index(), fleet.worker_num(), scaler.state_dict()["scale"].item()) == (RANK, 2, 2)


@check()
def gradients_can_be_averaged_by_hand():
    model, by_hand = nn.Linear(1, 1, nn.initializer.Constant(RANK + 1.0)), fleet.utils.hybrid_parallel_util
    by_hand.broadcast_dp_parameters(model, None)
    model(paddle.full([1], RANK + 1.0)).backward()
    by_hand.fused_allreduce_gradients(model.parameters(), None)
    assert (model.weight.item(), model.weight.grad.item(), model.bias.grad.item()) == (1, 1.5, 1)


# ---- Model


@check()
def a_fit_on_ranks_is_one_on_their_batches_together():
    paddle.seed(0)
    x, y, seen = paddle.randn([8, 3]), paddle.randint(0, 2, [8, 1]), []
    whole, loss = nn.Linear(3, 2), nn.CrossEntropyLoss()
    model = paddle.Model(copy.deepcopy(whole))
    model.prepare(paddle.optimizer.SGD(0.5, model.parameters()), loss, paddle.metric.Accuracy())
    model.fit(paddle.io.TensorDataset([x, y]), batch_size=2, shuffle=False, verbose=0)
    optimizer = paddle.optimizer.SGD(0.5, whole.parameters())
    for part in slice(4), slice(4, 8):
        loss(whole(x[part]), y[part]).backward()
        optimizer.step()
        optimizer.clear_grad()
    assert_allclose(model.network.weight.numpy(), whole.weight.numpy(), atol=1e-6)
    assert same_bits_everywhere(model.parameters())

    odd, counter = paddle.io.TensorDataset([x[:7], y[:7]]), paddle.callbacks.Callback()  # so one is padding
    counter.on_eval_batch_end = lambda step, logs: seen.append(logs["batch_size"])
    stopper = paddle.callbacks.EarlyStopping(verbose=0)
    with pytest.warns(paddle.UpstreamWarning, match="goes by rank 0's loss"):
        scores = model.evaluate(odd, batch_size=2, verbose=0, callbacks=[counter, stopper])
    assert seen == [4, 3] and scores["acc"] == np.mean(whole(x[:7]).numpy().argmax(1) == y[:7, 0].numpy())
    assert len(set(_world.gathered(stopper.best_value))) == 1


if __name__ == "__main__":
    dist.init_parallel_env()
    run(*sys.argv[1:])
