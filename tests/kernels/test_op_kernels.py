"""Every kernel gives the bits of its rule, so that no result depends on how often an op has run."""

import contextlib
import importlib
import platform
import re
from collections import defaultdict
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st
from numba.extending import is_jitted

import minitensor as paddle
from kernel_cases import ACTIVATIONS, CASES, Draw, dtypes_of, tensor
from minitensor import kernels
from minitensor.core.formats import FORMAT_OF, as_format
from minitensor.core.mode import current_mode
from minitensor.core.observers import Observer
from minitensor.core.op import EVERY_OP
from minitensor.device import profiles, resolve
from minitensor.nn import functional as F

pytestmark = pytest.mark.filterwarnings("ignore::minitensor.UpstreamWarning")


class Watcher(Observer):
    """Sees what a device would: the inner steps of a derivative are no ops of its own."""

    def __init__(self):
        self.seen = []

    def on_op(self, call):
        if not current_mode().derivative_of:
            self.seen += [f"{call.op.id}, flagged: {call.flagged}", *map(described, call.outputs)]


def described(value):
    """All that a program could learn of a result, but for which NaN is which."""
    if value is None:
        return None
    array = getattr(value, "_array", value)
    bits = np.array(array, order="C").view(f"u{array.itemsize}")
    if FORMAT_OF[array.dtype].is_float:
        with np.errstate(invalid="ignore"):
            bits[np.isnan(array)] = np.iinfo(bits.dtype).max
    return {
        "dtype": array.dtype.name,
        "shape": array.shape,
        "contiguous": array.flags.c_contiguous,
        "bits": bits,
    }


WARM, COLD, RULES = {"ENABLED": True, "_WARM": 0}, {"ENABLED": True, "_WARM": 1e30}, {"ENABLED": False}


def outcome(run, state, profile="gpu", observed=False, fixed_order=True):
    with (
        mock.patch.multiple(kernels, _spent=defaultdict(float), **state),
        paddle.device.simulate(profile, order_seed=0),
        paddle.device.deterministic(fixed_order),
        Watcher() if observed else contextlib.nullcontext() as watcher,
    ):
        paddle.seed(0)
        device, before = resolve(None), resolve(None).overflows
        results = [*map(described, run())]
        flags = device.overflowed, device.overflows - before
        return {"results": results, "flags": flags, "seen": watcher and watcher.seen}


def check(case, random):
    profile = random.choice(["gpu", "gpu", "ascend910b", "ascend910b-saturate", "ascend910a"])
    dtype = random.choice([*dtypes_of(profiles()[profile])[:-1] * 2, "float32", "float64"])
    observed, fixed_order = random.random() < 0.3, random.random() < 0.8
    note(f"{dtype} on {profile}, {observed=}, {fixed_order=}")
    with paddle.device.simulate(profile):
        run = case(Draw(random, dtype))
    # A kernel varies an order in its own way, and a float64 product has no rule. Then it runs from the start.
    slow = RULES if fixed_order and dtype != "float64" else COLD
    np.testing.assert_equal(*(outcome(run, state, profile, observed, fixed_order) for state in (WARM, slow)))


# Hypothesis draws only the seed. Left to make each choice, it repeats itself, and misses most combinations.
@pytest.mark.parametrize("name", CASES)
@settings(max_examples=4 * settings.default.max_examples)
@given(random=st.randoms(use_true_random=True))
def test_the_kernel_gives_the_bits_of_its_rule(name, random):
    check(CASES[name], random)


def test_every_kernel_has_a_case(monkeypatch):
    """Those attached to ops, those called from anywhere else, and whatever is compiled beneath either."""
    unused = set()

    def counted(key, kernel, may_decline=False):
        def call(*args, **kwargs):
            result = kernel(*args, **kwargs)
            if result is not None or not may_decline:
                unused.discard(key)
            return result

        unused.add(key)
        return call

    for op in {id(op.kernels): op for op in reversed(EVERY_OP)}.values():
        for position, kernel in op.kernels.items():
            monkeypatch.setitem(op.kernels, position, counted((op.id, position), kernel, may_decline=True))
    package = Path(paddle.__file__).parent
    source = "".join(path.read_text("utf-8") for folder in package.iterdir() for path in folder.rglob("*.py"))
    called = set(re.findall(r"\bkernels\.(\w+)\.(\w+)\b", source))
    for name in {path.stem for path in package.glob("kernels/[!_]*.py")} - {"threads"}:
        module = importlib.import_module(f"minitensor.kernels.{name}")
        for key, value in vars(module).copy().items():
            if is_jitted(value) or (name, key) in called:
                monkeypatch.setattr(module, key, counted((name, key), value))
    assert {("update", "step"), ("matmul", "_blocks"), ("relu:relu", None)} <= unused

    @settings(max_examples=300)  # they cost nothing once every kernel has run
    @given(random=st.randoms(use_true_random=True))
    def run_cases(random):
        for case in CASES.values() if unused else ():
            outcome(case(Draw(random, "float16")), WARM)

    run_cases()
    assert not unused, "add a case to tests/kernel_cases.py"


# ---- What small random arrays would miss


def assert_same(function, *arrays):
    def run():
        inputs = [tensor(array.copy()).requires_grad_() for array in arrays]
        out = function(*inputs)
        grad = np.random.default_rng(1).normal(size=out.shape).astype(out._array.dtype)
        return [out, *paddle.grad(out, inputs, tensor(grad), allow_unused=True)]

    np.testing.assert_equal(outcome(run, WARM), outcome(run, RULES))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_of_every_half(name, dtype):
    assert_same(ACTIVATIONS[name], np.arange(65536, dtype=np.uint16).view(as_format(dtype).storage))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the rule's last bit is the C library's")
def test_gelu_at_near_ties():
    """Of all float32 inputs, these few hang on the last bit of erfc in float64."""
    inputs = ["-0x1.6148dep-16", "0x1.1eb1c4p-15", "-0x1.627da4p-21"]
    x = np.float32([*map(float.fromhex, inputs)]) * np.float32(
        [[1], [2**0.5]]
    )  # the derivative divides by that
    assert_same(F.gelu, (x.view(np.int32) + np.int32([-1, 0, 1])[:, None, None]).view(np.float32))


def _batch_norm(x, w, **options):
    return F.batch_norm(x, paddle.zeros(w.shape), paddle.ones(w.shape), w, w, training=True, **options)


LARGE = {
    "bias": lambda x, w: x + w.reshape([-1, 1, 1]),
    "transposed": lambda x, w: x.T * 3,
    "gelu": lambda x, w: F.gelu(x),
    "where": lambda x, w: paddle.where(x > 0, x, w[0]),
    "cast": lambda x, w: x.astype("float16"),
    "softmax": lambda x, w: F.softmax(x),
    "layer_norm": lambda x, w: F.layer_norm(x.transpose([0, 2, 3, 1]), x.shape[1], w, w),
    "batch_norm": _batch_norm,
    "channels last": lambda x, w: _batch_norm(x.transpose([0, 2, 3, 1]), w, data_format="NHWC"),
    "prelu": F.prelu,
    "smooth_l1_loss": lambda x, w: F.smooth_l1_loss(x, x * x, "none"),
    "instance_norm": lambda x, w: F.instance_norm(x, weight=w, bias=w),
    "max_pool": lambda x, w: F.max_pool2d(x, (1, 2)),
    "depthwise": lambda x, w: F.conv2d(x[..., :300], w.reshape([-1, 1, 1, 1]), groups=len(w)),
}


@pytest.mark.parametrize("shape", [(3, 5, 1, 9001), (2, 9001, 1, 9), (4, 57, 2, 300)], ids=str)
@pytest.mark.parametrize("name", LARGE)
def test_with_several_threads_and_rows_longer_than_numpys_buffer(name, shape):
    random = np.random.default_rng(0)
    assert_same(LARGE[name], *(random.standard_normal(each, np.float32) for each in (shape, shape[1])))


@pytest.mark.parametrize("state", [WARM, RULES], ids=["kernel", "rule"])
def test_the_first_of_equal_maxima_wins_with_its_sign(state):
    x = np.float32([[[-0.0, 0.0, 0.0, -0.0, -0.0, -0.0, -1, -0.0]]])
    with mock.patch.multiple(kernels, **state):
        assert (1 / F.max_pool1d(tensor(x), 2)).tolist() == [[[-np.inf, np.inf, -np.inf, -np.inf]]]


@pytest.mark.usefixtures("always_kernels")
def test_a_label_out_of_range_is_caught_before_it_is_used():
    with pytest.raises(IndexError, match="label 10000000 is out of range"):
        F.cross_entropy(paddle.ones([2, 3]), paddle.to_tensor([0, 10**7]))
