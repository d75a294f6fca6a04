"""The options of the creation functions, and the distributions of the random ones."""

import numpy as np
import pytest

import minitensor as paddle

N = 20_000
MAKERS = {
    "zeros": lambda **options: paddle.zeros(2, 3, **options),
    "ones": lambda **options: paddle.ones(size=(2, 3), **options),
    "empty": lambda **options: paddle.empty(paddle.to_tensor([2, 3]), **options),
    "full": lambda **options: paddle.full([paddle.to_tensor(2), np.int64(3)], 1, **options),
    "eye": lambda **options: paddle.eye(2, 3, **options),
    "rand": lambda **options: paddle.rand(2, 3, **options),
    "randn": lambda **options: paddle.randn([2, 3], **options),
    "uniform": lambda **options: paddle.uniform([2, 3], **options),
    "ones_like": lambda **options: paddle.ones_like(paddle.zeros([2, 3]), **options),
    "randn_like": lambda **options: paddle.randn_like(paddle.zeros([2, 3]), **options),
    "new_zeros": lambda **options: paddle.zeros([1]).new_zeros(2, 3, **options),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_dtype_device_and_requires_grad(make):
    x = make(dtype="bfloat16", device="npu:1", requires_grad=True)
    assert (x.shape, x.dtype, str(x.place)) == ([2, 3], paddle.bfloat16, "Place(npu:1)")
    assert (x.stop_gradient, x.is_leaf) == (False, True)


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_the_default_dtype_applies_and_auto_cast_does_not(make):
    paddle.set_default_dtype("float64")
    try:
        assert make().dtype is paddle.float64
    finally:
        paddle.set_default_dtype("float32")
    with paddle.amp.auto_cast(level="O2", use_promote=False):
        assert make().dtype is paddle.float32


@pytest.mark.parametrize(
    ("dtype", "name"), [(np.int32, "int32"), (bool, "bool"), (np.dtype("f2"), "float16")]
)
def test_a_type_after_the_shape_is_the_dtype(dtype, name):
    assert paddle.zeros([2], dtype).dtype is getattr(paddle, name)


def test_large_integers_stay_exact():
    big = 2**62 + 1
    assert paddle.full([], big, "int64").item() == paddle.arange(big, big + 1).item() == big


@pytest.mark.parametrize(
    ("draw", "mean", "variance"),
    [
        (lambda: paddle.rand([N]), 0.5, 1 / 12),
        (lambda: paddle.uniform([N], "float16", -3, 3), 0, 3),
        (lambda: paddle.randn([N], "bfloat16"), 0, 1),
        (lambda: paddle.normal(2.0, 3.0, [N]), 2, 9),
        (lambda: paddle.normal(paddle.ones([1]), paddle.full([N], 2.0)), 1, 4),
        (lambda: paddle.randint(1, 7, [N]), 3.5, 35 / 12),
        (lambda: paddle.bernoulli(paddle.full([N], 0.25)), 0.25, 0.1875),
        (lambda: paddle.multinomial(paddle.to_tensor([1.0, 0.0, 3.0]), N, True), 1.5, 0.75),
        (lambda: paddle.empty([N]).uniform_(1, 2), 1.5, 1 / 12),
        (lambda: paddle.empty([N]).normal_(1, 2), 1, 4),
        (lambda: paddle.empty([N]).bernoulli_(0.25), 0.25, 0.1875),
        (lambda: paddle.empty([N]).exponential_(2), 0.5, 0.25),
    ],
)
def test_a_distribution_has_its_moments_and_follows_the_seed(draw, mean, variance):
    paddle.seed(0)
    values, later = np.asarray(draw(), np.float64), draw()
    assert values.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance / N))
    assert values.var() == pytest.approx(variance, rel=0.08)
    paddle.manual_seed(0)
    assert draw().tolist() == values.tolist() != later.tolist()


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_rounding_never_reaches_the_upper_bound(half):
    assert paddle.rand([N], half).max() < 1


def test_multinomial_without_replacement_repeats_nothing():
    assert paddle.multinomial(paddle.ones([9, 4]), 4).sort().tolist() == [[0, 1, 2, 3]] * 9


def test_a_seed_argument_gives_the_same_values_each_time():
    assert paddle.uniform([3], seed=5).tolist() == paddle.empty([3]).uniform_(seed=5).tolist()


def test_tensor_is_a_namespace_as_well_as_a_function():
    assert paddle.tensor.triu(paddle.tensor.ones([2, 2])).tolist() == paddle.tensor([[1, 1], [0, 1]]).tolist()
