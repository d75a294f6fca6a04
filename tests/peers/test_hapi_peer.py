"""`Model`, its callbacks, `summary` and `flops`: the same program in real Paddle and here."""

import copy
import json
import re
import subprocess
import sys

import numpy as np
import pytest

import minitensor
from oracle.simulated_npu import why_unavailable

real = pytest.importorskip("paddle")
pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(22, 1, 6, 6)).astype("float32"), RANDOM.integers(0, 3, (22, 1))


def dataset(paddle):
    class Images(paddle.io.Dataset):
        def __len__(self):
            return len(X)

        def __getitem__(self, i):
            return X[i], Y[i]

    return Images()


def build(paddle, rate=0.05, amp_configs=None):
    nn, random = paddle.nn, np.random.default_rng(1)
    net = nn.Sequential(nn.Conv2D(1, 2, 3), nn.Tanh(), nn.Flatten(), nn.Linear(32, 3))
    for each in net.parameters():
        each.set_value(random.normal(0, 0.3, each.shape).astype("float32"))
    model, optimizer = paddle.Model(net), paddle.optimizer.Momentum(rate, parameters=net.parameters())
    model.prepare(optimizer, nn.CrossEntropyLoss(), paddle.metric.Accuracy((1, 2)), amp_configs)
    return model


def recorder(paddle, events):
    """A callback that notes each moment, its arguments and the learning rate."""

    def note(name):
        def method(self, *arguments):
            if name.endswith("_end") or name in ("on_eval_begin", "on_predict_begin"):
                logs = copy.deepcopy(arguments[-1])
                if "predict" in name:  # Paddle's still holds the entries of earlier runs
                    logs = {key: logs.get(key) for key in ("step", "steps", "batch_size")}
                arguments = *arguments[:-1], logs
            else:
                arguments = arguments[:-1]
            if name == "on_eval_end" and isinstance(rate := self.model._optimizer._learning_rate, float):
                self.model._optimizer.set_lr(rate)  # without this, Paddle's ReduceLROnPlateau changes no step
            events.append([name, *arguments, self.params, self.model._optimizer.get_lr()])

        return method

    base = paddle.callbacks.Callback
    return type("Recorder", (base,), {name: note(name) for name in dir(base) if name.startswith("on_")})()


def assert_alike(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        assert_alike([ours[key] for key in theirs], list(theirs.values()))
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif isinstance(theirs, float | np.ndarray):
        assert np.shape(ours) == np.shape(theirs)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
    else:
        assert ours == theirs


FITS = {
    "shuffled, with evaluation": lambda paddle: {"epochs": 3, "eval_freq": 2, "batch_size": (8, 5)},
    "accumulating, on a schedule": lambda paddle: {
        "rate": paddle.optimizer.lr.StepDecay(0.05, 2, 0.5),
        "accumulate_grad_batches": 2,
    },
    "a schedule by epoch": lambda paddle: {
        "rate": paddle.optimizer.lr.StepDecay(0.05, 1, 0.5),
        "callbacks": [paddle.callbacks.LRScheduler(False, True)],
        "drop_last": True,
    },
    "a number of batches": lambda paddle: {"num_iters": 7},
    "stopping early": lambda paddle: {
        "epochs": 20,
        "callbacks": [paddle.callbacks.EarlyStopping("acc_top1", patience=2, min_delta=0.05)],
    },
    "a plateau": lambda paddle: {
        "epochs": 8,
        "callbacks": [
            paddle.callbacks.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=0.2, cooldown=2, min_lr=0.01)
        ],
    },
}


@pytest.mark.parametrize("case", FITS)
def test_a_fit_has_paddles_moments_values_and_files(case, tmp_path):
    def run(paddle):
        options, events = {"epochs": 2, "batch_size": 8, "callbacks": []} | FITS[case](paddle), []
        model, data, folder = (
            build(paddle, options.pop("rate", 0.05)),
            dataset(paddle),
            tmp_path / paddle.__name__,
        )
        options["callbacks"].append(notes := recorder(paddle, events))
        model.fit(data, data, save_dir=str(folder), save_freq=2, **options)
        events.append(model.evaluate(data, 6, callbacks=notes, num_iters=3))
        events.append(model.predict(data, 16, callbacks=notes))
        events += [model.train_batch([X], [Y]), model.eval_batch([X], [Y]), model.predict_batch([X])]
        return [*events, sorted(each.name for each in folder.iterdir())]

    assert_alike(run(minitensor), run(real))


@pytest.mark.parametrize(("writer", "reader"), [(real, minitensor), (minitensor, real)])
def test_each_resumes_from_the_others_files(writer, reader, tmp_path):
    with real.utils.unique_name.guard():  # the optimizer's file goes by the names that a new process gives
        first, second = build(writer), build(reader)
        first.fit(dataset(writer), batch_size=8, verbose=0)
        first.save(str(tmp_path / "model"))
        second.load(str(tmp_path / "model"))
        assert_alike(*([each.train_batch([X], [Y]) for _ in range(3)] for each in (second, first)))


def amp_runs(paddle):
    """On an NPU, for each setting: the layers' dtypes, and each step's loss and scale."""
    scaling = {"custom_black_list": ["conv2d"], "init_loss_scaling": 2.0**19, "incr_every_n_steps": 2}
    runs = []
    for configs in "O1", "O2", scaling:
        model, dtypes, steps = build(paddle), [], []
        model.prepare(model._optimizer, paddle.nn.CrossEntropyLoss(), amp_configs=configs)
        for layer in model.network:
            layer.register_forward_post_hook(lambda _, x, y, seen=dtypes: seen.append(str(y.dtype)))
        for _ in range(6):
            (loss,) = model.train_batch([X], [Y])
            steps.append([loss.item(), model._scaler.state_dict()["scale"].item()])
        model.eval_batch([X], [Y])
        runs.append([[*dtypes, str(loss.dtype), str(model.parameters()[0].dtype)], steps])
    return runs


@pytest.mark.skipif(bool(why_unavailable()), reason=str(why_unavailable()))
def test_amp_configs_do_what_paddles_do():
    source = (
        f"import json, sys; sys.path[:0] = {sys.path}; from oracle.simulated_npu import import_paddle\n"
        "paddle = import_paddle(); from test_hapi_peer import amp_runs; print(json.dumps(amp_runs(paddle)))"
    )
    output = subprocess.check_output([sys.executable, "-c", source], text=True)
    minitensor.set_device("ascend910b")
    for ours, theirs in zip(amp_runs(minitensor), json.loads(output.splitlines()[-1]), strict=True):
        assert ours[0] == theirs[0]
        np.testing.assert_allclose(ours[1], theirs[1], rtol=3e-3)


def test_the_log_has_paddles_lines(capsys):
    def lines(paddle):
        build(paddle).fit(dataset(paddle), dataset(paddle), batch_size=2, log_freq=4)
        return re.findall(r"^(?:step.*top2: [\d.]{4}|E.*)", capsys.readouterr().out, re.M)

    assert lines(minitensor) == lines(real) != []


def zoo(paddle):
    nn = paddle.nn

    class Zoo(nn.Layer):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(
                *(nn.Conv2D(4, 6, 3, groups=2), nn.BatchNorm2D(6), nn.LeakyReLU(), nn.AvgPool2D(2)),
                *(nn.Conv2DTranspose(6, 4, 2, bias_attr=False), nn.GroupNorm(2, 4), nn.AdaptiveAvgPool2D(2)),
            )
            self.twice, self.unused, self.own = (
                nn.Linear(16, 16),
                nn.Linear(3, 3),
                self.create_parameter([16]),
            )
            self.twice.bias.stop_gradient = True

        def forward(self, x):
            return self.twice(self.twice(self.body(x).flatten(1))) + self.own

    with paddle.utils.unique_name.guard():
        return Zoo()


@pytest.mark.parametrize("size", [(2, 4, 12, 12), [(None, 4, 64, 64)]])
def test_the_summary_is_paddles(size, capsys):
    ours, theirs = ((each.summary(zoo(each), size), capsys.readouterr().out) for each in (minitensor, real))
    assert ours == theirs


def test_flops_are_paddles(capsys, monkeypatch):
    monkeypatch.setattr(real.Tensor, "__int__", lambda x: int(x.item()))  # its own fails with NumPy 2.4

    def custom(layer, x, y):
        layer.total_ops += int(7 * x[0].numel())

    def count(paddle):
        total = paddle.flops(zoo(paddle), [2, 4, 12, 12], {paddle.nn.GroupNorm: custom}, print_detail=True)
        return total, re.findall(r"^(?:[+|]|Total).*", capsys.readouterr().out, re.M)

    assert count(minitensor) == count(real)


def test_visualdl_reads_back_the_losses(tmp_path):
    visualdl, events = pytest.importorskip("visualdl"), []
    callbacks = [minitensor.callbacks.VisualDL(str(tmp_path)), recorder(minitensor, events)]
    build(minitensor).fit(dataset(minitensor), dataset(minitensor), 8, callbacks=callbacks)
    losses = [event[2]["loss"][0] for event in events if event[0] == "on_train_batch_end"]
    reader = visualdl.LogReader(file_path=str(next(tmp_path.iterdir())))
    assert [(each.id, each.value) for each in reader.get_data("scalar", "train/loss")] == [
        *enumerate(losses, 1)
    ]
    assert len(reader.get_data("scalar", "eval/acc_top1")) == 1
