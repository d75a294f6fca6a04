"""apex.amp: the levels, master weights, `scale_loss` and combined gradients."""

import copy
import pickle

import pytest
import torch
from apex import amp, optimizers
from torch import float16, float32, nn

from minitensor._errors import UpstreamWarning
from minitensor.device import simulate

SETUPS = [("ascend910a", "npu"), ("ascend910b", "npu"), ("gpu", "cuda")]
everywhere = pytest.mark.parametrize("device", SETUPS, indirect=True, ids=lambda setup: setup[0])
scaled_levels = pytest.mark.parametrize("level", ["O1", "O2"])


@pytest.fixture(autouse=True)
def device(request):
    profile, device = getattr(request, "param", SETUPS[0])
    with simulate(profile), torch.device(device):
        yield device
    amp._amp_state._reset()


def single(level, lr=0.25, **options):
    """A model that is one weight, which starts at 1."""
    model = nn.Linear(1, 1, bias=False)
    nn.init.ones_(model.weight)
    options = {"verbosity": 0, "dynamic_init_scale": 1024, **options}
    return amp.initialize(model, torch.optim.SGD(model.parameters(), lr), opt_level=level, **options)


def backward(model, optimizer, grad=1.0, **options):
    with amp.scale_loss(model(torch.ones(1, 1)).float().sum() * grad, optimizer, **options) as scaled:
        scaled.backward()


def master(optimizer):
    return next(amp.master_params(optimizer))


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.LayerNorm(4), nn.Linear(4, 2))


# ---- initialize


@pytest.mark.parametrize(
    ("level", "linear", "norm", "updated", "output", "scale"),
    [
        ("O0", float32, float32, float32, float32, 1),
        ("O1", float32, float32, float32, float16, 65536),
        ("O2", float16, float32, float32, float32, 65536),
        ("O3", float16, float16, float16, float32, 1),
    ],
)
def test_levels(capsys, level, linear, norm, updated, output, scale):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    assert amp.initialize([model], optimizer, opt_level=level) == ([model], optimizer)
    assert [layer.weight.dtype for layer in model] == [linear, norm, linear, linear]
    assert {each.dtype for each in amp.master_params(optimizer)} == {updated}
    assert {each.dtype for each in model.state_dict().values()} == {float32, torch.int64}
    assert model(torch.randn(5, 3)).dtype is output
    assert amp.state_dict() == {"loss_scaler0": {"loss_scale": scale, "unskipped": 0}}
    printed = capsys.readouterr().out
    assert printed.startswith(f"Selected optimization level {level}")
    assert f"opt_level              : {level}" in printed


def test_overrides():
    model = amp.initialize(
        network(), opt_level="O2", keep_batchnorm_fp32="False", loss_scale="128.0", cast_model_outputs=float16
    )
    assert model[1].weight.dtype is model(torch.randn(5, 3)).dtype is float16
    assert amp._amp_state.loss_scalers[0].loss_scale() == 128


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"opt_level": "01"}, RuntimeError, "Unexpected optimization level"),
        ({"master_weights": True}, RuntimeError, "master_weights must be None"),
        ({"keep_batchnorm_fp32": False}, RuntimeError, "keep_batchnorm_fp32 must be None"),
        ({"cast_model_type": float16}, RuntimeError, "cast_model_type"),
        ({"opt_level": "O2", "keep_batchnorm_fp32": "yes"}, AssertionError, "must be a bool"),
        ({"opt_level": "O2", "patch_torch_functions": True}, RuntimeError, "needs O1"),
        ({"opt_level": "O3", "combine_grad": True}, RuntimeError, "only for O1 and O2"),
        ({"opt_level": "O2", "combine_grad": True, "master_weights": False}, RuntimeError, "needs master"),
        ({"combine_ddp": True}, RuntimeError, "needs combine_grad"),
        ({"combine_ddp": True, "combine_grad": True}, NotImplementedError, "not supported"),
        ({"opt_level": "O2", "loss_scale": 0}, ValueError, "positive"),
        ({"opt_level": "O2", "optimizers": ()}, TypeError, "or a list"),
    ],
)
def test_a_refused_call_changes_nothing(options, error, message):
    model = network()
    with pytest.raises(error, match=message):
        amp.initialize(model, **options)
    assert model(torch.randn(5, 3)).dtype is model[0].weight.dtype is float32


def test_what_cannot_be_initialized():
    model, optimizer = single("O1")
    for arguments, message in [
        ((model, optimizer), "only be passed through amp.initialize once"),
        ((network().half(),), "do not call .half"),
        ((network().cpu(),), "move the model"),
        ((nn.DataParallel(model),), "AFTER"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            amp.initialize(*arguments)


def test_before_initialize_and_when_disabled():
    loss = torch.ones(1, dtype=float16)
    with pytest.raises(RuntimeError, match="not been initialized"), amp.scale_loss(loss, []):
        pass
    model, optimizer = single("O2", enabled=False)
    with amp.scale_loss(loss, optimizer) as scaled:
        assert scaled is loss and model.weight.dtype is float32


def test_a_copy_of_the_model_uses_its_own_weights():
    model, _ = single("O2")
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        nn.init.constant_(twin.weight, 3)
        assert (twin(torch.ones(1, 1)).item(), model(torch.ones(1, 1)).item()) == (3, 1)


# ---- Master weights


@pytest.mark.parametrize(("level", "expected"), [("O2", 1 - 2**-10), ("O3", 1)])
def test_small_updates_add_up_only_in_a_master(level, expected):
    model, optimizer = single(level, lr=2**-13)
    for _ in range(8):
        optimizer.zero_grad()
        backward(model, optimizer)
        optimizer.step()
    assert model.weight.item() == expected


@everywhere
def test_gradients_are_unscaled_in_float32():
    model, optimizer = single("O2")
    backward(model, optimizer, 2**-30)
    assert master(optimizer).grad.item() == 2**-30
    with pytest.raises(RuntimeError, match="closure"):
        optimizer.step(lambda: None)


def test_masters_follow_a_checkpoint_loaded_after_initialize():
    model, optimizer = single("O2")
    model.load_state_dict({"weight": torch.tensor([[3.0001]])})
    backward(model, optimizer)
    optimizer.step()
    assert master(optimizer).item() == model.weight.item() == 2.75
    nn.init.constant_(model.weight, 5)
    with pytest.warns(UpstreamWarning, match="undo the write"):
        backward(model, optimizer)
    optimizer.step()
    assert model.weight.item() == 4.75


def test_a_later_group_gets_masters():
    model = network()
    model, optimizer = amp.initialize(model, torch.optim.SGD(model[0].parameters(), 1), opt_level="O2")
    optimizer.add_param_group({"params": model[3].parameters()})
    assert [each.dtype for each in amp.master_params(optimizer)] == [float32] * 4
    with pytest.raises(ValueError, match="more than one parameter group"):
        optimizer.add_param_group({"params": model[0].weight})


# ---- scale_loss


@everywhere
@scaled_levels
def test_an_overflow_skips_one_step(capsys, level):
    model, optimizer = single(level, verbosity=1, scale_window=2, min_loss_scale=300, max_loss_scale=1000)
    capsys.readouterr()
    trace = []
    for grad in 1e4, 1e4, 1, 1, 1, 1:
        optimizer.zero_grad()
        backward(model, optimizer, grad)
        optimizer.step()
        trace.append((model.weight.item(), *amp.state_dict()["loss_scaler0"].values()))
    expected = [(1, 500, 0), (1, 300, 0), (0.75, 300, 1), (0.5, 600, 0), (0.25, 600, 1), (0, 1000, 0)]
    assert trace == [pytest.approx(each, abs=1e-6) for each in expected]
    message = "Gradient overflow.  Skipping step, loss scaler 0 reducing loss scale to"
    assert capsys.readouterr().out.splitlines() == [f"{message} 500.0", f"{message} 300.0"]


def test_saturation_hides_the_forward_pass_and_a_static_scale_never_skips():
    model, optimizer = single("O1")
    torch.full([1], 4e4, dtype=float16) * 2
    backward(model, optimizer)
    optimizer.step()
    assert model.weight.item() == 0.75
    model, optimizer = single("O1", loss_scale=1024)
    backward(model, optimizer, 1e4)
    optimizer.step()
    assert model.weight.item() == 1 - 0.25 * 65504 / 1024
    assert amp.state_dict()["loss_scaler0"] == {"loss_scale": 1024, "unskipped": 1}


@everywhere
@scaled_levels
def test_losses_have_their_own_scales_and_skip_only_their_optimizers(level):
    models = [nn.Linear(1, 1, bias=False) for _ in range(2)]
    steppers = [torch.optim.SGD(model.parameters(), 1) for model in models]
    amp.initialize(models, steppers, opt_level=level, num_losses=3, verbosity=0)
    amp.load_state_dict({f"loss_scaler{9 - i}": {"loss_scale": 4.0**i, "unskipped": 0} for i in range(3)})
    before = [model.weight.item() for model in models]
    backward(models[0], steppers, 1, loss_id=0)
    backward(models[0], steppers, 2, loss_id=1)
    backward(models[1], steppers[1], 1e4, loss_id=2)
    for optimizer in steppers:
        optimizer.step()
    assert [master(each).item() for each in steppers] == pytest.approx([before[0] - 3, before[1]])
    assert [tuple(each.values()) for each in amp.state_dict().values()] == [(1, 1), (4, 1), (8, 0)]


def test_a_parameter_of_two_optimizers_is_unscaled_once():
    model = nn.Linear(1, 1, bias=False)
    _, steppers = amp.initialize(
        model, [torch.optim.SGD(model.parameters(), 1) for _ in range(2)], loss_scale=8
    )
    backward(model, steppers)
    assert model.weight.grad.item() == 1


@scaled_levels
def test_earlier_gradients_are_kept_through_delays_and_errors(level):
    model, optimizer = single(level)
    model(torch.ones(1, 1)).sum().backward()
    backward(model, optimizer, 2, delay_unscale=True)
    backward(model, optimizer, 4)
    with pytest.raises(KeyError), amp.scale_loss(model(torch.ones(1, 1)).sum(), optimizer) as scaled:
        scaled.backward()
        raise KeyError
    assert master(optimizer).grad.item() == 7 and amp.state_dict()["loss_scaler0"]["unskipped"] == 1


@everywhere
@pytest.mark.parametrize("delay", ["delay_unscale", "delay_overflow_check"])
def test_a_delayed_overflow_is_carried_over(delay):
    model, optimizer = single("O2")
    backward(model, optimizer, 1e4, **{delay: True})
    assert amp.state_dict()["loss_scaler0"]["loss_scale"] == 1024
    backward(model, optimizer)
    optimizer.step()
    assert (model.weight.item(), amp.state_dict()["loss_scaler0"]["loss_scale"]) == (1, 512)


def test_a_step_after_a_delay_still_unscales():
    model, optimizer = single("O1")
    backward(model, optimizer, delay_unscale=True)
    with pytest.warns(UpstreamWarning, match="delay_unscale"):
        optimizer.step()
    assert model.weight.item() == 0.75


def test_loading_a_state_that_does_not_fit(capsys):
    single("O1")
    entry = {"loss_scale": 2.0, "unskipped": 3}
    with pytest.raises(RuntimeError, match="Unexpected key"):
        amp.load_state_dict({"scale": entry})
    amp.load_state_dict({"loss_scaler0": entry, "loss_scaler1": {"loss_scale": 5.0, "unskipped": 0}})
    assert amp.state_dict() == {"loss_scaler0": entry} and "2 entries" in capsys.readouterr().out


# ---- Combined gradients


def trained(level, kind, **options):
    model = network()
    optimizer = kind(model.parameters(), lr=0.1, momentum=0.9)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    amp.initialize(model, optimizer, opt_level=level, loss_scale=64, verbosity=0, **options)
    for clear in optimizer.zero_grad, model.zero_grad, optimizer.zero_grad:
        clear()
        for _ in range(2):
            with amp.scale_loss(model(torch.randn(5, 3)).square().mean(), optimizer) as scaled:
                scaled.backward()
        optimizer.step()
        schedule.step()
    return model, optimizer


@pytest.mark.parametrize("device", SETUPS[2:], indirect=True)
@scaled_levels
@pytest.mark.parametrize("kind", [torch.optim.SGD, optimizers.NpuFusedSGD])
def test_combining_changes_no_weight(level, kind):
    plain, combined = trained(level, torch.optim.SGD)[0], trained(level, kind, combine_grad=True)[0]
    for ours, theirs in zip(combined.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(("level", "sizes"), [("O1", [42]), ("O2", [34, 8])])
@pytest.mark.parametrize("kind", [torch.optim.SGD, optimizers.NpuFusedSGD])
def test_the_buffers(level, sizes, kind):
    model, optimizer = trained(level, kind, combine_grad=True)
    flats = optimizer.get_optimizer_combined_grads()
    assert (
        [each.numel() for each in flats]
        == [each.numel() for each in optimizer.get_model_combined_grads()]
        == sizes
    )
    assert optimizer.get_model_combined_grads()[0].dtype is model[0].weight.dtype
    params = optimizer.get_optimizer_combined_params()
    assert [each.numel() for each in params] == ([] if kind is torch.optim.SGD else sizes)
    for flat in flats:
        flat.fill_(2)
    assert optimizer.clip_optimizer_grad_norm_fused(1, float("inf")).item() == 2
    assert all(torch.allclose(each.grad, torch.ones(1)) for each in amp.master_params(optimizer))
    optimizer.zero_grad(set_to_none=True)
    assert not any(flat.any() for flat in flats)


def test_a_parameter_whose_gradient_comes_late_joins_the_buffer():
    model = nn.ModuleList(nn.Linear(1, 1, bias=False) for _ in range(2))
    optimizer = torch.optim.SGD(model.parameters(), 1)
    amp.initialize(model, optimizer, opt_level="O1", combine_grad=True, loss_scale=8)
    assert optimizer.get_optimizer_combined_grads() == []
    for layer, grad in zip(model, (2, 3), strict=True):
        backward(layer, optimizer, grad)
    assert optimizer.get_optimizer_combined_grads()[0].tolist() == [2, 3]


def one_weight(**options):
    model = torch.nn.Linear(1, 1, bias=False).npu()
    model, optimizer = amp.initialize(model, torch.optim.SGD(model.parameters(), 0.0), verbosity=0, **options)

    def step(factor=1.0):
        optimizer.zero_grad()
        with amp.scale_loss(model.weight.sum() * factor, optimizer) as scaled:
            scaled.backward()
        skipped = optimizer._amp_stash.already_patched
        optimizer.step()
        return skipped, *amp.state_dict()["loss_scaler0"].values()

    return step, amp._amp_state.loss_scalers[0]


def test_a_scalers_private_attributes_are_its_state():
    step, scaler = one_weight()
    scaler._loss_scale, scaler._unskipped, scaler._scale_seq_len = 8, 3, 5
    scaler._scale_growth_factor, scaler._max_loss_scale, scaler._min_loss_scale = 4, 24, 16
    assert [step(), step(), step(1e38)] == [(False, 8, 4), (False, 24, 0), (True, 16, 0)]
    assert scaler._has_overflow
    scaler._min_loss_scale = None
    assert scaler.update_scale() and scaler.loss_scale() == 8
    scaler.dynamic = False
    assert step(1e38) == (False, 8, 1)
    with pytest.raises(AttributeError, match="_overflow_buf"):
        scaler._overflow_buf = torch.ones(1)


def test_a_script_may_allow_a_half_model(monkeypatch):
    monkeypatch.setattr(amp._amp_state, "allow_incoming_model_not_fp32", True)
    model = amp.initialize(torch.nn.Linear(1, 1).npu().half(), opt_level="O3", verbosity=0)
    assert model(torch.ones(1).npu()).dtype is torch.float32
