"""The doctor and its prescriptions, under each of torch's ways to train in mixed precision."""

import functools

import pytest
import torch
import torch_npu
from apex import amp
from dialect_runs import make as make
from dialect_runs import under
from torch import nn

from minitensor import testing
from minitensor.amp import diagnose, prescribe

with_inf = under(lambda way, profile, fused: profile != "ascend910a")


def only(report, kind):
    assert [finding.kind for finding in report.findings] == [kind], str(report)
    return report.findings[0]


def clip_norm(optimizer):
    for parameter in amp.master_params(optimizer):
        (parameter.grad * 0).sum().item()  # as logging does, which meets a NaN after an overflow
    nn.utils.clip_grad_norm_(amp.master_params(optimizer), 1.0)


def squared(x):
    """It overflows float16 from 256 up, though its result is its input."""
    return x * x / x


class Plain(torch.optim.Optimizer):
    """A user's own rule, written with ops."""

    def __init__(self, params, lr, momentum):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self, closure=None):
        for parameter in self.param_groups[0]["params"]:
            parameter -= self.defaults["lr"] * parameter.grad


# ---- Findings


@under()
def test_a_healthy_run_has_no_findings_and_the_same_bits(make):
    def train():
        with testing.isolated():
            run = make(nn.Tanh(), rate=0.1)
            for value in 1.0, 0.5, 2.0:
                run.step(value, parts=2, clip=clip_norm)
        return run.bits()

    with diagnose(shadow=True) as report:
        watched = train()
    assert [report.to_dict()[key] for key in ("findings", "steps", "applied", "skipped")] == [[], 3, 3, 0]
    assert watched == train()


@under()
def test_a_forward_overflow_and_advice_that_fits(make):
    run = make(squared)
    report = run.diagnosed([1.0, 300.0], weight=1e-3, clip=clip_norm)
    finding = only(report, "hidden_saturation" if run.saturates else "forward_overflow")
    assert (finding.op, finding.layer, finding.step, finding.file) == ("elementwise_mul", "1", 1, __file__)
    assert "90000" in finding.message and "minitensor prescribe" in finding.message
    assert ("bfloat16" in finding.message) == (not run.saturates and not run.apex)


@pytest.mark.parametrize("profile", ["ascend910a", "ascend910b-saturate"])
def test_float32_is_not_advised_for_a_matmul_where_it_cannot_help(profile):
    with testing.isolated(profile), diagnose() as report:
        x = torch.full((2, 2), 200.0).npu().half()
        x @ x
    message = only(report, "hidden_saturation").message
    assert ("even float32 matmul" in message) == (profile == "ascend910a") != ("Keep this op" in message)


@pytest.mark.parametrize(("profile", "kinds"), [("ascend910a", ["gradient_underflow"]), ("ascend910b", [])])
def test_even_float32_gradients_vanish_in_a_float16_matrix_unit(profile, kinds):
    with testing.isolated(profile), diagnose() as report:
        (nn.Linear(4, 4).npu()(torch.ones(2, 4).npu()).sum() * 1e-9).backward()
    assert [finding.kind for finding in report.findings] == kinds


@under()
def test_scale_search(make):
    report = make(scale=2.0**20).diagnosed([1.0] * 5, clip=clip_norm)  # a weight's gradient is scale / 4
    finding = only(report, "scale_search")
    assert (finding.severity, finding.step, finding.count) == ("info", 0, 3)
    assert "largest safe scale, 131072" in finding.message
    assert (report.to_dict()["steps"], report.to_dict()["skipped"]) == (5, 3)


@under(lambda way, profile, fused: way == "O2")
def test_a_static_scale_that_overflows_is_an_error(make):
    finding = make(loss_scale=2.0**20).diagnosed([1.0]).findings[0]
    assert (finding.kind, finding.severity) == ("scale_search", "error")
    assert 'loss_scale="dynamic"' in finding.message


@under()
def test_unscalable_gradient(make):
    finding = only(make(lambda x: torch.sqrt(x - 1)).diagnosed(), "unscalable_gradient")
    assert (finding.op, finding.layer, finding.phase) == ("sqrt", "1", "backward")


@with_inf
def test_stale_gradient(make):
    run = make(scale=2.0**18)
    found = [(each.kind, each.step) for each in run.diagnosed([1.0, 1.0], clear=False).findings]
    dropped = run.model[0].weight.dtype is torch.float16  # O2 clears the masters' gradients itself
    assert found == [("scale_search", 0), ("stale_gradient", 1)][: 1 if dropped else 2]


@under()
def test_gradient_underflow_names_a_scale_that_cures_it(make):
    finding = only(make(scale=1.0).diagnosed(weight=1e-8), "gradient_underflow")
    better = float(finding.message.split("loss scale of ")[1].split()[0])
    assert make(scale=better).diagnosed(weight=1e-8).findings == []


@under(lambda way, profile, fused: way == "O2" and not fused)
def test_lost_update_at_o3(make):
    finding = only(make(rate=1e-5, opt_level="O3").diagnosed(), "lost_update")
    assert (finding.layer, finding.phase) == ("0", "optimizer") and 'opt_level="O2"' in finding.message
    assert make(rate=1e-5).diagnosed().findings == []


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch_npu.optim.NpuFusedSGD])
def test_lost_update_of_a_half_layer(kind):
    model = nn.Sequential(nn.LayerNorm(4), nn.LayerNorm(4, bias=False).half()).npu()
    optimizer = kind(model.parameters(), 1e-6)
    with diagnose() as report:
        model[1].register_forward_pre_hook(lambda layer, inputs: inputs[0].half())
        model(torch.arange(4.0).npu())[0].backward()
        optimizer.step()
    finding = only(report, "lost_update")
    assert finding.layer == "1" and "autocast" in finding.message and "decorate" not in finding.message


@under()
def test_poisoned_buffer(make):
    run = make(nn.BatchNorm1d(4))
    with testing.inject_overflow(1, layer="0", phase="forward"):
        report = run.diagnosed([1.0, 1.0])
    assert [(each.layer, each.step) for each in report.findings] == [("0", 1), ("1", 1)]
    assert report.findings[1].kind == "poisoned_buffer"


@under()
@pytest.mark.parametrize("clip", [nn.utils.clip_grad_norm_, nn.utils.clip_grad_value_])
def test_clip_before_unscale(make, clip):
    run = make()
    finding = only(run.diagnosed(inside=lambda: clip(run.model.parameters(), 1.0)), "clip_before_unscale")
    assert ("master_params" if run.apex else "scaler.unscale_") in finding.message
    assert run.diagnosed(clip=lambda optimizer: clip(amp.master_params(optimizer), 1.0)).findings == []

    late = run.diagnosed(clip=lambda optimizer: clip(run.model.parameters(), 1.0))
    still_scaled = run.model[0].weight.dtype is torch.float16
    assert [each.kind for each in late.findings] == ["clip_before_unscale"] * still_scaled


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cache_enabled", [True, False])
def test_a_whole_loop_inside_autocast_trains_on_the_first_weights(cache_enabled):
    with testing.isolated("gpu"), diagnose() as report:
        model, losses = nn.Linear(4, 1).cuda(), set()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=cache_enabled):
            for _ in range(3):
                optimizer.zero_grad()
                (loss := model(torch.ones(4).cuda()).sum()).backward()
                optimizer.step()
                losses.add(loss.item())
    assert len(losses) == (1 if cache_enabled else 3)
    assert [each.kind for each in report.findings] == ["stale_weight"] * cache_enabled
    assert all("cache_enabled=False" in each.message for each in report.findings)


def test_a_bound_that_rounds_away_is_blamed_once():
    with testing.isolated("ascend910b"), diagnose() as report:
        z = torch.tensor([9.0, 0.5]).npu().half().requires_grad_()
        p = torch.sigmoid(z).clamp(1e-7, 1 - 1e-7)
        torch.log(1 - p).mean().backward()
    finding = only(report, "vanished_value")
    assert finding.op == "clip" and "bound 0.9999999 is lost" in finding.message


def test_autocast_that_is_off_for_the_whole_model_is_told():
    with testing.isolated("gpu"), diagnose() as report, torch.autocast("cuda"):
        torch.autocast("cuda", enabled=False)(nn.Linear(4, 2).cuda().forward)(torch.ones(2, 4).cuda())
    assert "every op was kept in float32" in only(report, "amp_off").message


# ---- Steps and faults


@under()
@pytest.mark.parametrize("options", [{}, {"two": True}, {"kind": Plain}], ids=["one", "two", "own"])
def test_an_injected_overflow_skips_just_those_steps(make, options):
    run, skipped = make(rate=0.01, **options), []
    with diagnose() as report, testing.inject_overflow([0, 2, 3]):
        for step in range(5):
            before = run.bits()
            run.step(parts=2, clip=clip_norm)
            skipped += [step] * (run.bits() == before)
    assert (skipped, run.scale()) == ([0, 2, 3], 16)
    assert (report.to_dict()["steps"], report.to_dict()["skipped"]) == (5, 3)
    assert only(report, "scale_search").count == 3


@under()
def test_two_models_that_take_turns_share_their_steps(make):
    run = make(two=True)
    with diagnose() as report, testing.inject_overflow(2):
        for _ in range(4):
            for optimizer in run.optimizers:
                optimizer.zero_grad()
                with torch.autocast(run.device, enabled=not run.apex):
                    loss = run.model(torch.ones(2, 4)).float().mean()
                if run.apex:
                    with amp.scale_loss(loss, optimizer) as scaled:
                        scaled.backward()
                    optimizer.step()
                else:
                    run.scaler.scale(loss).backward()
                    run.scaler.step(optimizer)
            run.apex or run.scaler.update()
    assert (report.to_dict()["steps"], report.findings[0].step) == (4, 2)


class Subclass(torch.optim.Adam):
    def step(self, closure=None):
        return super().step(closure)


@pytest.mark.parametrize("kind", [torch.optim.Adam, Subclass, torch_npu.optim.NpuFusedBertAdam])
def test_steps_are_counted_with_a_closure_and_no_scaler(kind):
    model = nn.Linear(2, 2).npu()
    optimizer = kind(model.parameters(), 0.1)

    def closure(value):
        optimizer.zero_grad()
        model(torch.full((2,), value).npu().half().exp().float()).sum().backward()

    with diagnose() as report:
        for value in 1.0, 1.0, 12.0:
            optimizer.step(functools.partial(closure, value))
    assert (report.to_dict()["steps"], report.findings[0].step) == (3, 2)
    assert prescribe(lambda: optimizer.step(lambda: closure(12.0))).findings[0].op == "exp"


# ---- Prescribing


@under()
def test_the_printed_prescription_cures_the_step_and_the_search_changes_nothing(make, capsys):
    def trained(run):
        return [run.step(0.5).item() for _ in range(2)], run.bits(), run.scale()

    expected = trained(make(squared, rate=0.01))
    run = make(squared, rate=0.01)
    prescription = prescribe(lambda: run.step(300.0, weight=1e-3))
    assert (prescription.ops, prescription.layers, prescription.confirmed) == ([], ["1"], True)
    printed = capsys.readouterr().out
    assert trained(run) == expected

    run = make(squared, rate=0.01)
    exec(printed, {"torch": torch, "model": run.model})
    with testing.assert_no_overflow():
        assert run.step(300.0, weight=1e-3).item() == pytest.approx(0.3)


@under()
def test_a_prescription_takes_in_the_layer_that_cannot_hold_the_result(make, capsys):
    run = make(lambda x: x * x, rate=1e-3)
    with torch.no_grad():
        run.model[2].weight /= 4096
    run.step(weight=1e-3)
    run.backward(weight=1e-3)
    before = [each.grad.tolist() for each in amp.master_params(run.optimizer)], run.bits()
    prescription = prescribe(lambda: run.step(300.0, weight=1e-6))
    assert ([each.grad.tolist() for each in amp.master_params(run.optimizer)], run.bits()) == before
    if run.saturates:  # where the last layer's matmul is float16 whatever its dtype
        assert not prescription.confirmed
        return
    assert prescription.layers == ["1", "2"]
    exec(capsys.readouterr().out, {"torch": torch, "model": run.model})
    with testing.assert_no_overflow():
        losses = [run.step(300.0, weight=1e-6).item() for _ in range(2)]
    assert 0 < losses[0] < 1e-3 and losses[1] != losses[0]


def test_torch_has_no_list_to_put_ops_on():
    with pytest.raises(ValueError, match="by='layers'"):
        prescribe(lambda: torch.ones(1) * 2, by="ops")
