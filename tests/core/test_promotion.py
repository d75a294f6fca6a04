"""What comes of mixing dtypes outside `auto_cast`."""

import itertools
import operator

import numpy as np
import pytest

import minitensor as paddle
from minitensor import bfloat16, float16, float32, float64, int32, int64

FLOATS = [float16, bfloat16, float32, float64]
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]


def choose(x, y):
    return paddle.where(paddle.to_tensor([True, False]), x, y)


def wider(a, b):
    return a if a is b else float64 if float64 in (a, b) else float32


@pytest.mark.parametrize("function", [*ARITHMETIC, paddle.maximum, choose])
def test_two_float_tensors_meet_in_the_wider_dtype(function):
    for a, b in itertools.product(FLOATS, repeat=2):
        x, y = paddle.ones([2], a, requires_grad=True), paddle.ones([2], b, requires_grad=True)
        result = function(x, y)
        result.backward()
        assert (result.dtype, x.grad.dtype, y.grad.dtype) == (wider(a, b), a, b)


def test_a_0d_tensor_widens_only_in_maximum_and_where():
    for a, b in itertools.product(FLOATS, repeat=2):
        x, y = paddle.ones([2], a), paddle.ones([], b)
        assert {function(*pair).dtype for function in ARITHMETIC for pair in ((x, y), (y, x))} == {a}
        assert {paddle.maximum(x, y).dtype, choose(x, y).dtype, (x[0] + y).dtype} == {wider(a, b)}


def test_comparisons_widen_a_tensor_and_narrow_a_number():
    half = paddle.to_tensor([0.1], float16)
    assert (half == 0.1).item()
    assert not (half == paddle.to_tensor([0.1])).item()


@pytest.mark.parametrize("number", [2, 2.0, True, np.float64(2), np.int64(2)])
def test_a_number_takes_a_float_tensors_dtype(number):
    for dtype, function in itertools.product(FLOATS, ARITHMETIC):
        x = paddle.ones([2], dtype)
        assert (function(x, number).dtype, function(number, x).dtype) == (dtype, dtype)


def test_a_number_is_not_rounded_to_half_first():
    assert (paddle.full([1], 0.25, float16) * 65536.0).item() == 16384
    assert (paddle.full([1], 1024, float16) * 2.0**-30).item() == 2.0**-20


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda i: i + 1, int32),
        (lambda i: i // 2, int32),
        (lambda i: i + paddle.to_tensor(1), int32),
        (lambda i: i * 0.5, float32),
        (lambda i: i / 2, float32),
        (lambda i: i / i, float32),
        (lambda i: i.sqrt(), float32),
        (lambda i: i * paddle.ones([], float16), float16),
        (lambda i: i.sum(), int64),
        (lambda i: (i > 0) + 1, int64),
        (lambda i: (i > 0) * 0.5, float32),
    ],
)
def test_integers(function, dtype):
    assert function(paddle.ones([2], int32)).dtype is dtype


@pytest.mark.parametrize("function", [*ARITHMETIC, operator.eq, paddle.maximum, choose])
def test_floats_and_integers_do_not_mix(function):
    with pytest.raises(TypeError, match=r"float32\[2\], int64\[2\].*Type promotion.*astype"):
        function(paddle.ones([2]), paddle.ones([2], int64))


def test_the_matrix_operator_keeps_the_left_dtype():
    for a, b in itertools.product(FLOATS, repeat=2):
        assert (paddle.ones([2, 2], a) @ paddle.ones([2, 2], b)).dtype is a


@pytest.mark.parametrize(
    "function", [paddle.matmul, paddle.dot, lambda *xs: paddle.concat(xs), lambda *xs: paddle.stack(xs)]
)
def test_products_and_joins_need_one_dtype(function):
    with pytest.raises(ValueError, match=r"same dtype.*auto_cast"):
        function(paddle.ones([2], float16), paddle.ones([2]))


def test_where_makes_a_tensor_of_a_number():
    assert choose(paddle.ones([2], float16), 0.0).dtype is float32
    assert choose(paddle.ones([2], float64), 0.1).tolist() == [1, 0.1]
    with pytest.warns(paddle.UpstreamWarning, match=r"write 0\.0 for 0"):
        assert choose(paddle.ones([2], float16), 0).dtype is float16


def test_an_array_on_either_side_gives_a_tensor():
    x, array = paddle.ones([2]), np.ones(2, np.float32)
    assert [(array + x).tolist(), (x - array).tolist(), (array @ x).tolist()] == [[2, 2], [0, 0], 2]
    assert isinstance(array * x, paddle.Tensor)
