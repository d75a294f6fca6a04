"""Saturation and the float status: the vendor's table, then every op."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minitensor as paddle
from minitensor import device, kernels, nn
from minitensor.core.formats import float16
from minitensor.core.mode import current_mode
from minitensor.core.observers import Observer
from minitensor.core.rounding import all_finite, round_to, widen
from minitensor.nn import functional as F
from op_table import CASES

MAX16, MAX32, MAX_BF16 = 65504.0, float(np.finfo("float32").max), float(ml_dtypes.finfo("bfloat16").max)

TABLE = [  # the dtype and value of x, what is done with it, the result, and whether the flag is raised
    ("float16", 12, "x.exp()", MAX16, True),
    ("float16", 40000, "x + x", MAX16, True),
    ("float16", -65504, "x * 2", -MAX16, True),
    ("float16", -1, "x.sqrt()", 0, True),
    ("float32", 0, "1 / x", MAX32, True),
    ("float32", 0, "x / x", 0, True),
    ("float32", 1e30, "x * x", MAX32, True),
    ("float64", 1e300, "x * x", np.finfo("float64").max, True),
    ("float32", 0, "x.log()", -MAX32, True),
    ("float32", -1, "x.log()", 0, True),
    ("bfloat16", 1e30, "x * x", MAX_BF16, True),
    ("float16", 65504, "x - 1", MAX16, False),
    ("float16", np.inf, "x + 1", MAX16, True),
    ("float16", np.nan, "x + 1", 0, True),
    ("float16", np.inf, "1 / x", 0, False),
    ("float32", np.nan, "x.astype('float16')", 0, True),
    ("float32", -1e5, "x.astype('float16')", -MAX16, True),
    ("float16", np.inf, "x.cpu().npu().clone().reshape([-1, 1])[[0], 0]", np.inf, False),
    ("float16", 0, "x.fill_(np.inf)", np.inf, False),
    ("float16", np.inf, "x > 0", True, False),
    ("float16", 1e-4, "x * x", 0, False),
    ("int8", 127, "x + x", -2, False),
    ("float16", 40000, "x.cpu() * 2", np.inf, False),
    ("float16", 0, "paddle.atan2(x, x)", 0, False),
]


@pytest.mark.parametrize("size", [1, 5000], ids=["one", "many"])
@pytest.mark.parametrize(("dtype", "value", "expression", "expected", "flagged"), TABLE)
def test_the_saturation_table(dtype, value, expression, expected, flagged, size, always_kernels):
    for profile in ["ascend910b-saturate"] + ["ascend910a"] * (dtype != "bfloat16"):
        with device.simulate(profile):
            result = eval(expression, {"x": paddle.full([size], value, dtype), "np": np, "paddle": paddle})
            assert (set(result.tolist()), device.get_float_status()) == ({expected}, flagged)


@pytest.mark.parametrize(
    ("profile", "expected", "flagged"),
    [("ascend910a", [1, MAX16, MAX16], True), ("ascend910b", [1.0001, 1e5, 9e4], False)],
)
@pytest.mark.parametrize("product", [paddle.matmul, lambda x, w: F.conv1d(x[None], w[None])])
def test_float32_products_have_the_precision_of_the_matrix_unit(profile, expected, flagged, product):
    device.set_switch("hf32", "conv", False)
    with device.simulate(profile):
        results = [
            product(paddle.full([1, 1], a), paddle.full([1, 1], b))
            for a, b in [(1.0001, 1), (1e5, 1), (300, 300)]
        ]
        assert {each.dtype for each in results} == {paddle.float32}
        assert ([each.item() for each in results], device.get_float_status()) == (
            np.float32(expected).tolist(),
            flagged,
        )


@pytest.mark.parametrize("fused", [True, False])
def test_an_optimizer_step_saturates(fused, monkeypatch, always_kernels):
    monkeypatch.setattr(kernels, "ENABLED", fused)
    with device.simulate("ascend910a"):
        weight = nn.Parameter(paddle.to_tensor([60000, 1], "float16"))
        optimizer = paddle.optimizer.SGD(1.0, [weight], multi_precision=True)
        weight.grad = paddle.to_tensor([-60000, np.nan])
        optimizer.step()
        assert (weight.tolist(), device.get_float_status()) == ([MAX16, 0], True)
        assert optimizer.state_dict()["master_weights"][weight.name].tolist() == [120000, 0]


# ---------------------------------------------------------------- every op


class Judge(Observer):
    """Holds each op that runs, in either pass, to what a device that gives inf makes of the same inputs."""

    def __init__(self):
        self.calls, self.flags = 0, 0
        device.set_switch("hf32", "conv", False)  # `exact` knows no short floats

    def on_op(self, call):
        out = call.outputs[0]
        if call.op.moves or not out.is_floating_point() or current_mode().derivative_of:
            assert not call.flagged or call.op.matrix, call.op.name  # the matrix unit rounds for itself
            self.flags += call.flagged
            return
        ieee = widen(round_to(call.exact(), out._format))
        if call.op.matrix and out.dtype is paddle.float32 and out._device.profile.matmul_dtype == "float16":
            with np.errstate(all="ignore"):
                halves = [x if x is None else x._array.astype(np.float16) for x in call.inputs]
            clamped = [x if x is None else np.nan_to_num(x).astype(np.float32) for x in halves]
            ieee = widen(round_to(call.rerun(clamped)[0], float16))
            overflows = not all(all_finite(x) for x in (*halves, ieee) if x is not None)
            limit = MAX16
        else:
            overflows, limit = not all_finite(ieee), paddle.finfo(out.dtype).max
        if call.op.extras:  # such as a norm's variance, which is a result too
            with np.errstate(all="ignore"):
                arrays = [x if x is None else widen(x._array) for x in call.inputs]
                overflows |= not all(np.isfinite(each).all() for each in call.op.rule(*arrays, **call.attrs))
        assert call.flagged == overflows, call.op.name
        np.testing.assert_array_equal(
            widen(out._array), np.nan_to_num(ieee, posinf=limit, neginf=-limit), call.op.name
        )
        self.calls, self.flags = self.calls + 1, self.flags + overflows


EXTREMES = [0.0, -1.0, 1e-7, 300.0, 6e4, -6e4, 1e30, -3e38, np.inf, -np.inf, np.nan]
LAYERS = {
    **{name: getattr(F, name) for name in F.__all__ if name.endswith(("elu", "sigmoid", "softmax", "swish"))},
    "softplus": F.softplus,
    "normalize": F.normalize,
    "layer_norm": lambda x: F.layer_norm(x, 4),
    "group_norm": lambda x: F.group_norm(x, 1),
    "conv": lambda x: F.conv2d(x, x),
    "depthwise": lambda x: F.conv2d(x, x[:, :1, :2, :2], groups=2),
    "conv_transpose": lambda x: F.conv2d_transpose(x, x, stride=2),
    "max_pool": lambda x: F.max_pool2d(x, 2),
    "avg_pool": lambda x: F.avg_pool2d(x, 2),
    "interpolate": lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
    "dropout": F.dropout,
    "cross_entropy": lambda x: F.cross_entropy(x, paddle.zeros([2, 2, 4], "int64")),
    "bce": lambda x: F.binary_cross_entropy_with_logits(x, x.detach()),
    "smooth_l1": lambda x: F.smooth_l1_loss(x, -x),
}
del LAYERS["prelu"]
SETTINGS = st.sampled_from(
    [
        ("ascend910a", "float16"),
        ("ascend910a", "float32"),
        ("ascend910b-saturate", "bfloat16"),
        ("ascend910b-saturate", "float32"),
    ]
)


def judged(function, arrays, setting, seed):
    profile, dtype = setting
    rng = np.random.default_rng(seed)
    pool = rng.choice(EXTREMES, 2)
    with device.simulate(profile), device.deterministic():
        tensors = [
            paddle.to_tensor(
                np.where(rng.random(a.shape) < 0.3, rng.choice(pool, a.shape), a), dtype, stop_gradient=False
            )
            if a.dtype.kind == "f"
            else paddle.to_tensor(a)
            for a in arrays
        ]
        with Judge() as judge:
            for result in function(*tensors):
                if isinstance(result, paddle.Tensor) and not result.stop_gradient:
                    result.backward(retain_graph=True)
        assert device.get_float_status() == bool(judge.flags)


@pytest.mark.parametrize(
    "case", [case for case in CASES if "wide" not in case.flags], ids=lambda case: case.name
)
@settings(max_examples=6)
@given(setting=SETTINGS, seed=st.integers(0, 2**16))
def test_no_op_gives_inf_and_the_flag_is_raised_exactly_when_ieee_would(case, setting, seed):
    judged(lambda *tensors: case(paddle, *tensors), case.draw(0), setting, seed)


@pytest.mark.parametrize("name", LAYERS)
@settings(max_examples=12)
@given(setting=SETTINGS, seed=st.integers(0, 2**16))
def test_nor_does_any_layer(name, setting, seed):
    judged(
        lambda x: [LAYERS[name](x)], [np.random.default_rng(seed).normal(size=(2, 2, 4, 4))], setting, seed
    )
