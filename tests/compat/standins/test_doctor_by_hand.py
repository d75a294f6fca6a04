"""The doctor on torch code that does things by hand, often through `.data`."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from minitensor.amp import diagnose
from minitensor.device import simulate

STEPS = 20


def diagnosed(run, *arguments, **options):
    torch.manual_seed(0)
    with simulate("gpu"), diagnose(**options) as report:
        run(*arguments)
    return report


def kinds(report):
    return [finding.kind for finding in report.findings if finding.severity != "info"]


def blamed(report):
    """The source line of the first finding."""
    with open(report.findings[0].file) as file:
        return file.readlines()[report.findings[0].line - 1]


def losses(model):
    for _ in range(STEPS):
        model.zero_grad()
        x = torch.randn(16, 16).cuda()
        with torch.autocast("cuda"):
            loss = F.mse_loss(model(x), x)
        yield loss


def subtracted(x, change):
    x.data -= change


def assigned(x, change):
    x.data = x.data - change


WRITES = pytest.mark.parametrize(
    "write",
    [
        subtracted,
        assigned,
        lambda x, change: x.data.add_(change, alpha=-1),
        lambda x, change: x.data.copy_(x.data - change),
        lambda x, change: x.data.view(-1).sub_(change.view(-1)),
    ],
)


@WRITES
@pytest.mark.parametrize(("dtype", "found"), [(torch.float32, set()), (torch.bfloat16, {"lost_update"})])
def test_steps_by_hand_are_counted_and_checked(write, dtype, found):
    def run():
        model = nn.Linear(16, 16).to("cuda", dtype)
        for loss in losses(model):
            loss.backward()
            for each in model.parameters():
                write(each, 1e-3 * each.grad.data)

    report = diagnosed(run)
    assert (report.to_dict()["steps"], report.to_dict()["applied"]) == (STEPS, STEPS)
    assert set(kinds(report)) == found


@WRITES
@pytest.mark.parametrize(("dtype", "found"), [(torch.float32, set()), (torch.bfloat16, {"lost_update"})])
def test_a_moving_average_is_followed_through_data(write, dtype, found):
    def run():
        average = torch.ones(8, dtype=dtype).cuda()
        for _ in range(STEPS):
            write(average, torch.full_like(average, 1e-3))

    assert set(kinds(diagnosed(run))) == found


def kahan(total, rest, change):
    rest.add_(change)
    old = total.clone()
    total.data.add_(rest)
    rest.add_(old.sub_(total))


def textbook_kahan(total, rest, change):
    wanted = change - rest
    new = total + wanted
    rest.copy_((new - total) - wanted)
    total.copy_(new)


def only_measured(total, rest, change):
    old = total.clone()
    total.add_(change)
    (total - old).norm().item()


@pytest.mark.parametrize("add", [kahan, textbook_kahan, only_measured])
def test_a_sum_is_reported_only_if_it_falls_behind(add):
    total = torch.ones(8).cuda().bfloat16()
    rest, change = torch.zeros_like(total), torch.full_like(total, 5e-4)
    report = diagnosed(lambda: [add(total, rest, change) for _ in range(100)])
    assert (
        kinds(report)
        == ["lost_update"] * (total[0].item() < 1.04)
        == ["lost_update"] * (add is only_measured)
    )


@pytest.mark.parametrize(
    ("touch", "through_scaler", "scale", "found"),
    [
        (lambda grad: grad.data.clamp_(-1, 1), True, 1024, ["clip_before_unscale"]),
        (lambda grad: grad.data.div_(1024), False, 1024, []),
        (lambda grad: grad.data.float().sum().item(), True, 2.0**26, []),
    ],
    ids=["clipped", "unscaled", "logged during the search"],
)
def test_gradients_are_followed_through_data(touch, through_scaler, scale, found):
    def run():
        model, scaler = nn.Linear(16, 16).cuda(), torch.amp.GradScaler(init_scale=scale)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for loss in losses(model):
            scaler.scale(loss).backward()
            for each in model.parameters():
                touch(each.grad)
            if through_scaler:
                scaler.step(optimizer)
                scaler.update()
            else:
                optimizer.step()

    assert kinds(diagnosed(run)) == found


@pytest.mark.parametrize(
    ("dtype", "factors", "found"),
    [
        (torch.bfloat16, [0.999], ["lost_update"]),
        (torch.float32, [0.999], []),
        (torch.bfloat16, [0.999, 0.999, 0.9], []),
    ],
)
def test_a_decay_that_rounds_away(dtype, factors, found):
    def run():
        weight = torch.randn(32).to("cuda", dtype)
        for factor in factors * STEPS:
            weight.data.mul_(factor)

    assert kinds(diagnosed(run)) == found


@pytest.mark.parametrize(
    ("dtype", "gap", "found"),
    [(torch.float16, 640, ["precision_loss"]), (torch.float32, 640, []), (torch.float16, 32, [])],
)
def test_an_offset_that_swamps_coordinates(dtype, gap, found):
    def run():
        boxes = (torch.rand(80, 4) * 600).to("cuda", dtype)
        return boxes + (torch.arange(80.0)[:, None] * gap).to(boxes)

    assert kinds(diagnosed(run)) == found


def test_the_shadow_names_the_rounding_that_a_difference_shows():
    def run(cured):
        logits = torch.randn(8, 64).cuda().bfloat16()
        old = logits.float().log_softmax(-1)
        new = (logits.float() if cured else logits).log_softmax(-1)
        return (new - old).exp()

    report = diagnosed(run, False, shadow=True)
    [finding] = report.findings
    assert f"log_softmax at line {finding.line - 1}" in finding.message and "inf%" not in finding.message
    assert not diagnosed(run, True, shadow=True).findings


def test_a_cosine_that_autocast_takes_to_1_is_quoted():
    def run(dtype):
        centres = torch.randn(10, 32).cuda().requires_grad_()
        near = centres.detach() + 0.01 * torch.randn(10, 32).cuda()
        with torch.autocast("cuda", dtype, enabled=dtype is not None):
            cosine = F.linear(F.normalize(near), F.normalize(centres))
            (1 - cosine.pow(2)).clamp(0, 1).sqrt().sum().backward()

    report = diagnosed(run, torch.float16)
    assert kinds(report) == ["vanished_value"] and "cosine =" in blamed(report)
    assert report.findings[0].message.startswith("0.999") and "becomes 1 in" in report.findings[0].message
    assert not diagnosed(run, None).errors


def test_prescribe_is_not_offered_where_it_can_change_nothing():
    report = diagnosed(lambda: torch.full([2], 5000.0).cuda().half() ** 2)
    assert kinds(report) == ["forward_overflow"] and "prescribe" not in report.findings[0].message


def train_with(change, unscale_first=False):
    model, scaler = nn.Linear(16, 16).cuda(), torch.amp.GradScaler(init_scale=4096)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for loss in losses(model):
        scaler.scale(loss).backward()
        if unscale_first:
            scaler.unscale_(optimizer)
        change([*model.parameters()], scaler.get_scale())
        scaler.step(optimizer)
        scaler.update()


def clip_by_hand(parameters, scale, limit=0.5):
    norm = sum(p.grad.norm().item() ** 2 for p in parameters) ** 0.5
    for p in parameters:
        p.grad.data.mul_(min(1, limit / norm))


def unscale_by_hand(parameters, scale):
    for p in parameters:
        p.grad = p.grad / scale


@pytest.mark.parametrize(
    ("change", "kind", "line"),
    [(clip_by_hand, "clip_before_unscale", "mul_(min"), (unscale_by_hand, "wrong_scale", "p.grad / scale")],
)
def test_a_factor_that_takes_no_account_of_the_scaler(change, kind, line):
    report = diagnosed(train_with, change)
    assert kinds(report) == [kind] and line in blamed(report)


@pytest.mark.parametrize(
    "arguments",
    [
        [clip_by_hand, True],
        [lambda parameters, scale: clip_by_hand(parameters, scale, 0.02 * scale)],
        [lambda parameters, scale: [(p.grad / scale).norm() for p in parameters]],  # only for a log
        [lambda parameters, scale: [p.grad.div_(300) for p in parameters]],
    ],
)
def test_a_factor_that_is_meant(arguments):
    assert not kinds(diagnosed(train_with, *arguments))


@pytest.mark.parametrize(("dtype", "expected"), [(torch.bfloat16, ["lost_update"]), (torch.float32, [])])
def test_a_count_stalls_in_one_element(dtype, expected):
    def run():
        hits = torch.full([3], 250, dtype=dtype, device="cuda")
        for _ in range(STEPS):
            hits[0] += 1

    assert kinds(diagnosed(run)) == expected


def test_a_scaler_made_for_each_step_is_blamed_where_it_is_made():
    def run():
        model = nn.Linear(16, 16).cuda()
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for loss in losses(model):
            scaler = torch.amp.GradScaler(init_scale=2.0**24)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()

    report = diagnosed(run)
    [finding] = [each for each in report.findings if each.kind == "scaler_restarted"]
    assert finding.severity == "warning" and "GradScaler(" in str(finding)
    assert "run more steps" not in " ".join(str(report).split())
