"""`paddle.Model`. tests/peers compares its runs with real Paddle's."""

import re
import sys

import numpy as np
import pytest

import minitensor as paddle
from minitensor import nn, testing
from minitensor.static import InputSpec

X = np.random.default_rng(0).normal(size=(12, 4)).astype("float32")
Y = (X[:, :1] > 0).astype("int64")


def data():
    return paddle.io.TensorDataset([paddle.to_tensor(X), paddle.to_tensor(Y)])


def build(amp_configs=None, classes=2, **options):
    model = paddle.Model(nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, classes)), **options)
    optimizer = paddle.optimizer.Adam(0.05, parameters=model.parameters())
    model.prepare(optimizer, nn.CrossEntropyLoss(), paddle.metric.Accuracy(), amp_configs)
    return model


@pytest.mark.parametrize(
    ("device", "configs", "weights", "outputs"),
    [
        ("gpu", None, "float32", "float32"),
        ("gpu", "O1", "float32", "float16"),
        ("gpu", {"custom_black_list": ["linear_v2"]}, "float32", "float32"),
        ("gpu", {"level": "O2", "init_loss_scaling": 8}, "float16", "float16"),
        ("ascend910a", "O2", "float32", "float32"),  # Paddle decorates only in a CUDA build
    ],
)
def test_amp_configs_decide_the_dtypes(device, configs, weights, outputs):
    paddle.set_device(device)
    model, seen = build(configs), []
    model.network.register_forward_post_hook(lambda layer, x, y: seen.append(y.dtype))
    model.fit(data(), batch_size=12, epochs=30, verbose=0)
    (loss,), (accuracy,) = model.train_batch(X, Y)
    assert (model.parameters()[0].dtype, seen[0]) == (getattr(paddle, weights), getattr(paddle, outputs))
    assert loss < 0.1 and accuracy == 1


def test_o2_is_evaluated_though_paddle_raises():
    model = build("O2")
    with pytest.warns(paddle.UpstreamWarning, match="evaluated under auto_cast"):
        (outputs,) = model.predict_batch(X)
    assert np.array_equal(outputs, model.predict_batch(X.astype("float16"))[0])
    with pytest.raises(ValueError, match=r"\[12, 3\]"):
        model.predict_batch(X[:, :3])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: build("O3"), ValueError, "level of amp_configs must be one of"),
        (lambda: build({"dtype": "bfloat16"}), ValueError, "each key of amp_configs.*got 'dtype'"),
        (lambda: build(inputs=InputSpec([None, 4])), ValueError, "named InputSpecs"),
        (lambda: paddle.Model(nn.ReLU()).fit(data()), AssertionError, "model.prepare"),
        (lambda: build().fit(data(), num_iters=0), ValueError, "num_iters must be at least 1"),
        (lambda: build().fit(iter([(X, Y)]), epochs=2), ValueError, "gave no batches"),
        (lambda: build().save("never", training=False), RuntimeError, "needs 'inputs'"),
        (lambda: paddle.summary(nn.ReLU(), (None, -1)), ValueError, "only one may be None"),
        (lambda: paddle.flops(build(), [1, 4]), TypeError, "model.network"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_a_checkpoint_resumes_with_its_scale(level):
    with pytest.warns(paddle.UpstreamWarning, match="Paddle passes over it"):
        testing.assert_resumes(
            lambda: build({"level": level, "init_loss_scaling": 4, "incr_every_n_steps": 2}),
            lambda model, i: model.train_batch(X, Y),
            paddle.Model.save,
            paddle.Model.load,
        )


def test_a_mismatch_is_refused_or_skipped(tmp_path):
    saved, other = build(), build(classes=3)
    saved.fit(data(), batch_size=6, epochs=3, save_dir=tmp_path, save_freq=2, verbose=0)
    assert sorted(each.stem for each in tmp_path.glob("*.pdopt")) == ["0", "2", "final"]
    with pytest.raises(ValueError, match=r"2.weight receives a shape \[8, 2\]"):
        other.load(tmp_path / "final")
    assert other.parameters()[0].tolist() != saved.parameters()[0].tolist()
    with pytest.warns(UserWarning, match="Skip loading for 2"):
        other.load(tmp_path / "final.pdparams", skip_mismatch=True)
    assert other.parameters()[0].tolist() == saved.parameters()[0].tolist()


def test_the_network_can_be_saved_for_inference(tmp_path):
    model = build(inputs=InputSpec([None, 4], name="x"))
    model.save(tmp_path / "net", training=False)
    (expected,) = model.predict(data(), batch_size=5, stack_outputs=True, verbose=0)
    assert np.array_equal(paddle.jit.load(tmp_path / "net")(paddle.to_tensor(X)).numpy(), expected)


def test_a_second_fit_is_not_cut_short_by_the_first(capsys):
    model = build()
    model.fit(data(), num_iters=1, verbose=0)
    with pytest.warns(paddle.UpstreamWarning, match="stop_training is still set"):
        model.fit(data(), batch_size=4, epochs=2, log_freq=1, verbose=1)
    line = r"step (\d)/3 \[([=>.]{30})\] - loss: [\d.]+ - acc: [\d.]+"
    bars = [("1", "=" * 9 + ">" + "." * 20), ("2", "=" * 19 + ">" + "." * 10), ("3", "=" * 30)]
    assert re.findall(line, capsys.readouterr().out) == bars * 2


class Explodes(nn.Linear):
    def forward(self, x):
        return super().forward(x * 1e6)


def test_the_doctor_points_at_the_users_line():
    model = paddle.Model(Explodes(4, 2))
    model.prepare(paddle.optimizer.SGD(0.1, model.parameters()), nn.CrossEntropyLoss(), amp_configs="O1")
    with paddle.amp.diagnose() as report:
        model.fit(data(), batch_size=6, verbose=0)
    found = report.errors[0]
    line = Explodes.forward.__code__.co_firstlineno + 1
    assert (found.kind, found.file, found.line, found.count) == ("forward_overflow", __file__, line, 2)


@pytest.mark.parametrize("accumulate", [1, 2])
def test_a_healthy_fit_has_no_findings_and_an_injected_overflow_skips_its_step(accumulate):
    def fit():
        model = build({"init_loss_scaling": 64})
        model.fit(data(), data(), 3, epochs=2, verbose=0, accumulate_grad_batches=accumulate)
        return model._scaler.state_dict()["scale"].item()

    with paddle.amp.diagnose() as report:
        assert fit() == 64
    assert report.findings == []
    with testing.inject_overflow(1):
        assert fit() == 32


def test_flops_and_summary_leave_the_network_as_it_was():
    net = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1D(3))
    before = {name: value.tolist() for name, value in net.state_dict().items()}
    for count in paddle.flops, paddle.summary:
        count(net, (2, 4))
        with pytest.raises(ValueError):
            count(net, (2, 5))
    assert {name: value.tolist() for name, value in net.state_dict().items()} == before
    assert net.training and not any(each._forward_post_hooks for each in net)


def test_visualdl_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "visualdl", None)
    with pytest.raises(ImportError, match="pip install visualdl"):
        build().fit(data(), verbose=0, callbacks=paddle.callbacks.VisualDL(tmp_path))
