"""The doctor blames only what matters, on the right line and under the right name."""

import inspect

import numpy as np
import pytest
from test_doctor import Apply, micro_batches, ones_layer, only, quiet, train

import minitensor as paddle
from minitensor import nn
from minitensor.amp import auto_cast, diagnose, prescribe
from minitensor.nn import functional as F

CHIPS = pytest.mark.parametrize(
    ("chip", "kind"), [("gpu", "forward_overflow"), ("ascend910a", "hidden_saturation")]
)


def steps(first=0.0):
    return paddle.to_tensor([first, 1, 2, 3])


def buckets():
    large = (paddle.log(steps()) / 0.5 * 8).astype("int64")
    return paddle.where(steps() < 1, paddle.zeros_like(large), large)


def overwritten(index):
    logs = paddle.log(steps())
    logs[index] = 0
    return logs


def written_into_a_row():
    rows = paddle.zeros([2, 4])
    rows[0][:] = paddle.log(steps(-1.0))
    return rows.sum(0)


DISCARDED = {
    "where": lambda: paddle.where(steps() > 0, paddle.log(steps(-1.0)), steps()),
    "buckets": buckets,
    "clip": lambda: paddle.log(steps()).scale_(2).clip(min=-1),
    "softmax": lambda: F.softmax(paddle.log(steps())),
    "slice": lambda: (1 / steps())[1:].mean(),
    "overwritten": lambda: overwritten(0),
}
KEPT = {
    "used": lambda: paddle.log(steps(-1.0)) * 2,
    "where": lambda: paddle.where(steps() < 3, paddle.log(steps(-1.0)), steps()),
    "in place": lambda: paddle.log(steps(-1.0)).scale_(2),
    "overwritten": lambda: overwritten(1) * 0,
    "row": written_into_a_row,
}


@CHIPS
@pytest.mark.parametrize("name", DISCARDED)
def test_an_inf_or_nan_that_is_discarded_is_no_finding_and_hides_none(chip, kind, name):
    def shifted(x):
        return x + DISCARDED[name]().astype(x.dtype) / 64

    with paddle.device.simulate(chip):
        assert quiet(train(shifted))
        assert only(train(lambda x: paddle.exp(12 * shifted(x)) * 1e-5, steps=1), kind).op == "exp"


@CHIPS
@pytest.mark.parametrize("name", KEPT)
def test_one_that_is_kept_is_named(chip, kind, name):
    with paddle.device.simulate(chip), diagnose() as report:
        KEPT[name]().numpy()
    assert only(report, kind).op == "log"


@CHIPS
def test_a_nan_in_a_table_is_named_when_a_later_step_uses_it(chip, kind):
    with paddle.device.simulate(chip), diagnose() as report:
        table, layer = paddle.log(2.5 - steps()), ones_layer()
        optimizer = paddle.optimizer.SGD(0.0, layer.parameters())
        for step in range(4):
            assert quiet(report)
            layer(table[step].expand([4])).sum().backward()
            optimizer.step()
    assert only(report, kind).op == "log"


def test_a_discarded_inf_is_named_if_its_flag_skips_the_step():
    def shifted(x):
        return (x + buckets().astype(x.dtype)).mean()

    assert quiet(micro_batches(1, shifted))
    finding = only(micro_batches(2, shifted), "hidden_saturation")
    assert finding.op == "log" and "is skipped" in finding.message


def test_a_mask_that_saturates_hides_no_later_overflow():
    def attend(x):
        weights = F.softmax(-32 * x + paddle.to_tensor([0, 0, 0, -65504], x.dtype))
        return paddle.exp(36 * weights) * 1e-5

    with paddle.device.simulate("ascend910a"):
        assert only(train(attend, scale=1.0), "hidden_saturation").op == "exp"


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_an_epsilon_beside_1_that_float32_loses_too(dtype):
    def report_of(epsilon):
        with diagnose() as report:
            width, height = paddle.to_tensor([3.78, 7.37], dtype)
            overlap = width * height / (width * height)
            (0 * width / (-overlap + (1 + epsilon))).item()
        return report, inspect.currentframe().f_lineno - 1

    report, line = report_of(1e-9)
    finding = only(report, "vanished_value")
    assert finding.line == line and "1.000000001 is 1 even in float32" in finding.message
    assert quiet(report_of(float(finding.message.split("use one of ")[1].split()[0]))[0])
    assert "in float32 too" in only(report_of(0)[0], "forward_overflow").message


class Translator(nn.Layer):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(4, 4, nn.initializer.Constant(20000)))

    def generate(self):
        with auto_cast():
            return self.encoder(paddle.ones([4])), Apply(paddle.tanh)(paddle.ones([4]))


def test_a_layer_that_a_models_method_calls_is_named_in_that_model():
    model = Translator()
    with diagnose() as report:
        model.generate()
        model.generate()
    assert only(report, "forward_overflow").layer == "encoder.0"
    assert prescribe(model.generate, by="layers").layers == ["encoder.0"]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.softmax(x + paddle.to_tensor([0, 0, 0, np.finfo("float16").min], x.dtype)),
        lambda x: F.softmax(x - paddle.to_tensor([0, 0, 0, 1], x.dtype) * 1e4),
        lambda x: paddle.minimum(x, paddle.to_tensor(64504.0).astype(x.dtype)),
    ],
)
def test_a_mask_or_a_bound_takes_no_headroom(function):
    rows = train(function, value=100.0, scale=1.0).to_dict()["least_headroom"]
    assert max(row["largest"] for row in rows) == 100


def test_a_saturated_value_that_is_only_logged_is_not_said_to_spoil_training():
    with paddle.device.simulate("ascend910a"):
        report = train(between=lambda *_: paddle.nanmean(steps() / steps()).item(), scale=None, level="O1")
    assert "the run goes on" in only(report, "hidden_saturation").message


def test_a_scale_that_comes_back_is_not_said_to_have_stayed():
    with diagnose() as report:
        for scale in 8, 64, 8:
            paddle.amp.GradScaler(init_loss_scaling=scale).scale(ones_layer()(steps()).sum()).backward()
    assert "8 at first, 8 at last, and 64 at its highest" in str(report)


def finding_after_three_skips(*schedules):
    layer, scaler = ones_layer(), paddle.amp.GradScaler(init_loss_scaling=2.0**18)
    optimizer = paddle.optimizer.SGD(0.0, layer.parameters())
    with diagnose() as report:
        for _ in range(5):
            with auto_cast():
                scaler.scale(layer(paddle.ones([4])).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad()
            for schedule in schedules:
                schedule.step()
    [finding] = [each for each in report.findings if each.kind == "schedule_on_skip"]
    return finding


@pytest.mark.parametrize("lengths", [(5000, 5), (5, 5000)])
def test_of_two_schedules_the_one_that_lost_most_is_described(lengths):
    finding = finding_after_three_skips(
        *(paddle.optimizer.lr.LinearWarmup(1e-3, n, 0, 1e-3) for n in lengths)
    )
    assert finding.severity == "warning" and "3 times" in finding.message and "by 0.0006" in finding.message


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("LinearWarmup", (1e-3, 5000, 0, 1e-3)),
        ("NoamDecay", (100, 10_000)),
        ("OneCycleLR", (1e-3, 5000)),
        ("CyclicLR", (1e-9, 1e-3, 5000)),
    ],
)
def test_a_long_warmup_is_measured_against_the_rate_that_it_will_reach(name, arguments):
    finding = finding_after_three_skips(getattr(paddle.optimizer.lr, name)(*arguments))
    assert finding.severity == "info" and "its peak is 0.001." in finding.message


@CHIPS
def test_a_nan_that_the_script_puts_into_a_gradient_is_named(chip, kind):
    def between(model, optimizer, scaler):
        grad = model[0].weight.grad
        grad.scale_(0).divide_(grad.abs().max())

    with paddle.device.simulate(chip):
        assert only(train(between=between, scale=None, level="O1"), kind).op == "elementwise_div"
