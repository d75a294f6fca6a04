"""The test kit and the pytest plugin."""

import dataclasses
import os
import subprocess
import sys

import numpy as np
import pytest

import minitensor as paddle
from minitensor import testing
from training import Run


def skipped_steps(run, steps=4):
    return [step for step in range(steps) if run.train([step]).scaler._found_inf]


@pytest.mark.parametrize("profile", ["gpu", "ascend910a"])
@pytest.mark.parametrize("where", [{}, {"op": "gelu"}, {"layer": "5"}])
def test_an_injected_overflow_skips_just_those_steps(profile, where):
    with testing.isolated(profile), testing.inject_overflow([1, 3], **where):
        assert skipped_steps(Run()) == [1, 3]


@pytest.mark.parametrize(("profile", "skipped"), [("gpu", [0]), ("ascend910a", [])])
def test_a_forward_overflow_is_erased_only_where_the_flag_decides(profile, skipped):
    with testing.isolated(profile):
        run = Run(scale=2.0)
        with testing.inject_overflow(layer=run.model[-1], phase="forward"):
            assert skipped_steps(run, 2) == skipped


def test_an_injection_that_misses_says_what_there_was():
    with pytest.raises(AssertionError, match=r"nothing matched.*'gelu'"), testing.inject_overflow(op="gleu"):
        Run().train([0])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_ulps_are_counted_across_zero(dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    actual = paddle.to_tensor(np.array([1, tiny, np.inf, np.nan], dtype))
    expected = [1 + float(np.finfo(dtype).eps), -float(tiny), np.inf, np.nan]
    testing.assert_close(actual, expected, ulps=2)
    with pytest.raises(AssertionError, match=r"1 of 4 .* at \[1\].*: 2 ulp"):
        testing.assert_close(actual, expected)


@pytest.mark.parametrize("expected", [[np.inf], [np.nan], [[65504.0]]])
def test_the_largest_number_is_not_close_to_inf_or_to_another_shape(expected):
    with pytest.raises(AssertionError):
        testing.assert_close(paddle.full([1], 65504, "float16"), expected, ulps=1000)


def test_closeness_in_a_coarser_dtype():
    testing.assert_close(paddle.to_tensor([1.0]), 1 + 2**-7, dtype="bfloat16")
    with pytest.raises(AssertionError, match="2 ulp"):
        testing.assert_close(paddle.to_tensor([1.0]), 1 + 2**-6, dtype="bfloat16")


@pytest.mark.parametrize("profile", ["gpu", "ascend910a"])
def test_assert_no_overflow(profile):
    with testing.isolated(profile):
        with testing.assert_no_overflow(allow_scale_search=True):
            Run(scale=2.0**30).train([0])
        with pytest.raises(AssertionError, match="scale_search"), testing.assert_no_overflow():
            Run(scale=2.0**30).train([0])
        with pytest.raises(AssertionError, match="120000"), testing.assert_no_overflow():
            paddle.full([1], 60000, "float16") * 2


def test_assert_deterministic_names_the_first_op_to_vary():
    def function():
        return {"out": paddle.randn([300, 8]).tanh().sum(0)}

    testing.assert_deterministic(function)
    with testing.isolated("ascend910b"):
        with pytest.raises(AssertionError, match=r"result\['out'\] differs.*reduce_sum"):
            testing.assert_deterministic(function)
        testing.assert_deterministic(paddle.device.deterministic()(function))


def check_resume(parts, noise=0.0):
    def step(run, i):
        if noise:
            run.model[0].bias.set_value(run.model[0].bias + noise * paddle.rand([8]))
        run.train([i])

    def save(run, path):
        paddle.save({part: getattr(run, part).state_dict() for part in parts}, path)

    def load(run, path):
        for part, state in paddle.load(path).items():
            getattr(run, part).load_state_dict(state)

    testing.assert_resumes(Run, step, save, load)


def test_assert_resumes_names_what_was_missing():
    check_resume(["model", "optimizer", "scaler"])
    with pytest.raises(AssertionError, match=r"did not restore: scaler\['scale'\]\.$"):
        check_resume(["model", "optimizer"])
    with pytest.raises(AssertionError, match=r"did not restore: paddle's random state\.$"):
        check_resume(["model", "optimizer", "scaler"], noise=0.1)


def test_isolated_starts_afresh_and_puts_everything_back():
    paddle.seed(5)
    state = paddle.get_rng_state()
    with paddle.no_grad(), paddle.amp.auto_cast():
        draws = []
        for _ in range(2):
            with testing.isolated("ascend910a"):
                assert paddle.is_grad_enabled() and not paddle.is_autocast_enabled()
                draws.append((paddle.rand([1]).item(), np.random.rand(), paddle.nn.Linear(1, 1).weight.name))
                paddle.set_default_dtype("float64")
        assert paddle.is_autocast_enabled()
    assert draws[0] == draws[1]
    assert (paddle.get_rng_state(), paddle.get_default_dtype(), paddle.get_device()) == (
        state,
        "float32",
        "gpu:0",
    )


def run_pytest(tmp_path, source, *options):
    (tmp_path / "test_users.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-p", "pytest_minitensor", "-v", *options]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout


def test_the_plugin_does_nothing_until_asked(tmp_path):
    source = "import sys\ndef test_it():\n    assert 'minitensor' not in sys.modules"
    assert "1 passed" in run_pytest(tmp_path, source)


def test_the_plugin_runs_a_paddle_suite_on_each_profile(tmp_path):
    source = """
import paddle, pytest, unittest
def test_inf(amp_profile):
    assert (paddle.full([1], 6e4, "float16") * 2).isinf().item() != amp_profile.saturates
@pytest.mark.amp_profiles("cpu")
def test_marked():
    assert paddle.get_device() == "cpu"
"""
    assert "5 passed" in run_pytest(tmp_path, source, "--minitensor-standins")
    source = "import paddle\ndef test_it():\n    assert paddle.get_device() == 'npu:0'"
    assert "it[ascend910a] PASSED" in run_pytest(
        tmp_path, source, "--minitensor-standins", "--minitensor-device=ascend910a"
    )


def test_no_test_passes_under_the_name_of_a_chip_that_it_left(tmp_path):
    source = """
import minitensor as paddle
def work(device):
    paddle.set_device(device)
    return paddle.ones([2, 2])
def test_stays():
    x = work("npu")
    assert (x @ x).sum() == 8
def test_leaves():
    x = work("cpu")
    assert (x @ x).sum() == 8
def test_prepares_data():
    assert work("cpu").sum() == 4
def test_has_no_tensors():
    assert paddle.__version__
"""
    output = run_pytest(tmp_path, source, "--minitensor-device=ascend910a")
    for outcome in "stays PASSED", "leaves FAILED", "prepares_data SKIPPED", "has_no_tensors PASSED":
        assert outcome.replace(" ", "[ascend910a] ") in output
    assert "named for ascend910a, but its work ran on" in output and "test_users.py:11" in output


def test_the_plugin_runs_unittest_cases_on_each_profile(tmp_path):
    source = """
import minitensor as paddle, pytest, unittest
seen = []
class Case(unittest.TestCase):
    def setUp(self):
        self.doubled = (paddle.full([1], 6e4, "float16") * 2).item()
    @pytest.mark.amp_profiles("ascend910a", "ascend910b")
    def test_marked(self):
        seen.append(self.doubled)
    def test_plain(self):
        assert paddle.get_device() == "gpu:0"
def test_afterwards():
    assert seen == [65504, float("inf")]
"""
    output = run_pytest(tmp_path, source)
    assert "4 passed" in output and "test_marked[ascend910a] PASSED" in output


def test_assert_close_lets_no_overflow_pass():
    with pytest.raises(AssertionError, match="is inf for 1000000"):
        testing.assert_close(paddle.to_tensor([np.inf], "float16"), [1e6])
    with pytest.raises(AssertionError, match="for 2000000"):
        testing.assert_close([1e6], [2e6], dtype="float16")
    testing.assert_close(paddle.to_tensor([1.5], "bfloat16").numpy(), [1.5], ulps=0)


def test_assert_deterministic_looks_inside_a_dataclass():
    holder, sizes = dataclasses.make_dataclass("Holder", ["x"]), iter([1e-20, 2e-20])
    with pytest.raises(AssertionError, match=r"result\['x'\] differs"):
        testing.assert_deterministic(lambda: holder(paddle.to_tensor([1.0, next(sizes)])), runs=2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: testing.assert_close([1.0], [2.0], ulps=np.nan), "ulps >= 0"),
        (lambda: testing.assert_close({"a": 1.0}, 1.0), "actual must be one tensor"),
        (lambda: testing.assert_deterministic(object), "cannot compare result"),
        (lambda: testing.assert_deterministic(paddle.ones([1])), "function must be something to call"),
        (lambda: testing.assert_resumes(Run, None, print, print), "step must be something to call"),
        (lambda: testing.inject_overflow(-1).__enter__(), "step must be at least 0"),
        (lambda: testing.inject_overflow("1").__enter__(), "step must be an integer"),
        (lambda: testing.inject_overflow(op=paddle.matmul).__enter__(), "op must be a name"),
        (lambda: testing.inject_overflow(layer=0).__enter__(), "layer must be a layer or its name"),
        (lambda: testing.isolated(seed=None).__enter__(), "seed must be an integer"),
        (lambda: testing.isolated(skipped_steps), "with its parentheses"),
        (lambda: testing.inject_overflow(skipped_steps), "with its parentheses"),
        (lambda: paddle.device.deterministic(skipped_steps), "with its parentheses"),
    ],
)
def test_wrong_arguments_are_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
