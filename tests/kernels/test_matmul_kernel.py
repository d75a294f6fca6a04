"""The matrix product is a float32 sum in k order, whatever the shapes and layouts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minitensor as paddle
from minitensor import kernels

pytestmark = pytest.mark.usefixtures("always_kernels")

HALVES = ["float16", "bfloat16"]


def draw(shape, dtype, seed=0):
    return paddle.to_tensor(np.random.default_rng(seed).normal(size=shape).astype("float32")).astype(dtype)


def k_ordered(x, y, bias=None):
    a, b = (np.asarray(each).astype(np.float32) for each in (x, y))
    total = np.float32(0)
    for k in range(a.shape[-1]):
        total = total + a[..., :, k, None] * b[..., None, k, :]
    return paddle.to_tensor(total if bias is None else total + np.asarray(bias)).astype(x.dtype).numpy()


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [(1, 1, 1), (1, 700, 1), (7, 3, 17), (6, 256, 16), (271, 259, 35), (5, 513, 1031), (301, 77, 300)],
)
def test_half_product_equals_the_ordered_sum(dtype, m, k, n):
    x, y = draw((m, k), dtype), draw((k, n), dtype, 1)
    np.testing.assert_array_equal(paddle.matmul(x, y).numpy(), k_ordered(x, y))


@pytest.mark.parametrize("dtype", HALVES)
@given(
    sizes=st.tuples(*[st.integers(1, 40)] * 3), flips=st.tuples(st.booleans(), st.booleans()), data=st.data()
)
def test_any_layout_gives_the_same_bits(dtype, sizes, flips, data):
    def operand(rows, columns, flip, seed):
        batch = data.draw(st.sampled_from([(), (1,), (3,), (2, 1)]))
        step = data.draw(st.sampled_from([1, 2, -1]))
        shape = (columns, rows) if flip else (rows, columns)
        return draw((*batch, shape[0], shape[1] * abs(step)), dtype, seed)[..., ::step]

    m, k, n = sizes
    x, y = operand(m, k, flips[0], 0), operand(k, n, flips[1], 1)
    expected = k_ordered(x.mT if flips[0] else x, y.mT if flips[1] else y)
    np.testing.assert_array_equal(paddle.matmul(x, y, *flips).numpy(), expected)


@pytest.mark.parametrize("dtype", HALVES)
def test_a_bias_is_added_before_the_one_rounding(dtype):
    x, weight, bias = draw((13, 300), dtype), draw((300, 37), dtype, 1), draw((37,), dtype, 2)
    np.testing.assert_array_equal(
        paddle.nn.functional.linear(x, weight, bias).numpy(), k_ordered(x, weight, bias)
    )


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("biased", [False, True])
def test_one_row_of_a_large_product_equals_the_ordered_sum(dtype, biased):
    x, weight = draw((1, 1, 602), dtype)[..., ::2], draw((301, 223), dtype, 1)
    bias = draw((223,), dtype, 2) if biased else None
    np.testing.assert_array_equal(
        paddle.nn.functional.linear(x, weight, bias).numpy(), k_ordered(x, weight, bias)
    )


@pytest.mark.parametrize("dtype", [*HALVES, "float32"])
def test_one_row_of_a_transposed_product_equals_the_ordered_sum(dtype):
    x, weight = draw((1, 301), dtype), draw((2003, 301), dtype, 1)  # enough for two threads
    expected = paddle.matmul(paddle.concat([x, x]), weight.T.clone())[:1].numpy()
    np.testing.assert_array_equal(paddle.matmul(x, weight, transpose_y=True).numpy(), expected)


@pytest.mark.parametrize("turned", [False, True])
def test_one_row_starts_its_sums_where_a_batch_would(turned):
    x = draw((2, 301), "float32")
    y = draw((223, 301) if turned else (301, 223), "float32", 1)

    def first_row(rows):
        with paddle.device.simulate("ascend910b", order_seed=1):
            return paddle.matmul(rows.npu(), y.npu(), transpose_y=turned)[0].numpy()

    np.testing.assert_array_equal(first_row(x[:1]), first_row(x))
    assert (first_row(x[:1]) != paddle.matmul(x, y, transpose_y=turned)[0].numpy()).any()


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-12)])
def test_full_precision_is_close_to_float64(dtype, tolerance):
    x, y = draw((2, 67, 300), dtype), draw((300, 45), dtype, 1)
    expected = x.numpy().astype(np.float64) @ y.numpy().astype(np.float64)
    np.testing.assert_allclose((x @ y).numpy(), expected, atol=tolerance)


@pytest.mark.parametrize("dtype", [*HALVES, "float32"])
def test_the_kernel_equals_its_numpy_rule(dtype, monkeypatch):
    x, y = draw((33, 290), dtype), draw((290, 21), dtype, 1)
    fast = (x @ y).numpy()
    monkeypatch.setattr(kernels, "ENABLED", False)
    np.testing.assert_array_equal((x @ y).numpy(), fast)


@pytest.mark.parametrize("scale", [1e-10, 1e-18, 1e-20, 1e-39])
def test_bfloat16_keeps_subnormal_operands_and_sums(scale, monkeypatch):
    x, y = (
        draw((9, 31), "bfloat16") * scale,
        draw((31, 33), "bfloat16", 1) * (scale if scale > 1e-30 else 1e9),
    )
    fast = (x @ y).numpy()
    monkeypatch.setattr(kernels, "ENABLED", False)
    np.testing.assert_array_equal((x @ y).numpy(), fast)
    assert fast.any()


@pytest.mark.parametrize("fused", [True, False])
def test_float32_rounds_each_multiply_add_once(fused, monkeypatch):
    monkeypatch.setattr(kernels, "ENABLED", fused)
    # The second term is 2**-24 + 2**-60: just past a tie, by less than float64 can hold beside 1.
    x, y = [1, (1 + 2**-12) * 2**-24], [1, 1 - 2**-12 + 2**-24]
    assert (paddle.to_tensor(x) @ paddle.to_tensor(y)).item() == 1 + 2**-23


@pytest.mark.parametrize("fused", [True, False])
def test_a_subnormal_sum_is_rounded_once_too(fused, monkeypatch):
    monkeypatch.setattr(kernels, "ENABLED", fused)
    # The same, with a second term of 2**-150 + 2**-186, where float32's steps are 2**-149.
    x, y = [2**-64, (1 + 2**-12) * 2**-75], [2**-64, (1 - 2**-12 + 2**-24) * 2**-75]
    assert (paddle.to_tensor(x) @ paddle.to_tensor(y)).item() == 2**-128 + 2**-149


def test_the_sum_may_leave_the_half_range_and_come_back():
    x = paddle.to_tensor([[60000, 60000, -60000], [60000, 60000, 0]], "float16")
    assert (x @ paddle.ones([3, 1], "float16")).tolist() == [[60000], [np.inf]]


def test_an_empty_sum_is_zero():
    assert (paddle.ones([2, 0], "float16") @ paddle.ones([0, 3], "float16")).tolist() == [[0] * 3] * 2
