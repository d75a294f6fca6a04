"""For each kind of finding: a run that has it, and the same run after following the advice."""

import re

import numpy as np
import pytest

import minitensor as paddle
from minitensor import nn
from minitensor.amp import GradScaler, auto_cast, decorate, diagnose
from minitensor.nn import functional as F

pytestmark = pytest.mark.filterwarnings("ignore")


def warnings_of(run, *arguments, device=None):
    paddle.seed(0)
    with paddle.device.simulate("gpu"), diagnose(device=device) as report:
        run(*arguments)
    return [finding for finding in report.findings if finding.severity != "info"]


def linear(value=0.25, size=4):
    return nn.Linear(size, size, nn.initializer.Constant(value), bias_attr=False)


def train(loss_of=None, *, model=None, scale=128.0, dynamic=True, steps=4, rate=0.0, hooks=(), **autocast):
    """By default each weight's gradient is 0.25. `hooks` replace parts of the loop."""
    model, hooks = model or linear(), dict(hooks)
    optimizer = paddle.optimizer.SGD(rate, model.parameters(), multi_precision=hooks.get("masters", False))
    scaler = GradScaler(init_loss_scaling=scale, use_dynamic_loss_scaling=dynamic)
    for _ in range(steps):
        with auto_cast(**autocast):
            out = model(paddle.ones([2, 4]))
            loss = (loss_of(out) if loss_of else out).astype("float32").mean()
        scaler.scale(loss).backward()
        hooks.get("before", lambda *_: None)(scaler, optimizer, model)
        scaler.step(optimizer)
        scaler.update()
        if hooks.get("after", lambda *_: True)(scaler, optimizer, model):
            optimizer.clear_grad()


def forward_overflow(cured):
    train(lambda x: paddle.exp(12 * x) * 1e-6, level="O2", custom_black_list=["exp"] if cured else None)


def hidden_saturation(cured):
    paddle.set_device("ascend910a")
    forward_overflow(cured)


def masks_added(cured):
    low = paddle.finfo(paddle.float16).min
    causal, padding = (paddle.to_tensor(row, "float16") for row in ([0, 0, low], [low, low, low]))
    mask = paddle.minimum(causal, padding) / 2 if cured else causal + padding
    F.softmax(mask - 32).numpy()


def lost_epsilon(cured):
    x = paddle.zeros([2, 4], "float16")
    (x / (x.abs().sum(1, keepdim=True) + (1e-4 if cured else 1e-12))).numpy()


def lost_bound(cured):
    p = paddle.ones([2], "float16").clip(max=1 - (1e-3 if cured else 1e-7))
    (0 * paddle.log(1 - p)).numpy()


def unscalable_gradient(cured):
    train(lambda x: paddle.sqrt(x.astype("float32") - 1 + (1e-6 if cured else 0)), scale=1.0)


def fixed_scale(cured):
    train(scale=2.0**18, dynamic=cured)


def stale_gradient(cured):
    train(scale=2.0**18, hooks={"after": lambda scaler, *_: cured or not scaler._found_inf})


def poisoned_buffer(cured):
    model = nn.Sequential(linear(30000.0), nn.BatchNorm1D(4))
    train(model=model, steps=1, custom_black_list=["matmul_v2"] if cured else None)


def lost_in_optimizer(cured):
    train(model=decorate(linear(), level="O2"), rate=1e-5, level="O2", hooks={"masters": cured})


def lost_in_average(cured):
    average = paddle.ones([8], "float32" if cured else "bfloat16")
    for _ in range(30):
        average = 0.999 * average + 0.001 * paddle.full_like(average, 2)


def clip_before_unscale(cured):
    def clip(scaler, optimizer, model):
        if cured:
            scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)

    train(hooks={"before": clip})


def wrong_scale(*, scaled, through_scaler, by_hand=False):
    model, scaler = linear(), GradScaler(init_loss_scaling=128)
    optimizer = paddle.optimizer.SGD(1e-3, model.parameters())
    for _ in range(3):
        with auto_cast():
            loss = model(paddle.ones([4])).mean()
        scaled_loss = scaler.scale(loss)
        (scaled_loss if scaled else loss * 128 if by_hand else loss).backward()
        if through_scaler:
            scaler.step(optimizer)
            scaler.update()
        else:
            if by_hand:
                model.weight.grad.scale_(1 / 128)
            optimizer.step()
        optimizer.clear_grad()


def never_unscaled(cured):
    wrong_scale(scaled=True, through_scaler=cured)


def never_scaled(cured):
    wrong_scale(scaled=cured, through_scaler=True)


def schedule_of_noise(cured):
    return paddle.cumprod(1 - paddle.linspace(1e-3, 1e-2, 100), 0).astype("float32" if cured else "bfloat16")


def no_noise(cured):
    (1 - schedule_of_noise(cured)[:4]).sqrt()


def table_made_long_before(cured):
    sigmas = (1 / schedule_of_noise(cured) - 1).sqrt()
    x = paddle.ones([4], "bfloat16")
    for _ in range(50):
        x = linear().to(dtype="bfloat16")(x)
    ((x - x) / sigmas[0]).numpy()


def inf_that_is_read(cured):
    paddle.log(1 - paddle.to_tensor([0.5, 0.9999]).astype("float32" if cured else "float16")).numpy()


def lowered_positions(cured):
    with auto_cast(dtype="bfloat16"):
        linear()(paddle.ones([4]))
        with auto_cast(not cured, dtype="bfloat16"):
            (paddle.arange(1024.0).unsqueeze(1) @ paddle.ones([1, 1])).cos()


def timesteps(cured):
    for step in np.linspace(1000, 990, 8):
        paddle.to_tensor([step], "float32").astype("float32" if cured else "bfloat16").sin()


def extra_update(cured):
    models, scaler = [linear(), linear()], GradScaler(init_loss_scaling=128)
    optimizers = [paddle.optimizer.SGD(0.0, model.parameters()) for model in models]
    for _ in range(3):
        for model, optimizer in zip(models, optimizers, strict=True):
            with auto_cast():
                scaler.scale(model(paddle.ones([4])).mean()).backward()
            scaler.step(optimizer)
            optimizer.clear_grad()
            if not cured or model is models[-1]:
                scaler.update()


def schedule_on_skip(cured):
    schedule = paddle.optimizer.lr.LinearWarmup(1e-3, 5, 0, 1e-3)

    def after(scaler, *_):
        if not (cured and scaler._found_inf):
            schedule.step()
        return True

    train(scale=2.0**22, steps=8, rate=schedule, hooks={"after": after})


def scaled_gradient_in_loss(cured):
    model, scaler = linear(), GradScaler(init_loss_scaling=128)
    optimizer, x = paddle.optimizer.SGD(0.0, model.parameters()), paddle.ones([4]).requires_grad_()
    with auto_cast():
        (slope,) = paddle.grad(scaler.scale(model(x).mean()), x, create_graph=True)
    scaler.scale(((slope / 128 if cured else slope) ** 2).mean()).backward()
    scaler.step(optimizer)


def cleared_flag(cured):
    paddle.set_device("ascend910a")
    model, scaler = linear(), GradScaler(init_loss_scaling=1024)
    optimizer = paddle.optimizer.SGD(0.0, model.parameters())
    for sizes in (1000.0, 1.0), (1.0, 1.0):
        for size in sizes:
            if not cured:
                paddle.device.clear_float_status()
            with auto_cast():
                scaler.scale(model(paddle.full([4], size)).mean()).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()


def collapsed_scale(cured):
    train(scale=1.0 if cured else 2.0**-16)


def unskipped_step(cured, spoil_later=False):
    model, scaler = (
        nn.Sequential(linear(), linear()),
        GradScaler(init_loss_scaling=2.0 ** (7 if spoil_later else 19)),
    )
    optimizer = paddle.optimizer.SGD(1e-3, model.parameters())
    for _ in range(4):
        with auto_cast():
            scaler.scale(model(paddle.ones([4])).astype("float32").mean()).backward()
        scaler.unscale_(optimizer)
        if spoil_later:
            model[0].weight.grad.divide_(paddle.zeros([4, 4]))
        scaler.step(optimizer) if cured else optimizer.step()
        scaler.update()
        optimizer.clear_grad()


def scaler_restarted(cured, epochs=3, same_model=True):
    model, state = linear(), None
    for _ in range(epochs):
        model, scaler = model if same_model else linear(), GradScaler(init_loss_scaling=2.0**19)
        optimizer = paddle.optimizer.SGD(0.0, model.parameters())
        if cured and state:
            scaler.load_state_dict(state)
        for _ in range(4):
            with auto_cast():
                scaler.scale(model(paddle.ones([4])).astype("float32").mean()).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad()
        state = scaler.state_dict()


def stuck_tally(cured):
    hits = paddle.full([3], 250, "float32" if cured else "bfloat16")
    for _ in range(20):
        hits.index_add_(paddle.to_tensor([1]), 0, paddle.ones([1], hits.dtype))


def amp_off(cured):
    train(enable=cured)


@pytest.mark.parametrize(
    ("run", "kind", "advice"),
    [
        (forward_overflow, "forward_overflow", "Keep this op or its layer in float32"),
        (hidden_saturation, "hidden_saturation", "Keep this op or its layer in float32"),
        (masks_added, "forward_overflow", "Fill one mask with the other"),
        (lost_epsilon, "vanished_value", "an epsilon of 1e-4"),
        (lost_bound, "vanished_value", "a bound at least 1e-03 away from 1"),
        (unscalable_gradient, "unscalable_gradient", "sqrt(x + 1e-6)"),
        (fixed_scale, "scale_search", "dynamic loss scaling"),
        (stale_gradient, "stale_gradient", "after skipped steps as well"),
        (poisoned_buffer, "poisoned_buffer", "Cure the overflow"),
        (lost_in_optimizer, "lost_update", "multi_precision=True"),
        (lost_in_average, "lost_update", "running average"),
        (clip_before_unscale, "clip_before_unscale", "unscale_(optimizer) before clipping"),
        (never_unscaled, "wrong_scale", "Step it through the scaler"),
        (never_scaled, "wrong_scale", "backward() on the scaled loss"),
        (no_noise, "precision_loss", "Keep such a schedule in float32"),
        (table_made_long_before, "vanished_value", "float32"),
        (inf_that_is_read, "vanished_value", "float32"),
        (lowered_positions, "precision_loss", "must be off around this line"),
        (timesteps, "precision_loss", "in float32"),
        (extra_update, "extra_update", "after the last step()"),
        (schedule_on_skip, "schedule_on_skip", "only if the loss scale has not fallen"),
        (scaled_gradient_in_loss, "scaled_gradient_in_loss", "Divide them by the loss scale"),
        (cleared_flag, "cleared_flag", "once for each step"),
        (collapsed_scale, "collapsed_scale", "a scale of 1 or more"),
        (unskipped_step, "unskipped_step", "Call scaler.step(optimizer)"),
        (scaler_restarted, "scaler_restarted", "save its state_dict() and load that"),
        (stuck_tally, "lost_update", "has stopped at 256"),
        (amp_off, "amp_off", "enable=False"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_the_advice_cures_the_run(run, kind, advice):
    found = {finding.kind: finding for finding in warnings_of(run, False)}
    assert advice in found[kind].message and found[kind].file == __file__
    assert warnings_of(run, True) == []


@pytest.mark.parametrize(
    ("kind", "weight", "first"), [("nothing_trained", 1.0, 2.0**30), ("gradient_underflow", 1e-8, 1.0)]
)
def test_the_scale_that_is_named_cures_the_run(kind, weight, first):
    def run(scale):
        train(lambda x: x.astype("float32") * weight, scale=scale)

    [finding] = warnings_of(run, first)
    assert finding.kind == kind and "harmless" not in finding.message
    assert warnings_of(run, float(re.search(r"loss scale of (\d+)", finding.message)[1])) == []


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_the_advice_on_underflow_covers_the_unscaling_too(level):
    def run(scale, master_grad):
        model = decorate(linear(), level=level, master_grad=master_grad)
        train(lambda x: x.astype("float32") * 1e-8, model=model, scale=scale, level=level)

    [finding] = warnings_of(run, 1.0, False)
    scale, master_grad = re.search(r"loss scale of (\d+)", finding.message), "master_grad" in finding.message
    assert master_grad == (level == "O2") and warnings_of(run, float(scale[1]), master_grad) == []


@pytest.mark.parametrize("scaled", [True, False])
def test_a_script_may_scale_or_unscale_by_hand(scaled):
    assert warnings_of(lambda: wrong_scale(scaled=scaled, through_scaler=not scaled, by_hand=True)) == []


def test_a_step_past_the_scaler_is_called_neither_skipped_nor_stale():
    with paddle.device.simulate("gpu"), diagnose() as report:
        unskipped_step(False)
    assert {each.kind for each in report.findings} == {"scale_search", "unskipped_step"}
    assert report.to_dict()["skipped"] == 0 and "harmless" not in str(report)
    assert "unskipped_step" not in [each.kind for each in warnings_of(unskipped_step, True, True)]


def test_a_new_scaler_is_no_fault_once_or_for_a_new_model():
    assert warnings_of(scaler_restarted, False, 2) == warnings_of(scaler_restarted, False, 3, False) == []


def test_an_angle_may_be_off_with_no_collision():
    def run():
        (paddle.arange(4096.0) * paddle.to_tensor([0.316228]).astype("bfloat16").astype("float32")).cos()

    [finding] = warnings_of(run)
    assert "radians" in finding.message and "collide" not in finding.message


def test_work_that_left_the_chip_is_an_error():
    def run(name):
        paddle.set_device("ascend910a")
        paddle.set_device(name)
        train()

    [finding] = warnings_of(run, "cpu", device="ascend910a")
    assert (finding.kind, finding.severity) == ("off_chip", "error") and "ran on cpu" in finding.message
    assert warnings_of(run, re.search(r"device '(\w+)'", finding.message)[1], device="ascend910a") == []


def test_the_range_of_scales_ends_where_a_run_begins_to_overflow():
    def report_at(scale):
        with diagnose() as report:
            train(lambda x: x.astype("float32") * 2.0**-20, scale=scale)
        return report.to_dict()

    low, high = report_at(1024.0)["loss_scale_range"]
    assert high == 2.0**37  # a weight's gradient is 2**-22, and 2**16 overflows
    assert report_at(low)["findings"] == report_at(high)["findings"] == []
    assert report_at(2 * high)["skipped"] == 1
    assert [each["kind"] for each in report_at(low / 16)["findings"]] == ["gradient_underflow"]


def test_no_scale_is_named_if_none_fits():
    class Two(nn.Layer):
        def __init__(self):
            super().__init__()
            self.large, self.small = linear(), linear()

        def forward(self, x):
            return self.large(x).astype("float32") + 1e-14 * self.small(x).astype("float32")

    with diagnose() as report:
        train(model=Two())
    assert report.to_dict()["loss_scale_range"] is None
    assert "No one scale fits" in report.findings[0].message


def test_a_report_begins_with_what_was_tested():
    with paddle.device.simulate("ascend910a"), pytest.raises(KeyError), diagnose() as report:
        train(model=nn.Sequential(linear(25.0), linear(0.25)), scale=2.0**12, steps=5)
        raise KeyError
    facts = report.to_dict()
    assert [(row["device"], row["chip"]) for row in facts["devices"]] == [("npu:0", "ascend910a")]
    # The second weight's gradient is 25, so 4096 overflows and 2048 does not.
    assert (facts["applied"], facts["skipped"], facts["loss_scale"]["last"]) == (4, 1, 2048)
    assert facts["least_headroom"][0] == {
        "model": "Sequential",
        "layer": "0",
        "largest": 100,
        "headroom": 655.04,
    }
    for words in "npu:0 (ascend910a)", "in float16", "4 applied, 1 skipped", "cut short by KeyError":
        assert words in str(report).split("\n\n")[0]


def test_a_run_with_no_scaler_is_told_nothing_of_one():
    with paddle.device.simulate("ascend910a"), diagnose() as report, auto_cast():
        linear(200.0)(paddle.full([4], 200.0))
    assert not re.search("scale|train", report.errors[0].message)


def test_gradients_may_vanish_in_unscaling_once_the_task_is_learnt():
    paddle.seed(0)
    x = paddle.randn([8, 16])
    model = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 2))
    optimizer = paddle.optimizer.AdamW(0.2, parameters=model.parameters())
    paddle.amp.decorate(model, optimizer, level="O2")
    scaler = paddle.amp.GradScaler(init_loss_scaling=32768)
    with paddle.amp.diagnose() as report:
        for _ in range(48):
            with paddle.amp.auto_cast(level="O2"):
                loss = nn.functional.cross_entropy(model(x).astype("float32"), (x[:, 0] > 0).astype("int64"))
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad()
    assert loss.item() < 1e-4 and not report.findings
