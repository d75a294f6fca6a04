"""What ported models take from APEX besides `amp`: LARC, NVIDIA's optimizers and flat buffers."""

import importlib
import sys

import pytest
import torch
from apex import amp, optimizers
from apex.contrib.combine_tensors import combine_npu
from apex.multi_tensor_apply import multi_tensor_applier
from apex.optimizers.npu_fused_bert_adam import SCHEDULES
from apex.parallel.LARC import LARC

from minitensor.testing import isolated


def stepped(make, steps=1):
    weight = torch.tensor([3.0, 4], requires_grad=True)
    optimizer = make([weight])
    for _ in range(steps):
        weight.grad = torch.tensor([0.0, 2])
        optimizer.step()
    return weight.tolist()


@pytest.mark.parametrize(
    ("rate", "clip", "moved"), [(0.1, False, 0.025), (0.1, True, 0.1), (0.5, True, 0.25)]
)
def test_larc_scales_the_gradient_with_its_decay(rate, clip, moved):
    # The local rate is 0.15 * 5 / (2 + 5 * 0.2) = 0.25.
    found = stepped(lambda p: LARC(torch.optim.SGD(p, rate, weight_decay=0.2), 0.15, clip))
    assert found == pytest.approx([3 - moved * 0.6, 4 - moved * 2.8])


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_larc_skips_an_overflow_and_updates_the_model(level):
    with isolated("ascend910b"), torch.device("npu"):
        model = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.ones_(model.weight)
        optimizer = LARC(torch.optim.SGD(model.parameters(), 1.0), 0.25)
        amp.initialize(model, optimizer, opt_level=level, verbosity=0)
        for expected in 1, 0.75:  # the first scale, 65536, overflows
            optimizer.zero_grad()
            with amp.scale_loss(model(torch.ones(1, 1)).float().sum(), optimizer) as scaled:
                scaled.backward()
            optimizer.step()
            assert model.weight.item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "own", "like", "options"),
    [
        ("FusedSGD", {}, "SGD", {"momentum": 0.9, "nesterov": True}),
        ("FusedAdam", {}, "AdamW", {}),
        ("FusedAdam", {"adam_w_mode": False}, "Adam", {}),
    ],
)
def test_nvidias_optimizers_follow_torchs_and_need_a_gpu(name, own, like, options):
    options = options | {"lr": 0.1, "weight_decay": 0.2}
    with isolated("gpu"):
        found = stepped(lambda p: getattr(optimizers, name)(p, **options, **own), 3)
    assert found == stepped(lambda p: getattr(torch.optim, like)(p, **options), 3)
    with isolated("ascend910b"), pytest.raises(RuntimeError, match=f"use Npu{name}"):
        stepped(lambda p: getattr(optimizers, name)(p, **options))


def test_fused_adam_without_the_correction_of_bias():
    with isolated("gpu"):
        found = stepped(lambda p: optimizers.FusedAdam(p, 0.1, False, (0.75, 0.75)))
    assert found == pytest.approx([3, 4 - 0.1 * 0.5 / 1])


def test_berts_schedules_as_functions():
    assert [SCHEDULES["warmup_linear"](done, 0.2) for done in (0.1, 0.6)] == pytest.approx([0.5, 0.5])


def test_a_combined_buffer_holds_its_tensors():
    with isolated("ascend910b"):
        a, b = torch.ones(3).npu(), torch.ones(17).npu()
        flat = combine_npu([a, b]).mul_(2)
        assert flat.tolist() == [2] * 20
        assert b.tolist() == [2] * 17


@pytest.fixture
def kernels():
    with isolated("gpu"), torch.device("cuda"):
        yield importlib.import_module("amp_C")
    del sys.modules["amp_C"]


def test_only_a_gpu_has_the_kernels():
    with isolated("ascend910b"), pytest.raises(ImportError, match="only on a GPU"):
        importlib.import_module("amp_C")


def test_the_kernels_compute_in_float32_and_flag_their_inputs(kernels):
    flag, x, out = torch.zeros(1).int(), torch.tensor([3e4, 4e4]).half(), torch.zeros(2)
    multi_tensor_applier(kernels.multi_tensor_scale, flag, [[x], [out]], 4)
    assert out.tolist() == [12e4, 16e4]
    multi_tensor_applier(kernels.multi_tensor_axpby, flag, [[x], [out], [out]], 2, 0.5, -1)
    whole, each = multi_tensor_applier(kernels.multi_tensor_l2norm, flag, [[x, out]], True)
    assert [*whole.tolist(), *each.tolist(), flag.item()] == pytest.approx([5e4 * 17**0.5, 5e4, 2e5, 0])
    for checked, flagged in (1, 0), (0, 1):
        multi_tensor_applier(kernels.multi_tensor_axpby, flag, [[x * 4], [x], [out]], 1, 1, checked)
        assert flag.item() == flagged


def test_hysteresis_forgives_the_first_overflow(kernels):
    state, scales = (torch.tensor([8.0]), torch.tensor([0]), torch.tensor([2])), []
    for found in 1, 0, 1, 1, 1, 0, 0:
        kernels.update_scale_hysteresis(*state, torch.tensor([found]), 2.0, 0.5, 2, 2)
        scales.append(state[0].item())
    assert scales == [8, 8, 8, 4, 2, 2, 4]


@pytest.mark.parametrize(("scale", "lowered"), [(2.0**-125, 2.0**-126), (2.0**-126, 0)])
def test_hysteresis_flushes_a_subnormal_scale(kernels, scale, lowered):
    state = torch.tensor([scale]), torch.tensor([0]), torch.tensor([1]), torch.ones(1)
    assert kernels.update_scale_hysteresis(*state, 2.0, 0.5, 2, 1).item() == lowered
