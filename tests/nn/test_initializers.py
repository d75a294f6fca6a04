"""Initializers, against the moments and patterns that their formulas give."""

import math

import numpy as np
import pytest

import minitensor as paddle
from minitensor import nn
from minitensor.nn import initializer as init

pytestmark = pytest.mark.filterwarnings("error")


def drawn(fill, shape, dtype="float32"):
    paddle.seed(0)
    tensor = paddle.full(shape, math.nan, dtype)
    fill(tensor)
    assert tensor.dtype == getattr(paddle, dtype)
    return np.asarray(tensor, np.float64)


MATRIX, KERNEL = [100, 300], [40, 30, 5, 5]  # fans of (100, 300) and (750, 1000)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
@pytest.mark.parametrize(
    ("fill", "shape", "mean", "variance", "uniform"),
    [
        (init.Normal(1, 3), MATRIX, 1, 9, False),
        (init.Uniform(-2, 1), MATRIX, -0.5, 9 / 12, True),
        (init.TruncatedNormal(std=0.02), MATRIX, 0, 0.02**2, False),
        (init.XavierNormal(gain=2), MATRIX, 0, 4 * 2 / 400, False),
        (init.XavierUniform(), KERNEL, 0, 2 / 1750, True),
        (init.XavierUniform(3, 5), MATRIX, 0, 2 / 8, True),
        (init.KaimingNormal(), MATRIX, 0, 2 / 100, False),
        (init.KaimingNormal(mode="fan_out"), KERNEL, 0, 2 / 1000, False),
        (init.KaimingUniform(8, 1, "leaky_relu"), KERNEL, 0, 1 / 8, True),
        (nn.init.normal_, MATRIX, 0, 1, False),
        (nn.init.uniform_, MATRIX, 0.5, 1 / 12, True),
        (lambda t: nn.init.trunc_normal_(t, 1, 0.1), MATRIX, 1, 0.01, False),
        (lambda t: nn.init.xavier_normal_(t, 3), MATRIX, 0, 9 * 2 / 400, False),
        (lambda t: nn.init.xavier_uniform_(t, 3), MATRIX, 0, 9 * 2 / 400, True),
        (lambda t: nn.init.kaiming_normal_(t, mode="fan_out"), MATRIX, 0, 2 / 300, False),
        (lambda t: nn.init.kaiming_uniform_(t, math.sqrt(5)), KERNEL, 0, 1 / 3 / 750, True),
    ],
)
def test_moments(fill, shape, mean, variance, uniform, dtype):
    scores = (drawn(fill, shape, dtype) - mean) / math.sqrt(variance)
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=0.025)
    assert (np.abs(scores).max() < 1.75) == uniform


@pytest.mark.parametrize(
    ("mean", "std", "a", "b"), [(0, 1, -2, 2), (1, 2, 0, 4), (0, 1, 9, 10), (3, 1, -7, -6)]
)
def test_truncated_normal_follows_its_density(mean, std, a, b):
    values = drawn(init.TruncatedNormal(mean, std, a, b), [20000])
    grid = np.linspace(a, b, 10001)
    density = np.exp(-(((grid - mean) / std) ** 2) / 2)
    shares = np.searchsorted(np.sort(values), grid) / values.size
    assert a <= values.min() and values.max() <= b
    np.testing.assert_allclose(shares, density.cumsum() / density.sum(), atol=0.015)


@pytest.mark.parametrize("shape", [[3, 5], [5, 3], [4, 2, 3]])
def test_orthogonal(shape):
    matrix = drawn(lambda t: nn.init.orthogonal_(t, 2), shape).reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-6)


@pytest.mark.parametrize(
    ("fill", "shape", "expected"),
    [
        (init.Constant(0.5), [], 0.5),
        (nn.init.zeros_, [2], [0, 0]),
        (nn.init.ones_, [2], [1, 1]),
        (nn.init.eye_, [2, 3], [[1, 0, 0], [0, 1, 0]]),
        (init.Assign([1, 2]), [2], [1, 2]),
        (init.Assign(paddle.to_tensor([1.5], "bfloat16")), [1], [1.5]),
        (lambda t: nn.init.dirac_(t, 2), [4, 1, 3], [[[0, 1, 0]], [[0, 0, 0]]] * 2),
        (init.Bilinear(), [1, 1, 2, 2], [[[[1, 0], [0, 0]]]]),
        (init.XavierUniform(), [0, 0], []),
        (init.TruncatedNormal(1, 0), [1], [1]),
    ],
)
def test_patterns(fill, shape, expected):
    assert drawn(fill, shape).tolist() == expected


def test_assign_changes_the_shape_as_paddle_does():
    with pytest.warns(UserWarning, match=r"takes the shape of the values given, \[1, 2\]"):
        bias = nn.Linear(1, 2, bias_attr=init.Assign([[1, 2]])).bias
    bias.sum().backward()
    assert (bias.tolist(), bias.grad.tolist()) == ([[1, 2]], [[1, 1]])


def test_the_seed_decides():
    np.testing.assert_array_equal(*(drawn(init.TruncatedNormal(), [100]) for _ in range(2)))


def test_precedence():
    def values(attr=None):
        layer = nn.Layer()
        return [
            layer.create_parameter([], attr, None, bias, init.Constant(1)).item() for bias in (False, True)
        ]

    init.set_global_initializer(init.Constant(2))
    try:
        assert (values(), values(init.Constant(3))) == ([2, 1], [3, 3])
    finally:
        init.set_global_initializer(None)
    assert values() == [1, 1]


def test_an_initializer_of_ones_own():
    class Counting(init.Initializer):
        def forward(self, param, block):
            param.set_value(np.arange(param.size).reshape(param.shape))

    assert nn.Linear(2, 2, Counting()).weight.tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda t: init.Normal(std=-1)(t), ValueError, r"Normal cannot initialize float32\[3\]"),
        (lambda t: init.Uniform(1, 0)(t), ValueError, "bound"),
        (lambda t: init.TruncatedNormal(a=1, b=0)(t), ValueError, "above"),
        (lambda t: init.Orthogonal()(t), ValueError, "two axes"),
        (lambda t: init.Dirac()(t), ValueError, "3 to 5 axes"),
        (lambda t: init.Bilinear()(t), ValueError, "four axes"),
        (lambda t: init.Constant()(None), TypeError, "must be a Tensor"),
        (lambda t: init.KaimingNormal(nonlinearity="gelu"), ValueError, "nonlinearity"),
        (lambda t: init.KaimingNormal(3, mode="fan_out"), ValueError, "fan_in=3"),
        (lambda t: init.set_global_initializer(0.0), TypeError, "weight_init"),
        (nn.init.eye_, ValueError, "two axes"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(paddle.zeros([3]))
