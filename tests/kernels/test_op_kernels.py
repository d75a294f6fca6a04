"""Each fused kernel gives the bits of its NumPy rule, in both passes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minitensor as paddle
from minitensor import kernels
from minitensor.core.op import EVERY_OP
from minitensor.nn import functional as F


def batch_norm(training):
    def function(x, weight, bias):
        running = [paddle.full([x.shape[1]], value) for value in (0.25, 2.0)]
        return F.batch_norm(x, *running, weight, bias, training)

    return function


def labels(x):
    return paddle.arange(x.shape[0]) % (x.shape[1] + 1) - 1


CASES = {
    "add": (paddle.add, (7, 33), (7, 33)),
    "add a row": (paddle.add, (33,), (5, 7, 33)),
    "add to channels": (paddle.add, (3, 5, 11, 13), (1, 5, 1, 1)),
    "subtract a column": (paddle.subtract, (9, 300), (9, 1)),
    "multiply across": (paddle.multiply, (3, 5, 7), (3, 1, 7)),
    "multiply a transpose by a number": (lambda x: 0.3 * x.T, (9, 31)),
    "divide": (paddle.divide, (150_001,), ()),
    "relu": (F.relu, (1001,)),
    "gelu": (F.gelu, (3001,)),
    "tanh gelu": (lambda x: F.gelu(x, True), (3001,)),
    "dropout": (lambda x: F.dropout(x, 0.3), (5, 77)),
    "dropout of channels": (F.dropout2d, (3, 5, 4, 4)),
    "softmax": (F.softmax, (3, 5, 300)),
    "short softmax": (F.softmax, (9, 5)),
    "log_softmax": (F.log_softmax, (70, 1031)),
    "cross_entropy": (lambda x: F.cross_entropy(x, labels(x), ignore_index=-1, reduction="none"), (40, 13)),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, 200, w, b), (3, 7, 200), (200,), (200,)),
    "plain layer_norm": (lambda x: F.layer_norm(x, [5, 7]), (3, 5, 7)),
    "batch_norm": (batch_norm(True), (40, 13, 15, 17), (13,), (13,)),
    "batch_norm in eval": (batch_norm(False), (4, 3, 5, 5), (3,), (3,)),
    "group_norm": (lambda x, w, b: F.group_norm(x, 2, weight=w, bias=b), (3, 6, 9, 9), (6,), (6,)),
    "depthwise": (lambda x, w: F.conv2d(x, w, padding=1, groups=5), (3, 5, 9, 11), (5, 1, 3, 3)),
    "strided depthwise": (
        lambda x, w: F.conv2d(x, w, None, (2, 3), 2, (1, 2), 3),
        (2, 3, 9, 11),
        (3, 1, 5, 2),
    ),
    "convolution": (lambda x, w: F.conv2d(x, w, padding=1), (3, 5, 7, 9), (35, 5, 3, 3)),
    "max_pool": (lambda x: F.max_pool2d(x, 3, 2, 1), (2, 3, 13, 14)),
    "max_pool with ties": (lambda x: F.max_pool2d(x.round(), 2), (2, 3, 13, 14)),
}


def results(function, shapes, dtype, specials):
    paddle.seed(0)
    inputs = [(paddle.randn(shape) * 3).astype(dtype) for shape in shapes]
    largest = max(inputs, key=lambda x: x.size)
    largest.flatten()[: len(specials)] = paddle.to_tensor(specials, dtype)
    out = function(*[x.requires_grad_() for x in inputs])
    return [
        np.asarray(each)
        for each in (
            out,
            *paddle.grad(out, inputs, paddle.randn(out.shape).astype(out.dtype), allow_unused=True),
        )
    ]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.usefixtures("always_kernels")
def test_the_kernel_equals_its_rule(name, dtype, monkeypatch):
    function, *shapes = CASES[name]
    for specials in [0.0, 1e-7, -20.0, 6e4], [-np.inf, 1.0], [np.inf], [1.0, np.nan]:
        monkeypatch.setattr(kernels, "ENABLED", True)
        fast = results(function, shapes, dtype, specials)
        monkeypatch.setattr(kernels, "ENABLED", False)
        for ours, rule in zip(fast, results(function, shapes, dtype, specials), strict=True):
            np.testing.assert_array_equal(ours, rule, strict=True)


SUMMING = {
    "softmax": lambda x, w: F.softmax(x),
    "bias": lambda x, w: x + w.reshape([-1, 1, 1]),
    "layer_norm": lambda x, w: F.layer_norm(x.transpose([0, 2, 3, 1]), x.shape[1], w, w),
    "batch_norm": lambda x, w: batch_norm(True)(x, w, w),
    "instance_norm": lambda x, w: F.instance_norm(x, weight=w, bias=w),
}


@pytest.mark.parametrize("name", SUMMING)
@given(
    shape=st.tuples(
        *[st.sampled_from(each) for each in [(1, 2, 9), (1, 3, 20), (1, 2, 7), (1, 5, 130, 9001)]]
    ),
    turned=st.booleans(),
)
def test_sums_have_one_order_at_any_shape_and_layout(name, shape, turned):
    def function(x, w):
        out = SUMMING[name](x.T if turned else x, w)
        return out.T if turned else out

    shapes, outcomes = [shape[::-1] if turned else shape, shape[1:2]], []
    for enabled in True, False:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(kernels, "_WARM", 0)
            patch.setattr(kernels, "ENABLED", enabled)
            outcomes.append(results(function, shapes, "float32", []))
    np.testing.assert_equal(*outcomes)


@pytest.mark.usefixtures("always_kernels")
def test_the_cases_reach_every_kernel(monkeypatch):
    unused = set()

    def counted(key, kernel):
        def call(*args, **kwargs):
            result = kernel(*args, **kwargs)
            if result is not None:
                unused.discard(key)
            return result

        unused.add(key)
        return call

    for op in {id(op.kernels): op for op in reversed(EVERY_OP)}.values():
        for position, kernel in op.kernels.items():
            monkeypatch.setitem(op.kernels, position, counted((op.rule.__name__, position), kernel))
    for function, *shapes in CASES.values():
        results(function, shapes, "float16", [0.0])
    assert not unused


@pytest.mark.usefixtures("always_kernels")
def test_a_label_out_of_range_is_caught_before_it_is_used():
    with pytest.raises(IndexError, match="label 10000000 is out of range"):
        F.cross_entropy(paddle.ones([2, 3]), paddle.to_tensor([0, 10**7]))
