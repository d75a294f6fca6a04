"""torch.autocast and torch.amp.GradScaler. Their agreement with torch is in tests/peers."""

import threading

import pytest
import torch
import torch.nn.functional as F
from torch import float16, float32

from minitensor._errors import UpstreamWarning
from minitensor.amp import diagnose
from minitensor.device import simulate


@pytest.fixture(autouse=True)
def _on_a_gpu():
    with simulate("gpu"):
        yield


def product(device):
    x = torch.ones(2, 2, device=device)
    return (x @ x).dtype


def test_only_the_named_device_is_cast():
    with torch.autocast("cuda"):
        assert [product(each) for each in ("cuda", "npu", "cpu")] == [float16, float32, float32]
        with torch.autocast("cpu"), torch.autocast("npu", torch.bfloat16):
            assert [product(each) for each in ("cuda", "npu", "cpu")] == [float16, *[torch.bfloat16] * 2]
    assert product("cuda") is float32


def test_autocast_belongs_to_its_thread_and_ends_on_an_error():
    seen = []
    with pytest.raises(KeyError), torch.autocast("cuda"):
        thread = threading.Thread(target=lambda: seen.append(product("cuda")))
        thread.start()
        thread.join()
        raise KeyError
    assert seen == [float32] and not torch.is_autocast_enabled()


def test_cuda_on_an_npu_warns_and_stays_off():
    with simulate("ascend910a"):
        with pytest.warns(UserWarning, match="transfer_to_npu"), torch.autocast("cuda"):
            assert product("npu") is float32
        with pytest.warns(UserWarning, match="CUDA is not available"):
            assert not torch.amp.GradScaler().is_enabled()


def test_the_older_names_work_and_warn():
    with pytest.warns(FutureWarning, match="torch.cuda.amp.autocast"), torch.cuda.amp.autocast():
        assert product("cuda") is float16
    with pytest.warns(FutureWarning, match="torch.cuda.amp.GradScaler"):
        assert torch.cuda.amp.GradScaler(8.0).get_scale() == 8


def test_a_weight_that_changes_inside_the_block_is_stale_and_says_so():
    weight, x = torch.ones(1, 1, device="cuda", requires_grad=True), torch.ones(1, 1, device="cuda")
    with torch.autocast("cuda"), torch.no_grad():
        assert (x @ weight).item() == 1
        weight.add_(1)
        with pytest.warns(UserWarning, match="old half copy"):
            assert (x @ weight).item() == 1
        torch.clear_autocast_cache()
        assert (x @ weight).item() == 2


@pytest.mark.parametrize(("cast_inputs", "dtype"), [(None, float16), (float32, float32)])
def test_custom_functions(cast_inputs, dtype):
    seen = []

    class Square(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda", cast_inputs=cast_inputs)
        def forward(ctx, x, extras):
            seen.extend([x.dtype, extras["like"][0].dtype, product("cuda")])
            return x * x

        @staticmethod
        @torch.amp.custom_bwd(device_type="cuda")
        def backward(ctx, grad):
            seen.append(product("cuda"))
            return grad * 6, None

    x = torch.full([1], 3.0, dtype=float16, device="cuda", requires_grad=True)
    with torch.autocast("cuda"):
        y = Square.apply(x, {"like": [x.detach()]})
    y.backward()
    assert seen == [dtype] * 4 and (y.item(), x.grad.item()) == (9, 6)


def test_checkpointing_repeats_the_casts():
    layer, x = torch.nn.Linear(3, 3).cuda(), torch.randn(2, 3, device="cuda")
    grads = []
    for run in layer, lambda x: torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=False):
        with torch.autocast("cuda"):
            loss = F.softplus(run(x)).sum()
        grads += torch.autograd.grad(loss, layer.weight)
    assert torch.equal(*grads)


def test_scaling_saves_a_gradient_that_float16_would_lose():
    for scaler, expected in (torch.amp.GradScaler(), 2.0**-30), (torch.amp.GradScaler(enabled=False), 0):
        weight = torch.ones(1, 1, device="cuda", requires_grad=True)
        with torch.autocast("cuda"):
            loss = (torch.ones(1, 1, device="cuda") @ weight).sum() * 2.0**-30
        scaler.scale(loss).backward()
        scaler.unscale_(torch.optim.SGD([weight], 1))
        assert weight.grad.item() == expected


def test_an_optimizer_that_asks_for_the_scaler_gets_it():
    class Aware(torch.optim.SGD):
        _step_supports_amp_scaling = True

        def step(self, grad_scaler):
            grad_scaler.unscale_(self)
            return super().step() or "stepped"

    weight, scaler = torch.ones(1, device="cuda", requires_grad=True), torch.amp.GradScaler()
    scaler.scale(weight.sum()).backward()
    with pytest.warns(FutureWarning, match="grad_scaler="):
        assert scaler.step(Aware([weight], 0.25)) == "stepped" and weight.item() == 0.75


@pytest.mark.parametrize("value", [64.0, torch.tensor(64), torch.ones(2)], ids=str)
def test_a_scale_that_torch_could_not_use_is_refused(value):
    scaler = torch.amp.GradScaler()
    scaler.scale(torch.ones(1, device="cuda"))
    scaler._scale = value
    with pytest.raises((TypeError, RuntimeError), match="_scale must be"):
        scaler.update()


def findings(report):
    return [(each.kind, each.severity) for each in report.findings]


def test_a_collapsed_scale_skips_the_step_and_says_that_torch_would_not():
    weight, scaler = torch.ones(1, device="cuda", requires_grad=True), torch.amp.GradScaler("cuda", 2.0**-128)
    with diagnose() as report, pytest.warns(UpstreamWarning, match="scale has collapsed"):
        scaler.scale(weight.sum()).backward()
        scaler.step(torch.optim.SGD([weight], 1))
    assert weight.item() == 1
    assert findings(report) == [("collapsed_scale", "warning"), ("upstream_nan", "error")]


@pytest.mark.filterwarnings("ignore::minitensor._errors.UpstreamWarning")
@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.RMSprop, torch.optim.Adagrad])
@pytest.mark.parametrize(("grad", "eps", "found"), [(0, 1e-8, True), (1, 1e-8, False), (0, 1e-4, False)])
def test_the_doctor_finds_where_a_float16_optimizer_would_divide_by_zero(kind, grad, eps, found):
    weight = torch.ones(1, dtype=float16, device="cuda", requires_grad=True)
    with diagnose() as report:
        (weight * grad).sum().backward()
        kind([weight], 0.25, eps=eps).step()
    assert weight.isfinite() and findings(report) == [("upstream_nan", "error")] * found


def test_the_doctor_sees_a_fused_skip_as_a_skip():
    weight, scaler = torch.ones(1, device="cuda", requires_grad=True), torch.amp.GradScaler()
    optimizer = torch.optim.Adam([weight], fused=True)
    with diagnose() as report:
        for _ in range(3):
            optimizer.zero_grad()
            scaler.scale(weight.half().float().sum()).backward()
            scaler.step(optimizer)
            scaler.update()
    assert findings(report) == [("scale_search", "info")] and "3 steps, 1 skipped" in str(report)


def test_the_arguments_can_decide_what_is_cast():
    full, half = torch.ones(1, 2, 2), torch.ones(1, 2, 2, dtype=float16, device="cuda")
    with torch.autocast("cpu", float16), torch.autocast("cuda"):
        assert torch.einsum("bij,bjk", full, full).dtype is float16
        assert torch.einsum("bij->ji", full).dtype is torch.tensordot(full, full, 3).dtype is float32
        assert [F.interpolate(half, 1, mode=mode).dtype for mode in ("area", "linear")] == [float16, float32]
    with torch.autocast("cuda", torch.bfloat16), pytest.warns(UpstreamWarning, match="unexpected float16"):
        assert torch.addcmul(half, half, half).dtype is float16
