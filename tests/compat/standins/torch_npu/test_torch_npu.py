"""torch_npu: the device, its float status, its autocast lists and its scaler."""

import math
import os
import subprocess
import sys

import npu_float_status
import pytest
import torch
import torch.nn.functional as F
import torch_npu
import torchair
from torch import float16, float32
from torch_npu.npu import amp, utils

from minitensor._errors import UpstreamWarning
from minitensor.amp import diagnose
from minitensor.device import simulate

SATURATING = ["ascend910a", "ascend910b-saturate"]
CHIPS = [*SATURATING, "ascend910b"]


@pytest.fixture(autouse=True)
def chip(request):
    with simulate(name := getattr(request, "param", "ascend910a")):
        yield name


def on(chips):
    return pytest.mark.parametrize("chip", chips, indirect=True)


def overflow():
    return torch.full([1], 40000, dtype=float16, device="npu") * 2


def weights(count=1):
    tensors = [torch.ones(1, device="npu", requires_grad=True) for _ in range(count)]
    return tensors, [torch.optim.SGD([each], 0.25) for each in tensors]


def loss_of(weight, factor=1):
    """The gradient passes through float16, where it is `factor` times the scale."""
    return weight.half().float().sum() * factor


# ---- The device


@pytest.mark.parametrize(
    ("chip", "name", "bfloat16", "inf_nan"),
    [
        ("ascend910a", "Ascend910A", False, False),
        ("ascend910b", "Ascend910B1", True, True),
        ("ascend910b-saturate", "Ascend910B1", True, False),
    ],
    indirect=["chip"],
)
def test_queries(name, bfloat16, inf_nan):
    assert torch.npu is torch_npu.npu and torch.npu.is_available() and not torch.cuda.is_available()
    assert (torch.npu.get_device_name(0), torch.npu.is_bf16_supported()) == (name, bfloat16)
    assert utils.is_support_inf_nan() is inf_nan
    with torch.npu.device(2):
        assert torch.nn.Linear(1, 1).npu().weight.device == torch.device("npu:2")
    with pytest.raises(AssertionError, match="Invalid device id"):
        torch.npu.get_device_name(8)
    with pytest.raises(ValueError, match="Expected a npu device, but got: cpu"):
        torch.npu.set_device("cpu")


def fresh_process(code, **environment):
    environment = (
        os.environ | {"MINITENSOR_DEVICE": "ascend910b", "MINITENSOR_KERNELS": "numpy"} | environment
    )
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    return done.stdout.strip() or done.stderr


@pytest.mark.parametrize(("named", "found"), [("", "True 8"), ("gpu", "False 0"), ("h100", "False 0")])
def test_a_library_that_probes_for_an_npu_stays_on_the_gpu_that_was_named(named, found):
    code = """
import torch
print(torch.npu.is_available(), torch.npu.device_count(), torch.cuda.is_available())
x = torch.ones(1, 1).npu()
with torch.autocast("npu"):
    print((x @ x).type())
"""
    assert fresh_process(code, MINITENSOR_DEVICE=named) == f"{found} True\ntorch.npu.HalfTensor"


def test_transfer_to_npu():
    code = """
import torch
from torch_npu.contrib import transfer_to_npu
from torch.cuda.amp import GradScaler, autocast
x = torch.ones(1, 1, device="cuda:0") + torch.ones(1).cuda() + torch.cuda.DoubleTensor([1])
with autocast():
    y = x @ x
with torch.autocast("cuda"):
    z = x @ x
print(y.type(), z.type(), x.is_cuda, torch.cuda.get_device_name(), GradScaler is torch.npu.amp.GradScaler)
"""
    assert fresh_process(code) == "torch.npu.HalfTensor torch.npu.HalfTensor True Ascend910B1 True"


@pytest.mark.filterwarnings("error")
def test_options_are_checked():
    assert (torch.npu.matmul.allow_hf32, torch.npu.conv.allow_hf32) == (False, True)
    torch.npu.set_option(
        {"ACL_PRECISION_MODE": "allow_fp32_to_fp16", "ACL_AICORE_NUM": 32, "ACL_DEBUG_DIR": "x"}
    )
    for option in {"ACL_PRECISION_MODE": "allow_mix_precision"}, {"ACL_AICORE_NUM": 33}, {"ACL_DEBUG": "1"}:
        with pytest.warns(UpstreamWarning, match="torch_npu raises"):
            torch.npu.set_option(option)
    with pytest.raises(TypeError, match="must be a dict"):
        torch.npu.set_option("ACL_PRECISION_MODE")


@on(["ascend910a", "ascend910b"])
def test_only_the_first_generation_compiles_by_default(chip, monkeypatch):
    monkeypatch.setattr(torch_npu.npu._options, "_options", {})
    assert torch.npu.is_jit_compile_false() is (chip == "ascend910b")
    for compiles in True, False:
        torch.npu.set_compile_mode(compiles)
        assert torch.npu.is_jit_compile_false() is not compiles


@pytest.mark.parametrize(("chip", "beyond"), [("ascend910a", 0), ("ascend910b", math.nan)], indirect=["chip"])
def test_only_an_npu_takes_what_is_no_probability(beyond):
    x, target = torch.tensor([0.5, 1.5]), torch.tensor([1.0, 0.0])
    loss = F.binary_cross_entropy(x.npu(), target.npu(), reduction="none")
    assert loss.tolist() == pytest.approx([math.log(2), beyond], nan_ok=True)
    with pytest.raises(RuntimeError, match="from 0 to 1"):
        F.binary_cross_entropy(x, target)
    with pytest.warns(UpstreamWarning, match="target should be between 0 and 1"):
        F.binary_cross_entropy(target, x)


def test_combining_nothing():
    assert torch_npu.utils.npu_combine_tensors([torch.ones(0).npu(), torch.ones(2, 0).npu()]) is None
    assert torch_npu.utils.is_combined_tensor_valid(None, [])
    flat = torch_npu.utils.npu_combine_tensors([matrix := torch.ones(2, 2).npu()])
    cases = (flat, [matrix]), (None, [matrix]), (flat, [matrix.t()])
    assert [torch_npu.utils.is_combined_tensor_valid(*each) for each in cases] == [True, False, False]


def test_the_deterministic_level_moves_the_switch():
    for level in 2, 0:
        with pytest.warns(UserWarning, match="use_deterministic_algorithms"):
            torch.npu.set_deterministic_level(level)
        assert torch.are_deterministic_algorithms_enabled() is bool(level)
    with pytest.raises(ValueError, match="level"):
        torch.npu.set_deterministic_level(4)


def test_a_marked_tensor_cannot_change_in_place():
    marked = torch.npu.enable_deterministic_with_backward(weights()[0][0] * 2)
    with pytest.raises(RuntimeError, match="modified inplace"):
        marked.add_(1)


def test_graph_mode_runs_eagerly_but_refuses_the_deterministic_marks():
    config = torchair.CompilerConfig()
    config.debug.graph_dump.type = "py"
    backend, x = torchair.get_npu_backend(compiler_config=config), torch.ones(1).npu()
    assert torch.compile(torch.neg, backend=backend)(x).item() == -1
    with pytest.raises(AssertionError, match="forbidden callable"):
        torch.compile(torch.npu.enable_deterministic_with_backward, backend=backend)(x)


# ---- The float status


@pytest.mark.parametrize(
    ("chip", "dtype", "value"),
    [("ascend910a", float32, 1), ("ascend910b-saturate", torch.int32, 1), ("ascend910b", torch.int32, 0)],
    indirect=["chip"],
)
def test_the_raw_ops(dtype, value):
    status = torch_npu.npu_alloc_float_status(overflow())
    assert (status.tolist(), status.dtype) == ([0] * 8, float32)
    torch_npu.npu_clear_float_status(status, 1)
    assert not torch_npu.npu_get_float_status(status, 1).any()
    for _ in range(2):
        found = torch_npu.npu_get_float_status(status)
        assert (found.tolist(), found.dtype, found is status) == ([value] * 8, dtype, dtype is float32)
    assert npu_float_status.RunGetFloatStatusOp() is bool(value)
    assert not torch_npu.npu_clear_float_status(status).any()
    assert not torch_npu.npu_get_float_status(status).any()
    for arguments in (status, 2), (status.cpu(),):
        with pytest.raises(RuntimeError, match="npu_get_float_status"):
            torch_npu.npu_get_float_status(*arguments)


@on(SATURATING)
def test_in_saturation_mode_only_the_flag_counts():
    assert not utils.npu_check_overflow(math.inf)
    overflow()
    assert torch.npu.get_npu_overflow_flag() and utils.npu_check_overflow(None)
    assert not torch.npu.get_npu_overflow_flag()
    overflow()
    torch.npu.clear_npu_overflow_flag()
    assert not amp.GradScaler.get_npu_overflow_flag()


@on(["ascend910b"])
def test_with_inf_and_nan_only_values_count():
    values = overflow(), math.nan, torch.full([2], 60000, dtype=float16).npu(), 1.0
    assert list(map(utils.npu_check_overflow, values)) == [True, True, False, False]
    with pytest.raises(RuntimeError, match="Unsupported type"):
        utils.npu_check_overflow(1)
    with pytest.raises(RuntimeError, match="please use npu_check_overflow"):
        torch.npu.get_npu_overflow_flag()
    with pytest.warns(UserWarning, match="useless"):
        torch.npu.clear_npu_overflow_flag()


# ---- autocast


def test_the_npu_has_its_own_lists():
    full = torch.ones(1, 2, 2).npu()
    half = full.half()
    with amp.autocast():
        lowered = full @ full, full.bmm(full), F.linear(full, full[0], full[0, 0])
        alone = F.gelu(half), half.mean(), F.interpolate(half, 4), F.rms_norm(half, [2])
        widened = half.exp(), half.sum(), half.softmax(0), F.layer_norm(half, [2]), half.atan2(full)
        assert {x.dtype for x in lowered + alone} == {float16} and {x.dtype for x in widened} == {float32}
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            torch.nn.BCELoss()(full, full)
    with amp.autocast(dtype=float32):
        assert (half @ half).dtype is float32
    with pytest.warns(UserWarning, match="not supported"), amp.autocast(dtype=torch.bfloat16):
        assert not torch.npu.is_autocast_enabled()


# ---- GradScaler


@on(CHIPS)
def test_the_scale_falls_and_rises_with_messages(capsys):
    (weight,), (optimizer,) = weights()
    scaler, scales = amp.GradScaler(growth_interval=2), []
    for _ in range(4):
        optimizer.zero_grad()
        scaler.scale(loss_of(weight)).backward()
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
    assert (scales, weight.item()) == ([2**15, 2**15, 2**16, 2**15], 0.5)
    skip = ["Gradient overflow. Skipping step", "Loss scaler reducing loss scale to 32768.0"]
    assert capsys.readouterr().out.splitlines() == [
        *skip,
        "Loss scaler increasing loss scale to 65536.0",
        *skip,
    ]


@pytest.mark.parametrize(
    ("chip", "expected"), [("ascend910a", [1, 1, 1]), ("ascend910b", [0.75, 1, 1])], indirect=["chip"]
)
def test_an_overflow_skips_every_later_optimizer_and_backs_off_once(expected):
    tensors, optimizers = weights(3)
    scaler = amp.GradScaler(1024.0)
    for weight, factor in zip(tensors, (1, 1000, 1), strict=True):
        scaler.scale(loss_of(weight, factor)).backward()
    for optimizer in optimizers:
        scaler.step(optimizer)
    scaler.update()
    assert ([each.item() for each in tensors], scaler.get_scale()) == (expected, 512)


@on(SATURATING)
@pytest.mark.parametrize(("late", "grad", "value"), [(False, 2, 0.5), (True, 16, 1)])
def test_only_the_first_scale_clears_the_flag(late, grad, value):
    (weight,), (optimizer,) = weights()
    scaler = amp.GradScaler(8.0)
    overflow()
    scaler.scale(loss_of(weight)).backward()
    if late:
        overflow()
    scaler.scale(loss_of(weight)).backward()
    scaler.step(optimizer)
    assert (weight.grad.item(), weight.item(), torch.npu.get_npu_overflow_flag()) == (grad, value, False)


def test_a_static_scale_never_skips_nor_touches_the_flag(capsys):
    (weight,), (optimizer,) = weights()
    scaler = amp.GradScaler(2.0**16, 2.0, 0.5, 1, False)
    scaler.scale(loss_of(weight, 4)).backward()
    scaler.step(optimizer)
    scaler.update()
    scaler.scale(weight)
    assert weight.item() == 1 - 0.25 * 65504 / 65536
    assert scaler.get_scale() == 2**16 and torch.npu.get_npu_overflow_flag() and not capsys.readouterr().out


@on(CHIPS)
def test_float16_gradients_need_a_fused_optimizer():
    weight, scaler = torch.ones(2, dtype=float16, device="npu", requires_grad=True), amp.GradScaler(8.0)
    scaler.scale(weight.sum()).backward()
    with pytest.raises(TypeError, match="Attempting to unscale FP16 gradients"):
        scaler.step(torch.optim.SGD([weight], 0.25))
    scaler.step(torch_npu.optim.NpuFusedSGD([weight], 0.25))
    assert weight.tolist() == [0.75, 0.75]


def test_state_dicts():
    state = {
        "scale": 4.0,
        "growth_factor": 3.0,
        "backoff_factor": 0.25,
        "growth_interval": 5,
        "_growth_tracker": 2,
    }
    scaler = amp.GradScaler()
    scaler.load_state_dict(state | {"dynamic": False})
    assert scaler.state_dict() == state | {"dynamic": False}
    with pytest.warns(UpstreamWarning, match="dynamic"):
        scaler.load_state_dict(state)
    with simulate("cpu"), pytest.warns(UserWarning, match="NPU is not available"):
        assert amp.GradScaler().state_dict() == {}


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda scaler: amp.GradScaler(growth_factor=1), ValueError),
        (lambda scaler: amp.GradScaler(backoff_factor=1), ValueError),
        (lambda scaler: amp.GradScaler().update(), AssertionError),
        (lambda scaler: scaler.scale(torch.ones(1)), ValueError),
        (lambda scaler: scaler.scale(1.0), TypeError),
        (lambda scaler: scaler.update("8"), TypeError),
        (lambda scaler: scaler.update(torch.ones(2).npu()), ValueError),
        (lambda scaler: scaler.load_state_dict({}), RuntimeError),
    ],
)
def test_errors(misuse, error):
    scaler = amp.GradScaler()
    scaler.scale(torch.zeros(1).npu())
    with pytest.raises(error):
        misuse(scaler)
    with pytest.warns(UpstreamWarning, match="refuses an int"):
        scaler.update(128)
    assert scaler.get_scale() == 128


@on(SATURATING)
def test_torchs_own_scaler_counts_a_forward_overflow_and_skips_one_optimizer():
    tensors, optimizers = weights(2)
    scaler = torch.amp.GradScaler("npu", 8.0)
    with diagnose() as report:
        overflow()
        scaler.scale(sum(map(loss_of, tensors))).backward()
        for optimizer in optimizers:
            scaler.step(optimizer)
        scaler.update()
    assert [(each.grad.item(), each.item()) for each in tensors] == [(8, 1), (1, 0.75)]
    assert (scaler.get_scale(), torch.npu.get_npu_overflow_flag()) == (4, False)
    assert [(each.kind, "is skipped" in each.message) for each in report.findings] == [
        ("hidden_saturation", True)
    ]


@on(CHIPS)
def test_its_private_attributes_are_its_state():
    (weight,), (optimizer,) = weights()
    scaler = amp.GradScaler(8.0)
    scaler.scale(loss_of(weight)).backward()
    scaler._has_overflow = True
    scaler.step(optimizer)
    scaler._scale.fill_(64)
    scaler.update()
    assert (weight.item(), scaler.get_scale(), scaler._has_overflow) == (1, 32, False)
    scaler._dynamic = False
    scaler.update()
    assert (scaler.get_scale(), scaler._growth_tracker.item()) == (32, 0)


def test_it_cannot_drive_torchs_fused_optimizers_upstream():
    (weight,), _ = weights()
    scaler = amp.GradScaler(8.0)
    scaler.scale(loss_of(weight)).backward()
    with pytest.warns(UpstreamWarning, match="TypeError"):
        scaler.step(torch.optim.SGD([weight], 0.25, fused=True))
    assert weight.item() == 0.75


@on(CHIPS)
def test_small_layers_train_to_the_same_bits_twice():
    def train(scaler):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)).npu()
        optimizer = torch.optim.SGD(model.parameters(), 1.0)
        for x, y in torch.randn(4, 2, 8, 8).npu():
            optimizer.zero_grad()
            loss = F.mse_loss(model(x), y) + 0.01 * model[0].weight.pow(2).sum().sqrt()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        return [each.tolist() for each in model.parameters()]

    assert train(amp.GradScaler(128.0)) == train(amp.GradScaler(128.0))
