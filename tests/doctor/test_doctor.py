"""Each kind of finding is planted, beside a near miss that must stay quiet."""

import inspect

import numpy as np
import pytest

import minitensor as paddle
from minitensor import nn
from minitensor.amp import GradScaler, auto_cast, decorate, diagnose
from minitensor.nn import functional as F
from minitensor.testing import inject_overflow
from training import Run

pytestmark = pytest.mark.filterwarnings("ignore:.*(no float32 master|below 1)")


class Apply(nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def ones_layer():
    return nn.Linear(4, 4, nn.initializer.Constant(0.25), bias_attr=False)


def train(
    function=lambda x: x, *, steps=3, scale=128.0, level="O2", value=1.0, between=None, clear=True, **options
):
    """Diagnose a model that puts `function` between two layers which keep a constant input as it is."""
    model = nn.Sequential(ones_layer(), nn.Sequential(Apply(function)), ones_layer())
    optimizer = paddle.optimizer.SGD(options.pop("rate", 0.0), model.parameters())
    loss_of, scaler = options.pop("loss_of", paddle.mean), GradScaler(scale is not None, scale or 1)
    decorate(model, optimizer, level, **options)
    with diagnose() as report:
        for step in range(steps):
            with auto_cast(level=level):
                loss = loss_of(
                    model(paddle.full([2, 4], value[step] if np.ndim(value) else value)).astype("float32")
                )
            scaler.scale(loss).backward()
            if between:
                between(model, optimizer, scaler)
            scaler.step(optimizer)
            scaler.update()
            if clear or not scaler._found_inf:
                optimizer.clear_grad()
    return report


def only(report, kind):
    assert [finding.kind for finding in report.findings] == [kind], str(report)
    return report.findings[0]


def quiet(report):
    return report.findings == []


@pytest.mark.parametrize("profile", ["gpu", "ascend910a", "ascend910b"])
def test_a_healthy_run_has_no_findings_and_the_same_bits(profile):
    def run():
        with paddle.device.simulate(profile, order_seed=0):
            return Run().train(range(5)).digest()

    with diagnose(shadow=True) as report:
        watched = run()
    assert quiet(report), str(report)
    assert watched == run()


def test_exp_of_12_at_o2():
    line = inspect.currentframe().f_lineno + 1
    report = train(lambda x: paddle.exp(x), value=[1.0, 12.0, 12.0])
    finding = only(report, "forward_overflow")
    assert (finding.severity, finding.op, finding.layer, finding.phase) == ("error", "exp", "1.0", "forward")
    assert (finding.step, finding.count, finding.file, finding.line) == (1, 2, __file__, line)
    assert "162755" in finding.message
    assert quiet(train(paddle.exp, value=11.0, scale=1.0, loss_of=lambda x: x.mean() / 16))


def attend(mask):
    rows = np.array([[0] * 4, [mask] * 4], "float32")
    return lambda x: F.softmax(x + paddle.to_tensor(rows).astype(x.dtype))


def test_a_mask_of_minus_1e9_is_blamed_on_the_cast():
    finding = only(train(attend(-1e9)), "forward_overflow")
    assert finding.op == "cast" and "-1e+09" in finding.message
    assert quiet(train(attend(-1e4)))


@pytest.mark.parametrize(("mask", "found"), [(-1e9, ["cast"]), (-1e4, []), (np.finfo("float32").min, [])])
def test_a_causal_mask_that_does_not_fit_is_reported_although_no_nan_follows(mask, found):
    layer = decorate(nn.MultiHeadAttention(16, 2), level="O2")
    with diagnose() as report, auto_cast(level="O2"):
        layer(paddle.randn([2, 8, 16]), attn_mask=paddle.triu(paddle.full([8, 8], mask), 1)).mean().backward()
    assert [each.op for each in report.findings] == found


@pytest.mark.parametrize(("diagonal", "found"), [(0, []), (-1, ["forward_overflow"])])
def test_a_boolean_mask_is_reported_only_if_it_hides_a_whole_row(diagonal, found):
    with diagnose() as report, auto_cast():
        mask = paddle.tril(paddle.ones([8, 8]), diagonal) > 0
        nn.MultiHeadAttention(16, 2)(paddle.randn([2, 8, 16]), attn_mask=mask).mean().backward()
    assert [each.kind for each in report.findings] == found


@pytest.mark.parametrize(
    "make", [lambda x: paddle.full([1], -1e9, x.dtype) + x, lambda x: x.masked_fill(x > 0, -1e9)]
)
def test_a_constant_that_does_not_fit(make):
    assert "-1e+09" in train(lambda x: F.softmax(make(x))).findings[0].message


@pytest.mark.parametrize("profile", ["gpu", "ascend910a"])
@pytest.mark.parametrize("mask", [-np.inf, -65504.0])
def test_a_mask_that_is_meant_to_be_minus_inf_is_healthy(profile, mask):
    with paddle.device.simulate(profile):
        assert quiet(train(lambda x: F.softmax(-x + paddle.to_tensor([0, 0, 0, mask], x.dtype)), value=32.0))


def test_a_nan_in_the_data_is_named():
    assert "data" in only(train(value=np.nan), "forward_overflow").message


def test_hidden_saturation():
    with paddle.device.simulate("ascend910a"):
        report = train(lambda x: paddle.exp(x) * 2 * 1e-5, value=12.0)
        assert (only(report, "hidden_saturation").op, report.to_dict()["skipped"]) == ("exp", 0)
        assert quiet(train(lambda x: paddle.exp(x) * 1e-2, value=8.0, scale=1.0))


@pytest.mark.parametrize("profile", ["gpu", "ascend910a"])
def test_scale_search_gives_the_largest_safe_scale(profile):
    with paddle.device.simulate(profile):
        finding = only(train(steps=8, scale=2.0**22), "scale_search")  # a weight's gradient is scale / 4
        assert (finding.severity, finding.phase, finding.step, finding.count) == ("info", "backward", 0, 5)
        assert "largest safe scale, 131072" in finding.message
        assert quiet(train(scale=2.0**17))


@pytest.mark.parametrize("profile", ["gpu", "ascend910a"])
def test_unscalable_gradient(profile):
    with paddle.device.simulate(profile):
        finding = only(train(lambda x: paddle.sqrt(x - 1)), "unscalable_gradient")
        assert (finding.op, finding.layer, finding.phase) == ("sqrt", "1.0", "backward")
        assert quiet(train(lambda x: paddle.sqrt(x - 1 + 1e-3)))


def test_an_inf_gradient_that_is_masked_out_is_harmless():
    assert quiet(train(lambda x: paddle.sqrt(F.relu(-x))))


def test_stale_gradient():
    report = train(steps=4, scale=2.0**18, clear=False)
    assert [(each.kind, each.step) for each in report.findings] == [
        ("scale_search", 0),
        ("stale_gradient", 1),
    ]
    only(train(steps=4, scale=2.0**18), "scale_search")


@pytest.mark.parametrize("master_grad", [False, True])
def test_two_gradients_of_40000_overflow_only_as_they_accumulate(master_grad):
    model = decorate(nn.Sequential(nn.Linear(1, 1)), level="O2", master_grad=master_grad)
    with diagnose() as report:
        for _ in range(2):
            (model(paddle.ones([1, 1], "float16")).astype("float32") * 40000).backward()
    assert {(each.op, each.layer) for each in report.findings} == (
        set() if master_grad else {("grad_accumulation", "0")}
    )
    assert master_grad or "80000" in report.findings[0].message


def test_gradient_underflow_names_a_scale_that_cures_it():
    def tiny(x):
        return x.mean() * 1e-8

    finding = only(train(loss_of=tiny, scale=None, level="O1"), "gradient_underflow")
    better = float(finding.message.split("loss scale of ")[1].split()[0])
    assert quiet(train(loss_of=tiny, scale=better, level="O1"))
    assert "master_grad" in only(train(loss_of=tiny, scale=better), "gradient_underflow").message
    assert quiet(train(loss_of=tiny, scale=better, master_grad=True))


def test_lost_update():
    finding = only(train(rate=1e-5, master_weight=False), "lost_update")
    assert (finding.layer, finding.phase) == ("0", "optimizer")
    assert quiet(train(rate=1e-5)) and quiet(train(rate=1e-2, master_weight=False))


@pytest.mark.parametrize("profile", ["gpu", "ascend910a"])
@pytest.mark.parametrize("phase", ["forward", "backward"])
def test_poisoned_buffer(profile, phase):
    with paddle.device.simulate(profile), diagnose() as report, inject_overflow(1, layer="0", phase=phase):
        Run().train()
    found = [(each.kind, each.layer, each.step) for each in report.findings]
    assert found[1:] == ([("poisoned_buffer", "1", 1)] if phase == "forward" else [])
    assert found[0][1:] == ("0", 1)
    assert report.findings[0].op != "cast"
    assert {each.file for each in report.findings} == {inspect.getfile(Run)}


def test_an_overflow_in_sums_over_scaled_gradients_says_to_unscale():
    def between(model, optimizer, scaler):
        for each in model.parameters():
            (each.grad * each.grad).sum()

    assert "unscale the gradients first" in train(between=between, scale=8192.0).findings[0].message


@pytest.mark.parametrize("clip", [nn.utils.clip_grad_norm_, nn.utils.clip_grad_value_])
@pytest.mark.parametrize("unscale_first", [False, True])
def test_clip_before_unscale(clip, unscale_first):
    def between(model, optimizer, scaler):
        if unscale_first:
            scaler.unscale_(optimizer)
        clip(model.parameters(), 1.0)

    assert [each.kind for each in train(between=between).findings] == (
        [] if unscale_first else ["clip_before_unscale"]
    )


@pytest.mark.parametrize(
    "make", [lambda dtype: paddle.arange(1024).astype(dtype), lambda dtype: paddle.arange(1024, dtype=dtype)]
)
@pytest.mark.parametrize(
    ("dtype", "shadow", "found"), [("bfloat16", True, 1), ("bfloat16", False, 1), ("float16", True, 0)]
)
def test_positions_collide_in_bfloat16(make, dtype, shadow, found):
    with diagnose(shadow=shadow) as report:
        make(dtype).sin()
    assert [(each.kind, each.op) for each in report.findings] == [("precision_loss", "cast")] * found
    assert not found or "256 and 257" in report.findings[0].message


def test_the_shadow_shows_where_results_part():
    with diagnose(shadow=True) as report:
        x = (paddle.rand([50]) + 100).astype("bfloat16")
        ((x * x).mean() - x.mean() ** 2).sqrt()
    assert only(report, "precision_loss").op == "elementwise_sub"


def test_steps_are_counted_without_a_scaler_and_with_two_optimizers():
    layers = ones_layer(), ones_layer()
    optimizers = [paddle.optimizer.SGD(0.0, layer.parameters()) for layer in layers]
    with diagnose() as report:
        for step in range(4):
            for layer, optimizer in zip(layers, optimizers, strict=True):
                layer(paddle.ones([4])).sum().backward()
                paddle.full([1], 12.0 if step == 2 else 0.0, "float16").exp()
                optimizer.step()
    assert [(each.step, each.count, each.layer) for each in report.findings] == [(2, 1, None)]
    assert report.to_dict()["steps"] == 4


def test_the_history_is_bounded_and_keeps_every_skip():
    weight, scaler = nn.Parameter(paddle.ones([1])), GradScaler(init_loss_scaling=8.0)
    optimizer = paddle.optimizer.SGD(0.0, [weight])
    with diagnose() as report, inject_overflow(777):
        for _ in range(2100):
            scaler.minimize(optimizer, (scaled := scaler.scale(weight), scaled.backward())[0])
            optimizer.clear_grad()
    points = report._history.points
    assert len(points) <= 1024 and [point.step for point in points if point.skipped] == [776]


def micro_batches(count, forward):
    """Diagnose two steps of a float16 layer on a saturating chip."""
    with paddle.device.simulate("ascend910b-saturate"):
        layer, scaler = ones_layer(), GradScaler(init_loss_scaling=8)
        optimizer = paddle.optimizer.SGD(0.0, layer.parameters())
        with diagnose() as report:
            for _ in range(2):
                for _ in range(count):
                    with auto_cast():
                        loss = forward(layer(paddle.ones([2, 4])))
                    scaler.scale(loss).backward()
                scaler.minimize(optimizer, loss)
                optimizer.clear_grad()
    return report


def test_a_mask_of_inf_is_named_when_its_flag_skips_every_step():
    def masked(x):
        return F.softmax(x + paddle.to_tensor([0, 0, 0, -np.inf], "float16"))[0, 0]

    assert not micro_batches(1, masked).findings
    report = micro_batches(2, masked)
    finding = only(report, "hidden_saturation")
    assert (finding.op, finding.count, report.to_dict()["skipped"]) == ("elementwise_add", 2, 2)
    assert "use -1e4" in finding.message and "is skipped" in finding.message


@pytest.mark.parametrize(("count", "outcome"), [(1, "training goes on"), (2, "is skipped")])
def test_saturation_says_whether_the_scaler_saw_it(count, outcome):
    report = micro_batches(count, lambda x: (x.detach() * 1e5).mean() + x.mean())
    assert outcome in only(report, "hidden_saturation").message


@pytest.mark.parametrize("clear", [True, False])
def test_a_saturated_gradient_goes_stale_too(clear):
    with paddle.device.simulate("ascend910a"):
        report = train(scale=2.0**19, steps=4, clear=clear)
    assert [finding.kind for finding in report.findings] == ["scale_search", "stale_gradient"][: 2 - clear]


def test_a_chip_with_no_inf_and_no_flag_has_no_harmless_overflow():
    with paddle.device.simulate(paddle.device.Profile("mute", saturates=True, float_status=False)):
        finding = only(train(scale=2.0**20), "scale_search")
    assert finding.severity == "error" and "no scaler can tell" in finding.message


@pytest.mark.parametrize(
    ("profile", "kind"), [("gpu", "forward_overflow"), ("ascend910a", "hidden_saturation")]
)
def test_an_update_that_overflows_is_blamed_on_the_optimizer(profile, kind):
    with paddle.device.simulate(profile):
        finding = only(train(rate=1e6, steps=1), kind)  # each gradient is 0.25
        assert not train(rate=1e5, steps=1).findings
    assert (finding.op, finding.layer, finding.phase) == ("sgd_", "0", "optimizer")


@pytest.mark.parametrize("profile", ["gpu", "ascend910a"])
def test_an_inf_in_a_weight_is_no_mask(profile):
    with paddle.device.simulate(profile):
        model = nn.Sequential(nn.Linear(4, 4, nn.initializer.Constant(np.inf)), nn.Softmax())
        with diagnose() as report, auto_cast():
            model(paddle.ones([2, 4])).mean().backward()
    assert [(finding.layer, finding.phase) for finding in report.findings] == [("0", "forward")]


@pytest.mark.parametrize("function", [paddle.tanh, paddle.exp])
def test_an_inf_from_a_hook_is_not_blamed_on_the_next_derivative(function):
    def hooked(x):
        out = function(x)
        out.register_hook(lambda grad: paddle.full_like(grad, np.inf))
        return out

    assert "hook" in only(train(hooked), "unscalable_gradient").message
    assert "singular" in only(train(paddle.sqrt, value=0.0), "unscalable_gradient").message


def test_one_wild_batch_does_not_make_the_next_scale_safe():
    finding = only(train(scale=1024.0, value=[1.0, 4000.0, 1.0]), "scale_search")
    assert "at most 64" in finding.message  # a weight's gradient is 1000, and 65504 / 1000 is 65.5


def test_a_block_in_which_nothing_ran_is_not_called_healthy():
    with diagnose() as report:
        pass
    assert "no op ran" in str(report) and report.to_dict()["steps"] == 0
