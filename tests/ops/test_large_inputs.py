"""Some rules take a quicker way with many elements. It gives the bits of NumPy's plain one."""

import tracemalloc

import numpy as np
import pytest

import minitensor as paddle
from minitensor.core.summation import add_at
from minitensor.nn import functional as F

random = np.random.default_rng(0)
ROWS, PLACES = random.integers(-9, 9, 300), random.integers(0, 7, (9, 11, 70))
INDICES = {
    "rows": (ROWS, ...),
    "a matrix of rows": (ROWS.reshape(20, 15), ...),
    "a middle axis": (slice(None), ROWS, ...),
    "two axes apart": (ROWS.repeat(2), slice(None), ROWS.repeat(2) // 2),
    "a slice and a new axis": (None, slice(None, None, -2), ROWS, ...),
    "along an axis": (*np.indices(PLACES.shape, sparse=True)[:2], PLACES),
}


@pytest.mark.parametrize("name", INDICES)
def test_repeated_places_are_added_to_in_order(name):
    found, index = random.standard_normal((9, 11, 7), np.float32), INDICES[name]
    expected, values = found.copy(), random.standard_normal(found[index].shape, np.float32)
    assert values.size >= 4096
    add_at(found, index, values)
    np.add.at(expected, index, values)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("axis", range(3))
def test_equal_elements_keep_their_order(axis, descending, dtype):
    odd = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-45, -1e-45, 1, -1, 1.5, -1.5]
    x = paddle.to_tensor(random.choice(odd, (5, 301, 7)).astype(dtype)).transpose([2, 1, 0])
    ranks = np.unique(x.numpy(), return_inverse=True)[1]
    expected = np.argsort(-ranks if descending else ranks, axis, stable=True)
    np.testing.assert_array_equal(paddle.argsort(x, axis, descending).numpy(), expected)
    for k in 0, 1, 4, x.shape[axis]:
        found = paddle.topk(x, k, axis, largest=descending).indices
        np.testing.assert_array_equal(found.numpy(), expected.take(range(k), axis))


def test_log_sigmoid_is_rounded_from_float64():
    x = np.arange(0, 1 << 32, 40009, np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        expected = -np.logaddexp(-x.astype(np.float64), 0).astype(np.float32)
    np.testing.assert_array_equal(F.log_sigmoid(paddle.to_tensor(x)).numpy(), expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("options", [{}, {"level": "O2"}, {"custom_white_list": ["lookup_table_v2"]}])
def test_inference_casts_only_the_rows_that_it_looks_up(options, dtype):
    table, ids = paddle.randn([20011, 50]).astype(dtype).requires_grad_(), paddle.to_tensor([[7, 3, 7]])
    with paddle.amp.auto_cast(**options):
        expected = F.embedding(ids, table, padding_idx=3)
        tracemalloc.start()
        with paddle.no_grad():
            found = F.embedding(ids, table, padding_idx=3)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())
    assert peak < 200_000  # a tenth of the table
