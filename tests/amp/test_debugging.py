import csv
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import minitensor as paddle
from minitensor.amp import debugging
from minitensor.amp.debugging import DebugMode, TensorCheckerConfig
from minitensor.core.observers import observers


@pytest.fixture(autouse=True)
def _stop_checking():
    yield
    debugging.disable_tensor_checker()


def test_operator_statistics_count_forward_ops_and_updates(capsys):
    layer = paddle.nn.Linear(2, 2)
    with debugging.collect_operator_stats():
        with paddle.amp.auto_cast():
            layer(paddle.ones([1, 2])).sum().backward()
        paddle.optimizer.SGD(0.1, layer.parameters()).step()
    counts = {"cast": "1,0,3,0", "linear_v2": "1,0,0,0", "reduce_sum": "0,0,1,0", "sgd_": "0,0,2,0"}
    assert paddle.base.core.get_low_precision_op_list() == counts
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].startswith(
        "<--------------- Op Name ---------------- | -- FP16 Calls --- | -- BF16 Calls"
    )
    assert lines[3].replace("|", "").split() == ["linear_v2", "1", "0", "0", "0"]
    assert " op count: 4 " in lines[-2]


def test_check_numerics_gives_paddles_counts_and_line(capsys):
    x = paddle.to_tensor([1, 0, np.nan, np.inf], place="cpu")
    counts, sizes = debugging.check_numerics(x, "op", "v", DebugMode.CHECK_NAN_INF)
    np.testing.assert_equal([counts.tolist(), sizes.tolist()], [[1, 1, 1], [np.inf, 0, np.nan]])
    assert capsys.readouterr().out == (
        "[PRECISION] [ERROR] in [device=cpu, op=op, tensor=v, dtype=fp32], numel=4, num_nan=1, num_inf=1, "
        "num_zero=1, max=inf, min=0.000000e+00, mean=nan\n"
    )
    with pytest.raises(RuntimeError, match=r"NAN or INF \(num_nan=1, num_inf=1, num_zero=1\)"):
        debugging.check_numerics(x, "op", "v")


@pytest.mark.parametrize(("mode", "lines"), list(zip(DebugMode, [0, 0, 1, 2], strict=True)))
def test_what_each_mode_reports_of_finite_tensors(mode, lines, capsys):
    for value in 1.0, -7e4:
        debugging.check_numerics(paddle.to_tensor([value]), "op", "v", mode)
    assert len(capsys.readouterr().out.splitlines()) == lines


def root_of_zero():
    paddle.to_tensor([0.0], stop_gradient=False).sqrt().backward()


@pytest.mark.parametrize(
    ("options", "raises"),
    [
        ({}, [True] * 3),
        ({"checked_op_list": ["exp"]}, [False] * 3),
        ({"skipped_op_list": ["sqrt"], "checked_op_list": ["sqrt"]}, [False] * 3),
        ({"debug_step": [1, 2]}, [False, True, False]),
    ],
)
@pytest.mark.filterwarnings("ignore:the checker skips sqrt_grad")
def test_the_checker_sees_backward_ops(options, raises):
    config = TensorCheckerConfig(True, **options)
    for expected in raises:
        debugging.enable_tensor_checker(config)
        if expected:
            with pytest.raises(RuntimeError, match="op=sqrt_grad"):
                root_of_zero()
        else:
            root_of_zero()


def test_the_flag_and_the_decorator_run_the_checker():
    class Log(paddle.nn.Layer):
        @debugging.check_layer_numerics
        def forward(self, x):
            return x.log()

    with pytest.raises(RuntimeError, match="op=log"):
        Log()(paddle.zeros([1]))
    root_of_zero()
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    with pytest.raises(RuntimeError, match="op=sqrt_grad"):
        root_of_zero()
    paddle.set_flags({"FLAGS_check_nan_inf": False})
    assert paddle.get_flags("FLAGS_check_nan_inf") == {"FLAGS_check_nan_inf": False}


def test_compare_accuracy_finds_where_two_runs_part(tmp_path):
    for dtype in "float32", "float16":
        debugging.enable_tensor_checker(TensorCheckerConfig(True, DebugMode.CHECK_ALL, tmp_path / dtype))
        x = paddle.to_tensor([12.0], dtype)
        x.tanh(), (x + 1e-3 - x), x.exp()
    for name in "out.csv", "out.xlsx":
        debugging.compare_accuracy(tmp_path / "float32", tmp_path / "float16", tmp_path / name)
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [row["verdict"] for row in rows] == ["close", "close", "differs", "inf or NaN"]
    assert b"elementwise_sub" in zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/sharedStrings.xml")
    with pytest.raises(ValueError, match="absent"):
        debugging.compare_accuracy(tmp_path / "absent", tmp_path / "float16", tmp_path / "out.csv")


def test_the_decorator_stops_watching_when_backward_ends():
    class Root(paddle.nn.Layer):
        @debugging.check_layer_numerics
        def forward(self, x):
            return x.sqrt()

    Root()(paddle.ones([1])).backward()
    assert not observers
    with pytest.raises(RuntimeError, match="op=sqrt_grad"):
        Root()(paddle.zeros([1])).backward()
    assert not observers


def test_flags_come_from_the_environment():
    code = "import minitensor as p; print(p.get_flags('FLAGS_call_stack_level')); p.zeros([1]).log()"
    flags = {"FLAGS_check_nan_inf": "True", "FLAGS_call_stack_level": "2"}
    run = subprocess.run([sys.executable, "-c", code], env=os.environ | flags, capture_output=True, text=True)
    assert run.stdout.startswith("{'FLAGS_call_stack_level': 2}")
    assert "There are NAN or INF" in run.stderr
