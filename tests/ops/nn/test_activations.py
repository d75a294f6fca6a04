"""Activations against float64 formulas and finite differences."""

import math

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import nn
from rounded_once import HALVES, check_half_gradients, check_rounded_once

F = nn.functional
X = np.random.default_rng(0).standard_normal((3, 4, 6)) * 3
erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def elu(x, alpha):
    return np.where(x > 0, x, alpha * (np.exp(x) - 1))


CASES = [  # function, layer, their options, formula
    (F.relu, nn.ReLU, (), lambda x: x * (x > 0)),
    (F.relu6, nn.ReLU6, (), lambda x: x.clip(0, 6)),
    (F.leaky_relu, nn.LeakyReLU, (0.2,), lambda x: np.maximum(x, 0.2 * x)),
    (F.elu, nn.ELU, (0.5,), lambda x: elu(x, 0.5)),
    (F.selu, nn.SELU, (1.5, 2.0), lambda x: 1.5 * elu(x, 2.0)),
    (F.celu, nn.CELU, (2.0,), lambda x: 2 * elu(x / 2, 1.0)),
    (F.gelu, nn.GELU, (), lambda x: x / 2 * (1 + erf(x / 2**0.5))),
    (F.gelu, nn.GELU, (True,), lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))),
    (F.silu, nn.Silu, (), lambda x: x * sigmoid(x)),
    (F.swish, nn.Swish, (), lambda x: x * sigmoid(x)),
    (F.mish, nn.Mish, (), lambda x: x * np.tanh(np.log(1 + np.exp(x)))),
    (F.sigmoid, nn.Sigmoid, (), sigmoid),
    (F.log_sigmoid, nn.LogSigmoid, (), lambda x: np.log(sigmoid(x))),
    (F.tanh, nn.Tanh, (), np.tanh),
    (F.hardswish, nn.Hardswish, (), lambda x: x * (x + 3).clip(0, 6) / 6),
    (F.hardsigmoid, nn.Hardsigmoid, (), lambda x: (x * 0.1666667 + 0.5).clip(0, 1)),
    (F.hardtanh, nn.Hardtanh, (-2.0, 3.0), lambda x: x.clip(-2, 3)),
    (F.softplus, nn.Softplus, (2, 3), lambda x: np.where(x > 1.5, x, np.log(1 + np.exp(2 * x)) / 2)),
    (F.softsign, nn.Softsign, (), lambda x: x / (1 + abs(x))),
    (F.tanhshrink, nn.Tanhshrink, (), lambda x: x - np.tanh(x)),
    (F.softmax, nn.Softmax, (), lambda x: softmax(x, -1)),
    (F.softmax, nn.Softmax, (0,), lambda x: softmax(x, 0)),
    (F.log_softmax, nn.LogSoftmax, (-1,), lambda x: np.log(softmax(x, -1))),
    (F.log_softmax, nn.LogSoftmax, (0,), lambda x: np.log(softmax(x, 0))),
]
FROM_OUTPUT = {F.sigmoid, F.tanh, F.hardsigmoid, F.softmax, F.log_softmax}  # backward sees a rounded result


@pytest.mark.parametrize(
    ("function", "layer", "options", "formula"), CASES, ids=[f"{case[0].__name__}{case[2]}" for case in CASES]
)
class TestEach:
    def test_values(self, function, layer, options, formula):
        for dtype, tolerance in ("float64", 1e-12), ("float32", 1e-6):
            x = paddle.to_tensor(X, dtype).transpose([2, 0, 1])
            expected = formula(x.numpy().astype(np.float64))
            for out in function(x, *options), layer(*options)(x):
                assert out.dtype == x.dtype
                np.testing.assert_allclose(out.numpy(), expected, rtol=tolerance, atol=tolerance)

    def test_gradients(self, function, layer, options, formula):
        for x in X, np.array(-0.7), np.zeros((0, 2)):
            check_gradients(lambda x: function(x, *options), x)

    @pytest.mark.parametrize("dtype", HALVES)
    def test_halves(self, function, layer, options, formula, dtype):
        check_rounded_once(lambda x: function(x, *options), dtype, X, gradients=function not in FROM_OUTPUT)
        ulps = 2 if function in FROM_OUTPUT else None
        check_half_gradients(lambda x: function(x, *options), dtype, X, ulps=ulps)

    def test_the_largest_halves_overflow_nothing(self, function, layer, options, formula):
        with paddle.device.simulate("ascend910b"):
            x = paddle.to_tensor([-30000, -100, 100, 30000], "float16", stop_gradient=False)
            out = function(x, *options)
            (slope,) = paddle.grad(out, x)
            assert not paddle.device.get_float_status()
            assert np.isfinite([out.numpy(), slope.numpy()]).all()

    def test_nan_is_not_hidden(self, function, layer, options, formula):
        assert math.isnan(function(paddle.to_tensor([math.nan]), *options).item())


@pytest.mark.parametrize(
    ("weight", "data_format", "shape"),
    [(0.3, "NCL", ()), ([0.3], "NCL", ()), (X[0, :, 0], "NCL", (4, 1)), (X[0, 0], "NLC", (6,))],
)
def test_prelu(weight, data_format, shape):
    weight = np.array(weight)
    out = F.prelu(paddle.to_tensor(X), paddle.to_tensor(weight), data_format)
    np.testing.assert_allclose(out.numpy(), np.where(X > 0, X, X * weight.reshape(shape)))
    check_gradients(F.prelu, X, weight, data_format)
    check_rounded_once(lambda x, weight: F.prelu(x, weight, data_format), "float16", X, weight)


def test_prelu_layer_learns_a_slope_for_each_channel():
    layer = nn.PReLU(2, init=0.5)
    out = layer(paddle.to_tensor([[-2.0, 3.0], [-4.0, -1.0]]))
    out.sum().backward()
    assert out.tolist() == [[-1, 3], [-2, -0.5]]
    assert layer.state_dict()["_weight"].grad.tolist() == [-6, -1]


def test_glu():
    out = nn.GLU(dim=1)(paddle.to_tensor(X))
    np.testing.assert_allclose(out.numpy(), X[:, :2] * sigmoid(X[:, 2:]))
    check_gradients(F.glu, X)


@pytest.mark.parametrize(
    ("function", "corners", "slopes"),
    [
        (F.relu, [0], [0]),
        (F.relu6, [0, 6], [0, 0]),
        (F.leaky_relu, [0], [1]),
        (F.hardtanh, [-1, 1], [0, 0]),
        (F.hardswish, [-3, 3], [0, 1]),
    ],
)
def test_slope_at_a_corner_is_paddles(function, corners, slopes):
    x = paddle.to_tensor(corners, "float32", stop_gradient=False)
    assert paddle.grad(function(x), x)[0].tolist() == slopes


def test_relu_stops_an_infinite_gradient_where_it_is_flat():
    x = paddle.to_tensor([-1.0, 1.0], stop_gradient=False)
    assert paddle.grad(F.relu(x), x, paddle.full([2], math.inf))[0].tolist() == [0, math.inf]


@pytest.mark.parametrize(
    ("in_place", "formula"),
    [(F.relu_, lambda x: x.clip(0)), (nn.Silu(inplace=True), lambda x: x * sigmoid(x))],
    ids=["relu", "silu"],
)
def test_in_place(in_place, formula):
    x = paddle.to_tensor(X)
    assert in_place(x) is x
    np.testing.assert_allclose(x.numpy(), formula(X))
    check_gradients(lambda x: in_place(x * 2), X)


def test_softmax_of_large_and_masked_logits():
    x = paddle.to_tensor([1e30, 1e30, -math.inf, 0.0])
    assert F.softmax(x).tolist() == [0.5, 0.5, 0, 0]
    np.testing.assert_allclose(F.log_softmax(x).numpy(), [-math.log(2)] * 2 + [-math.inf, -1e30], rtol=1e-6)


def test_softmax_backward_does_not_overflow_between_its_steps():
    x = paddle.to_tensor([0.0, math.log(9)], "float16", stop_gradient=False)
    (grad,) = paddle.grad(F.softmax(x), x, paddle.to_tensor([60000, -60000], "float16"))
    np.testing.assert_allclose(grad.numpy(), [10800, -10800], rtol=5e-3)  # 0.1 * 0.9 * 120000


@pytest.mark.parametrize("function", [F.softmax, F.log_softmax])
def test_softmax_casts_to_dtype_first(function):
    x = paddle.to_tensor(X, "float16")
    out = function(x, dim=1, dtype="float32")
    np.testing.assert_array_equal(out.numpy(), function(x.astype("float32"), 1).numpy(), strict=True)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: F.relu(x.astype("int64")), TypeError, r"relu\(int64\[2, 3\]\): expected a float"),
        (lambda x: F.gelu(x.numpy()), TypeError, "gelu: x must be a Tensor"),
        (lambda x: F.gelu(x, "fast"), ValueError, "approximate must be one of"),
        (lambda x: F.softmax(x, 2), ValueError, "softmax: axis 2 is out of range"),
        (lambda x: F.glu(x), ValueError, "glu: axis -1 must have an even length"),
        (lambda x: F.prelu(x, paddle.ones([2])), ValueError, r"weight must have shape \[3\]"),
        (lambda x: F.prelu(x, x[0], "CN"), ValueError, "data_format must be one of"),
        (lambda x: F.prelu(x, x[0].astype("float16")), ValueError, "same dtype"),
        (lambda x: F.hardtanh(x, 1.0, 0.0), ValueError, "must not be greater than max"),
        (lambda x: F.selu(x, 0.5), ValueError, "scale must be above 1"),
        (lambda x: F.celu(x, 0.0), ZeroDivisionError, "alpha cannot be 0"),
        (lambda x: F.relu_(nn.Parameter(x)), ValueError, "relu_: a leaf Tensor"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(paddle.ones([2, 3]))
