"""torch.optim, torch_npu.optim and apex.optimizers. Their numbers are in tests/peers/test_optim_peer.py."""

import copy
import io
import re
import runpy
import warnings

import pytest
import torch
import torch_npu
from apex import amp, optimizers
from torch.optim import lr_scheduler
from torch.optim.optimizer import Optimizer, required

import minitensor


def parameter(*values, grad=1.0, device="cpu"):
    param = torch.nn.Parameter(torch.tensor(values, dtype=torch.float32, device=device))
    param.grad = torch.full_like(param, grad)
    return param


class Lion(Optimizer):
    """As a script would write one."""

    def __init__(self, params, lr=required):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            for p in group["params"]:
                mean = self.state[p].setdefault("mean", torch.zeros_like(p))
                p.add_(mean.add_(p.grad).sign(), alpha=-group["lr"])


def test_a_subclass_is_scheduled_saved_and_loaded():
    optimizer = Lion([param := parameter(0, grad=3)], lr=1.0)
    schedule = lr_scheduler.MultiStepLR(optimizer, [1], 0.5)
    optimizer.step()
    schedule.step()
    torch.save([optimizer.state_dict(), schedule.state_dict()], file := io.BytesIO())
    saved, _ = torch.load(io.BytesIO(file.getvalue()))
    (resumed := Lion([param], lr=9.0)).load_state_dict(saved)
    param.grad.fill_(-1)
    resumed.step()
    assert param.item() == -1.5
    with pytest.raises(ValueError, match="required optimization parameter lr"):
        Lion([param])


def test_a_closure_runs_with_gradients_and_hooks_run_around_it():
    optimizer, events = torch.optim.SGD([param := parameter(3)], lr=0.25), []
    optimizer.register_step_pre_hook(lambda *_: events.append(param.item()))
    handle = optimizer.register_step_post_hook(lambda *_: events.append(param.item()))

    def closure():
        optimizer.zero_grad()
        (loss := (param * param).sum()).backward()
        return loss

    with torch.no_grad():
        assert optimizer.step(closure).item() == 9
    handle.remove()
    optimizer.step(closure=closure)
    assert events == [3, 1.5, 1.5]


def test_a_copy_of_a_scheduled_optimizer_steps_its_own_parameters():
    optimizer = torch.optim.SGD([param := parameter(0)], lr=1.0)
    lr_scheduler.StepLR(optimizer, 1)
    twin = copy.deepcopy(optimizer)
    twin.param_groups[0]["params"][0].grad = param.grad  # a copied Parameter has none
    twin.step()
    assert (param.item(), twin.param_groups[0]["params"][0].item()) == (0, -1)


def test_a_schedule_warns_only_if_it_steps_first():
    optimizer = torch.optim.SGD([parameter(0)])
    with pytest.warns(UserWarning, match=r"before `optimizer.step\(\)`"):
        lr_scheduler.StepLR(optimizer, 1).step()
    with warnings.catch_warnings(action="error"):
        schedule = lr_scheduler.StepLR(optimizer, 1)
        optimizer.step()
        schedule.step()


def test_loading_moves_state_to_its_parameter_and_stepping_without_it_is_refused():
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.Adam(model.named_parameters(), eps=1e-3)
    model.bias.sum().backward()
    optimizer.step()
    model.half().npu()
    with pytest.raises(RuntimeError, match="not so its exp_avg"):
        optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())
    optimizer.step()
    state = optimizer.state[model.bias]
    assert (state["exp_avg"].dtype, state["exp_avg"].device.type) == (torch.float16, "npu")
    assert repr(state["step"]) == "tensor(2.)"
    assert optimizer.param_groups[0]["param_names"] == ["weight", "bias"]


def sgd():
    return torch.optim.SGD([parameter(0)])


def with_grad():
    weight = parameter(1).clone()
    weight.grad = torch.ones_like(weight)
    return weight


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (
            lambda: torch.optim.SGD([with_grad()], parameter(0.1), differentiable=True).step(),
            NotImplementedError,
            "derivative of a step by an option",
        ),
        (lambda: torch.optim.Adam([parameter(0)], lr=-1), ValueError, "Invalid learning rate"),
        (lambda: torch.optim.SparseAdam([]), NotImplementedError, "not have torch.optim.SparseAdam"),
        (lambda: lr_scheduler.StepLR(None, 1), TypeError, "not an Optimizer"),
        (lambda: lr_scheduler.StepLR(sgd(), 1, last_epoch=3), KeyError, "initial_lr"),
        (lambda: lr_scheduler.LambdaLR(sgd(), [abs, abs]), ValueError, "lr_lambda .* expected 1"),
        (lambda: lr_scheduler.OneCycleLR(sgd(), 1.0), ValueError, "total_steps"),
        (
            lambda: lr_scheduler.SequentialLR(sgd(), [lr_scheduler.StepLR(sgd(), 1)], []),
            ValueError,
            "same optimizer",
        ),
        (lambda: torch_npu.optim.NpuFusedAdam([parameter(0)]).step(), RuntimeError, "must be on NPU"),
        (lambda: torch_npu.utils.npu_combine_tensors([torch.ones(1)]), RuntimeError, "must be on NPU"),
        (lambda: optimizers.NpuFusedAdam([parameter(0)]).step(), RuntimeError, "should be used with AMP"),
    ],
)
def test_misuse(action, error, message):
    with pytest.raises(error, match=message):
        action()


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW])
def test_a_tensor_rate_with_foreach_warns_unless_it_is_capturable(kind):
    kind([parameter(0)], torch.tensor(0.1), foreach=True, capturable=True)
    with pytest.warns(UserWarning, match="needs capturable=True"):
        kind([parameter(0)], torch.tensor(0.1), foreach=True)


def test_a_fused_optimizer_is_a_torch_optimizer_and_survives_the_models_zero_grad():
    model = torch.nn.Linear(1, 1).npu()
    start = model.bias.item()
    optimizer = torch_npu.optim.NpuFusedSGD(model.parameters(), lr=1.0)
    schedule = lr_scheduler.ExponentialLR(optimizer, 0.5)
    for _ in range(3):
        model.zero_grad()
        model(torch.ones(1, 1).npu()).sum().backward()
        optimizer.step()
        schedule.step()
    assert isinstance(optimizer, Optimizer) and isinstance(optimizer, torch_npu.optim.NpuFusedOptimizerBase)
    assert model.bias.item() == pytest.approx(start - 1.75)
    assert repr(optimizer.get_combined_grads()) == "[tensor([1., 1.], device='npu:0'), None]"


@pytest.mark.parametrize("profile", ["ascend910a", "ascend910b"])
def test_the_example_learns_as_torchs_sgd_does(profile, capsys):
    with minitensor.device.simulate(profile):
        runpy.run_module("fused_optimizer", run_name="__main__")
    first, last, _, last_of_sgd = map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out))
    assert last < first / 10
    assert last == pytest.approx(last_of_sgd, abs=1e-3)


def test_apexs_bert_adam_divides_by_the_joint_norm_whatever_the_limit():
    model = torch.nn.ParameterList([parameter(0, grad=0, device="npu") for _ in range(2)])
    groups = [{"params": each} for each in model]
    optimizer = optimizers.NpuFusedBertAdam(groups, lr=0.1, max_grad_norm=100)
    amp.initialize(model, optimizer, opt_level="O2", loss_scale=8, verbosity=0)
    with amp.scale_loss((3 * model[0] + 4 * model[1]).sum(), optimizer) as scaled:
        scaled.backward()
    optimizer.step()
    states = [optimizer.state[master] for master in amp.master_params(optimizer)]
    assert [state["exp_avg"].item() for state in states] == pytest.approx([0.06, 0.08])
    assert [state["exp_avg_sq"].item() for state in states] == pytest.approx([0.0036, 0.0064])
    assert [each.item() for each in model] == pytest.approx([-0.1, -0.1], rel=1e-3)


def test_apexs_unfused_lamb_equals_the_fused_one():
    results = []
    for kind in optimizers.Lamb, torch_npu.optim.NpuFusedLamb:
        optimizer = kind([param := parameter(3, 4, device="npu")], lr=0.1)
        optimizer.step()
        results.append(param.tolist())
    assert results[0] == results[1] == pytest.approx([3 - 0.5 / 2**0.5, 4 - 0.5 / 2**0.5])
