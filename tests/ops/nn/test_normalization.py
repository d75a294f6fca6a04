"""Norms against float64 formulas and finite differences."""

import weakref

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import nn, to_tensor
from rounded_once import HALVES, check_rounded_once

F = nn.functional
random = np.random.default_rng(0)
X = random.standard_normal((3, 4, 5, 4)) * 2 + 1
WEIGHT, BIAS = random.standard_normal((2, 4))
MEAN, VARIANCE = np.array([0.5, -1, 0, 2]), np.array([1, 4, 0.25, 2])  # exact in every dtype
FIRST, LAST = (4, 1, 1), (4,)


def standard(x, axes, shape=None):
    blocks = x.reshape(shape or x.shape)
    centred = blocks - blocks.mean(axes, keepdims=True)
    return (centred / np.sqrt(blocks.var(axes, keepdims=True) + 1e-5)).reshape(x.shape)


def batch_norm(x, weight, bias, **options):
    return F.batch_norm(x, to_tensor(MEAN, x.dtype), to_tensor(VARIANCE, x.dtype), weight, bias, **options)


CASES = {  # function, the standardized input, and the shape in which the parameters broadcast
    "batch": (lambda x, w, b: batch_norm(x, w, b, training=True), standard(X, (0, 2, 3)), FIRST),
    "batch, channels last": (
        lambda x, w, b: batch_norm(x, w, b, training=True, data_format="NHWC"),
        standard(X, (0, 1, 2)),
        LAST,
    ),
    "batch, eval": (batch_norm, (X - MEAN.reshape(FIRST)) / np.sqrt(VARIANCE.reshape(FIRST) + 1e-5), FIRST),
    "layer": (lambda x, w, b: F.layer_norm(x, 4, w, b), standard(X, 3), LAST),
    "layer, two axes": (
        lambda x, w, b: F.layer_norm(x.reshape([60, 2, 2]), [2, 2], w, b).reshape(x.shape),
        standard(X, 3),
        LAST,
    ),
    "group": (lambda x, w, b: F.group_norm(x, 2, weight=w, bias=b), standard(X, 2, (3, 2, 40)), FIRST),
    "group, torch's order": (lambda x, w, b: F.group_norm(x, 1, w, b, 1e-5), standard(X, (1, 2, 3)), FIRST),
    "group, channels last": (
        lambda x, w, b: F.group_norm(x, 2, 1e-5, w, b, "NHWC"),
        standard(X, (1, 3), (3, 20, 2, 2)),
        LAST,
    ),
    "instance": (lambda x, w, b: F.instance_norm(x, weight=w, bias=b), standard(X, (2, 3)), FIRST),
}


@pytest.mark.parametrize(("function", "expected", "shape"), CASES.values(), ids=list(CASES))
class TestEach:
    def test_values(self, function, expected, shape):
        x = to_tensor(X.transpose(3, 2, 1, 0).copy()).transpose([3, 2, 1, 0])
        out = function(x, to_tensor(WEIGHT), to_tensor(BIAS))
        np.testing.assert_allclose(out.numpy(), expected * WEIGHT.reshape(shape) + BIAS.reshape(shape))
        np.testing.assert_allclose(function(x, None, None).numpy(), expected)
        np.testing.assert_array_equal(x.numpy(), X)

    def test_gradients(self, function, expected, shape):
        check_gradients(function, X, WEIGHT, BIAS)
        check_gradients(function, X, None, None)

    @pytest.mark.parametrize("dtype", HALVES)
    def test_halves(self, function, expected, shape, dtype):
        check_rounded_once(function, dtype, X, WEIGHT, BIAS)

    @pytest.mark.parametrize("dtype", HALVES)
    def test_float32_parameters_beside_a_half(self, function, expected, shape, dtype):
        found = []
        for x in to_tensor(X, dtype), to_tensor(X, dtype).astype("float32"):
            parameters = [to_tensor(each, "float32", stop_gradient=False) for each in (WEIGHT, BIAS)]
            out = function(x, *parameters)
            assert out.dtype == x.dtype
            found.append(
                [out.astype(dtype), *paddle.grad(out, parameters, to_tensor(X, dtype).astype(x.dtype))]
            )
        for mixed, wide in zip(*found, strict=True):
            np.testing.assert_array_equal(mixed.numpy(), wide.numpy(), strict=True)


def test_statistics_of_a_half_may_exceed_its_range():
    with paddle.device.simulate("ascend910b"):
        x = to_tensor([[-60000, 60000] * 8], "float16", stop_gradient=False)
        out = F.layer_norm(x, 16)
        out.backward(x)
        assert out.tolist() == [[-1, 1] * 8]
        assert not paddle.device.get_float_status()


def test_a_large_mean_does_not_swamp_the_variance():
    out = F.layer_norm(to_tensor([[10000.0, 10002.0]]), 2)
    np.testing.assert_allclose(out.numpy(), [[-1, 1]], rtol=1e-4)


def test_backward_does_not_keep_the_output():
    layer = nn.BatchNorm2D(4)
    out = layer(to_tensor(X, "float16"))
    loss, memory = out.sum(), weakref.ref(out._array)
    del out
    assert memory() is None
    loss.backward()
    assert layer.bias.grad.tolist() == [60] * 4


@pytest.mark.parametrize("layer", ["BatchNorm2D(4)", "LayerNorm(4)", "GroupNorm(2, 4)", "InstanceNorm2D(4)"])
def test_an_empty_batch_changes_and_flags_nothing(layer):
    with paddle.device.simulate("ascend910b"):
        layer, x = eval(layer, vars(nn).copy()), paddle.zeros([0, 4, 5, 4])
        before = [each.tolist() for each in layer.parameters()]
        x.stop_gradient = False
        layer(x).sum().backward()
        assert x.grad.shape == x.shape
        assert layer.bias.grad.tolist() == [0] * 4
        assert [each.tolist() for each in layer.parameters()] == before
        assert not paddle.device.get_float_status()


# ---- Running statistics


@pytest.mark.parametrize(
    ("training", "use_global_stats", "updates"),
    [
        (True, None, True),
        (True, True, False),
        (True, False, True),
        (False, None, False),
        (False, False, True),
    ],
)
def test_running_statistics(training, use_global_stats, updates):
    layer = nn.BatchNorm2D(4, momentum=0.75, use_global_stats=use_global_stats).train(training)
    out = layer(to_tensor(X, "float32"))
    share = 0.25 * updates
    np.testing.assert_allclose(out.numpy(), standard(X, (0, 2, 3)) if updates else X, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(layer._mean.numpy(), share * X.mean((0, 2, 3)), rtol=1e-5)
    np.testing.assert_allclose(layer._variance.numpy(), 1 - share + share * X.var((0, 2, 3)), rtol=1e-5)


def test_an_update_does_not_disturb_a_pending_backward():
    layer, x = nn.BatchNorm1D(1, epsilon=0.0), to_tensor([[1.0], [5.0]])
    out = layer.eval()(x)
    layer.train()(x)
    out.sum().backward()
    assert layer.weight.grad.item() == 6


@pytest.mark.parametrize(("device", "variance"), [("ascend910b", np.inf), ("ascend910a", 65504)])
def test_a_running_variance_overflows_as_the_device_does(device, variance):
    with paddle.device.simulate(device):
        mean, running = paddle.zeros([1], "float16"), paddle.ones([1], "float16")
        F.batch_norm(to_tensor([[-2000], [2000]], "float16"), mean, running, training=True)
        assert running.item() == variance
        assert paddle.device.get_float_status()


def test_a_training_batch_of_one_value_passes_through():
    layer = nn.BatchNorm1D(2)
    assert layer(to_tensor([[3.0, 4.0]])).tolist() == [[3, 4]]
    assert (layer._mean.tolist(), layer._variance.tolist()) == ([0, 0], [1, 1])


# ---- Layers


@pytest.mark.parametrize(
    ("layer", "shape", "axes"),
    [
        ("BatchNorm(4)", (3, 4, 20), (0, 2)),
        ("BatchNorm(4, is_test=True, trainable_statistics=True, data_layout='NHWC')", (3, 20, 4), (0, 1)),
        ("BatchNorm1D(4)", (60, 4), 0),
        ("BatchNorm1D(4, data_format='NLC', weight_attr=False)", (3, 20, 4), (0, 1)),
        ("BatchNorm3D(4)", (3, 4, 5, 2, 2), (0, 2, 3, 4)),
        ("SyncBatchNorm(4, weight_attr=False, bias_attr=False)", (3, 4, 20), (0, 2)),
        ("LayerNorm([5, 4])", X.shape, (2, 3)),
        ("LayerNorm(4, elementwise_affine=False)", X.shape, 3),
        ("GroupNorm(1, 4, data_format='NLC')", (3, 20, 4), (1, 2)),
        ("InstanceNorm1D(4)", (3, 4, 20), 2),
        ("InstanceNorm3D(4)", (3, 4, 5, 2, 2), (2, 3, 4)),
    ],
)
def test_a_new_layer_standardizes(layer, shape, axes):
    out = eval(layer, vars(nn).copy())(to_tensor(X.reshape(shape), "float32"))
    np.testing.assert_allclose(out.numpy(), standard(X.reshape(shape), axes), atol=1e-5)


def test_the_older_batch_norm_applies_its_activation():
    out = nn.BatchNorm(4, act="relu")(to_tensor(X, "float32"))
    np.testing.assert_allclose(out.numpy(), standard(X, (0, 2, 3)).clip(0), atol=1e-5)


def test_batch_norm_state():
    with paddle.utils.unique_name.guard():
        state = nn.BatchNorm2D(2).state_dict()
    assert [(key, value.name, value.stop_gradient) for key, value in state.items()] == [
        ("weight", "batch_norm2d_0.w_0", False),
        ("bias", "batch_norm2d_0.b_0", False),
        ("_mean", "batch_norm2d_0.w_1", True),
        ("_variance", "batch_norm2d_0.w_2", True),
    ]


@pytest.mark.parametrize("attr", [paddle.ParamAttr(learning_rate=0.0), paddle.ParamAttr(trainable=False)])
def test_group_norm_freezes_a_parameter(attr):
    layer = nn.GroupNorm(1, 2, weight_attr=attr)
    assert (layer.weight.trainable, layer.bias.trainable) == (False, True)


def test_convert_sync_batchnorm_keeps_the_parameters():
    inner = nn.BatchNorm2D(4, momentum=0.5, bias_attr=False)
    model = nn.Sequential(nn.ReLU(), nn.Sequential(inner))
    assert nn.SyncBatchNorm.convert_sync_batchnorm(model) is model
    converted = model[1][0]
    assert (type(converted), converted._momentum) == (nn.SyncBatchNorm, 0.5)
    assert all(getattr(converted, key) is getattr(inner, key) for key in ("weight", "_mean", "_variance"))


@pytest.mark.parametrize(("p", "axis"), [(2, 1), (1, -1), (3, 0), (np.inf, 2)])
def test_normalize(p, axis):
    out = paddle.zeros(X.shape, "float64")
    assert F.normalize(to_tensor(X), p, axis, out=out) is out
    np.testing.assert_allclose(out.numpy(), X / np.linalg.norm(X, p, axis, keepdims=True))
    check_gradients(F.normalize, X, p, axis)


def test_normalize_of_zeros_needs_an_epsilon_that_the_dtype_holds():
    assert F.normalize(paddle.zeros([1, 1])).item() == 0
    assert np.isnan(F.normalize(paddle.zeros([1, 1], "float16")).item())
    assert F.normalize(paddle.zeros([1, 1], "float16"), epsilon=1e-6).item() == 0


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: F.instance_norm(x, data_format="NHWC"), standard(X, (1, 2))),
        (lambda x: F.layer_norm(x, x.shape), standard(X, (0, 1, 2, 3))),
        (lambda x: F.layer_norm(x * 100, 4, epsilon=0.1), standard(X, 3)),
    ],
)
def test_what_paddle_gets_wrong_works_with_a_warning(call, expected):
    with pytest.warns(paddle.UpstreamWarning, match="norm: Paddle"):
        np.testing.assert_allclose(call(to_tensor(X)).numpy(), expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: nn.BatchNorm2D(3)(x), ValueError, r"batch_norm: running_mean must have shape \[4\]"),
        (lambda x: nn.BatchNorm1D(4)(x), ValueError, "BatchNorm1D: expected 2D or 3D input"),
        (lambda x: nn.BatchNorm2D(4)(X), TypeError, "BatchNorm2D: input must be a Tensor"),
        (lambda x: nn.BatchNorm2D(4, data_format="NCL"), ValueError, "data_format must be one of"),
        (lambda x: nn.BatchNorm(4, act="step"), ValueError, "act must be one of"),
        (lambda x: nn.BatchNorm(4)(x.flatten()), ValueError, "must have a batch axis and a channel axis"),
        (lambda x: nn.BatchNorm2D(4)(x.astype("float64")), ValueError, "parameters must be float64"),
        (lambda x: nn.LayerNorm(4, dtype="float16")(x), ValueError, "parameters must be float32.*auto_cast"),
        (lambda x: nn.LayerNorm(5)(x), ValueError, r"must end in normalized_shape, \[5\]"),
        (lambda x: F.layer_norm(x, [5, 4], x[0, 0]), ValueError, r"weight must have shape \[20\]"),
        (lambda x: F.layer_norm(x.astype("int32"), 4), TypeError, "expected a float tensor"),
        (lambda x: F.group_norm(x, 3), ValueError, "num_groups must divide the 4 channels"),
        (lambda x: F.instance_norm(x, weight=WEIGHT), TypeError, "weight must be a Tensor"),
        (lambda x: nn.InstanceNorm2D(4, bias_attr=False), ValueError, "False together"),
        (lambda x: F.normalize(x, axis=4), ValueError, "normalize: axis 4 is out of range"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(to_tensor(X, "float32"))
