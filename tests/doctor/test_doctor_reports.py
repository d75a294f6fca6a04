"""The doctor's command, its page, and its prescriptions."""

import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

import minitensor as paddle
from minitensor import nn

SCRIPT = """
import sys, paddle
class Model(paddle.nn.Layer):
    def forward(self, x):
        return self._sub_layers["<b>&"](x)
model = Model()
layer = model.add_sublayer("<b>&", paddle.nn.Linear(1, 1, paddle.nn.initializer.Constant(float(sys.argv[1]))))
with paddle.amp.auto_cast():
    model(paddle.full([1], 100.0)).backward()
exec(sys.argv[2])
"""


def doctor(tmp_path, *arguments):
    (tmp_path / "train.py").write_text(SCRIPT)
    options = ["--html", tmp_path / "page.html", "--json", tmp_path / "findings.json"]
    command = [sys.executable, "-m", "minitensor", "doctor", *options, *arguments[:-2], tmp_path / "train.py"]
    done = subprocess.run([*command, *arguments[-2:]], capture_output=True, text=True)
    return done, json.loads((tmp_path / "findings.json").read_text())["findings"]


def test_a_healthy_script_exits_with_0(tmp_path):
    done, findings = doctor(tmp_path, "1", "sys.exit()")
    assert (done.returncode, findings) == (0, [])
    assert "no findings" in done.stdout


def test_an_error_finding_exits_with_1_and_names_stay_text(tmp_path):
    done, [finding] = doctor(tmp_path, "--device", "ascend910a", "1000", "sys.exit(0)")
    assert (done.returncode, finding["kind"], finding["layer"], finding["line"]) == (
        1,
        "hidden_saturation",
        "<b>&",
        5,
    )
    texts, addresses, parser = [], [], HTMLParser()
    parser.handle_data = texts.append
    parser.handle_starttag = lambda tag, attributes: addresses.extend(
        k for k, _ in attributes if k in ("src", "href")
    )
    parser.feed((tmp_path / "page.html").read_text())
    assert "<b>&" in texts and finding["message"] in texts and not addresses


def test_a_crash_is_still_reported(tmp_path):
    done, [finding] = doctor(tmp_path, "1000", "1 / 0")
    assert done.returncode == 1 and "ZeroDivisionError" in done.stderr
    assert finding["kind"] == "forward_overflow" and "100000" in done.stdout


class Gate(nn.Layer):
    def forward(self, x):
        big = x.exp()
        return big / (big + 1)


def build():
    layers = [nn.Linear(4, 4, nn.initializer.Constant(value)) for value in (3.0, 0.25)]
    model = nn.Sequential(layers[0], Gate(), nn.BatchNorm1D(4), layers[1])
    optimizer = paddle.optimizer.Adam(parameters=model.parameters())
    paddle.amp.decorate(model, optimizer, "O2")

    def step(black=None):
        with paddle.amp.auto_cast(level="O2", custom_black_list=black):
            out = model(paddle.ones([2, 4]))
        out.sum().backward()
        optimizer.step()
        return out

    return model, optimizer, step


@pytest.mark.parametrize(("by", "ops", "layers"), [("ops", ["exp"], []), ("layers", [], ["1"])])
def test_the_printed_prescription_cures_the_step_and_the_search_changes_nothing(by, ops, layers, capsys):
    model, optimizer, step = build()
    before = [each.numpy() for each in model.parameters()]
    prescription = paddle.amp.prescribe(step, by=by)
    assert (prescription.ops, prescription.layers, prescription.confirmed) == (ops, layers, True)
    np.testing.assert_equal([each.numpy() for each in model.parameters()], before)
    assert optimizer.state_dict() == {} and model[0].weight.grad is None
    pasted = {"paddle": paddle, "model": model}
    exec(capsys.readouterr().out, pasted)
    assert np.isfinite(step(pasted.get("custom_black_list")).numpy()).all()


def test_a_healthy_step_and_an_incurable_one():
    healthy = paddle.amp.prescribe(lambda: paddle.ones([1]) * 2)
    assert (healthy.confirmed, healthy.ops, healthy.layers) == (True, [], [])
    incurable = paddle.amp.prescribe(lambda: paddle.full([1], 1e9).astype("float16"))
    assert not incurable.confirmed and "1e+09" in str(incurable)


def test_prescribe_calls_no_step_healthy_that_is_not():
    with pytest.raises(ValueError, match="ran no op"):
        paddle.amp.prescribe(lambda: None)
    assert not paddle.amp.prescribe(lambda: {"loss": paddle.log(paddle.to_tensor([-1.0]))}).confirmed

    model = nn.Sequential(nn.Linear(1, 1, nn.initializer.Constant(1e-3)))

    def step():  # the weight's gradient is 4 * 30000
        with paddle.amp.auto_cast():
            model(paddle.full([4, 1], 30000.0)).sum().backward()

    prescription = paddle.amp.prescribe(step, by="layers")
    assert prescription.confirmed and prescription.layers == ["0"]
