"""The order of sums: varying on an NPU, fixed under the switch."""

import numpy as np
import pytest

import minitensor as paddle
from minitensor import device, kernels, npu
from minitensor.nn import functional as F


def values(*shape):
    return paddle.to_tensor(np.random.default_rng(len(shape)).normal(size=shape).astype("float32"))


def gradient(function, x):
    x.stop_gradient = False
    out = function(x)
    return paddle.grad(out, x, values(*out.shape))[0]


VARYING = {
    "sum": lambda: values(300, 8).sum(0),
    "mean": lambda: values(8, 300).mean(1),
    "var": lambda: values(300, 8).var(0),
    "cumsum": lambda: values(300).cumsum(),
    "matmul": lambda: values(4, 300) @ values(300, 4),
    "layer_norm": lambda: F.layer_norm(values(8, 300), 300),
    "batch_norm": lambda: paddle.nn.BatchNorm1D(8)(values(300, 8)),
    "avg_pool": lambda: F.adaptive_avg_pool2d(values(2, 4, 9, 9), 1),
    "conv_backward": lambda: gradient(lambda w: F.conv2d(values(4, 2, 9, 9), w), values(2, 2, 3, 3)),
    "embedding_backward": lambda: gradient(lambda w: F.embedding(paddle.arange(300) % 2, w), values(2, 8)),
}


def distinct_results(function):
    return len({function().numpy().tobytes() for _ in range(6)})


@pytest.mark.parametrize("name", VARYING)
def test_a_listed_op_varies_unless_the_switch_is_on(name):
    device.set_switch("hf32", "conv", False)  # so that only the order differs from a GPU
    function = VARYING[name]
    fixed = function().numpy()
    with device.simulate("ascend910b", order_seed=0):
        assert distinct_results(function) > 1
        np.testing.assert_allclose(function().numpy(), fixed, atol=1e-4)
        with device.deterministic():
            assert distinct_results(function) == 1
    assert distinct_results(function) == 1


def test_forward_convolution_is_not_listed():
    with device.simulate("ascend910b"):
        assert distinct_results(lambda: F.conv2d(values(4, 8, 9, 9), values(2, 8, 3, 3))) == 1


def test_only_the_order_varies():
    with device.simulate("ascend910b"):
        x = paddle.arange(1000.0)  # every partial sum is exact
        assert {(x.sum().item(), (x @ paddle.ones([1000])).item()) for _ in range(10)} == {(499500, 499500)}


def test_order_seed_replays_and_paddle_seed_does_not():
    def run(order_seed):
        with device.simulate("ascend910b", order_seed=order_seed):
            return [(paddle.seed(0), VARYING["matmul"]().tolist())[1] for _ in range(2)]

    first = run(1)
    assert first == run(1) != run(2)
    assert first[0] != first[1]


def test_a_region_is_deterministic_in_both_passes():
    seen = {}

    def probe(name, x):
        x = x * 2
        seen[name] = [device.is_deterministic()]
        x.register_hook(lambda grad: seen[name].append(device.is_deterministic()))
        return x

    with device.simulate("ascend910b"):
        x = paddle.to_tensor([1.0], stop_gradient=False)
        inside = probe("inside", npu.enable_deterministic_with_backward(probe("before", x)))
        probe("after", npu.disable_deterministic_with_backward(inside)).backward()
        assert not device.is_deterministic()
    assert seen == {"before": [False, False], "inside": [True, True], "after": [False, False]}
    assert x.grad.item() == 8


def depthwise_gradients():
    x, weight = values(1, 3, 4, 4), values(3, 1, 3, 3)
    of_x = gradient(lambda x: F.conv2d(x, weight, padding=1, groups=3), x)
    of_weight = gradient(lambda w: F.conv2d(values(4, 3, 4, 4), w, groups=3), weight)
    return paddle.concat([of_x.flatten(), of_weight.flatten()])


SHORT = {
    "sum": lambda: values(8, 50, 8).sum([0, 2]),
    "cumsum": lambda: values(64).cumsum(),
    "matmul": lambda: values(20, 16) @ values(16, 20),
    "bias_backward": lambda: gradient(lambda b: F.linear(values(16, 4), values(4, 20), b), values(20)),
    "layer_norm": lambda: F.layer_norm(values(20, 64), 64),
    "layer_norm_backward": lambda: gradient(lambda x: F.layer_norm(x, 64), values(20, 64)),
    "layer_norm_weight": lambda: gradient(lambda w: F.layer_norm(values(64, 20), 20, w), values(20)),
    "batch_norm": lambda: paddle.nn.BatchNorm2D(20)(values(4, 20, 4, 4)),
    "depthwise_backward": depthwise_gradients,
    "embedding_backward": lambda: gradient(lambda w: F.embedding(paddle.arange(16) % 2, w), values(2, 4)),
}


@pytest.mark.parametrize("name", SHORT)
@pytest.mark.parametrize("compiled", [False, True])
def test_a_short_sum_has_the_one_order_of_its_rule(name, compiled, monkeypatch):
    monkeypatch.setattr(kernels, "ENABLED", False)
    with device.simulate("ascend910b"):
        with device.deterministic():
            fixed = SHORT[name]().tolist()
        monkeypatch.setattr(kernels, "ENABLED", compiled)
        assert all(SHORT[name]().tolist() == fixed for _ in range(6))


def test_one_term_more_varies():
    with device.simulate("ascend910b"):
        assert distinct_results(lambda: values(20, 65).sum(1)) > 1
        assert distinct_results(lambda: values(20, 17) @ values(17, 20)) > 1
