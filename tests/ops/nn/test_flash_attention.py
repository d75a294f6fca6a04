"""Paddle's flash attention functions, against float64 NumPy."""

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import to_tensor as t
from minitensor.nn import functional as F
from minitensor.nn.functional.flash_attention import flash_attention, flash_attn_unpadded, sdp_kernel
from minitensor.ops.nn.attention import attend

pytestmark = pytest.mark.filterwarnings("error")

random = np.random.default_rng(0)
Q, K, V = (random.integers(-16, 16, (2, 5, heads, 8)) / 8 for heads in (4, 2, 2))  # exact in both halves
ROWS, COLUMNS = np.ogrid[:5, :5]


def halves(*arrays):
    return [t(array, "float16", stop_gradient=False) for array in arrays]


def powers(q, k, seen=True):
    return np.exp(np.einsum("bqhd,bkhd->bhqk", q, k.repeat(q.shape[2] // k.shape[2], 2)) / 8**0.5) * seen


def reference(q, k, v, seen=True):
    weights = powers(q, k, seen) / np.maximum(powers(q, k, seen).sum(-1, keepdims=True), 1e-300)
    return np.einsum("bhqk,bkhd->bqhd", weights, v.repeat(q.shape[2] // v.shape[2], 2))


def assert_close(found, expected):
    np.testing.assert_allclose(np.asarray(found), expected, atol=2e-3)


@pytest.mark.parametrize(("queries", "keys"), [(5, 5), (2, 5), (5, 2), (0, 5), (5, 0)])
@pytest.mark.parametrize("causal", [False, True])
def test_the_kernel_lines_up_the_last_query_with_the_last_key(queries, keys, causal):
    arrays = Q[:, :queries], K[:, :keys], V[:, :keys]
    out, softmax = flash_attention(*halves(*arrays), causal=causal)
    assert (out.dtype, softmax) == (paddle.float16, None)
    assert_close(out, reference(*arrays, np.tri(queries, keys, keys - queries) if causal else True))


@pytest.mark.parametrize("device", ["cpu", "npu"])
def test_other_devices_compose_it_and_line_up_the_first(device):
    with paddle.device.simulate(device):
        out, softmax = flash_attention(t(Q[:, :2]), t(Q), t(Q), causal=True, return_softmax=True)
    assert_close(out, reference(Q[:, :2], Q, Q, np.tri(2, 5)))
    assert softmax.shape == [2, 4, 2, 5]


def test_gradients_with_masks_dropout_and_queries_that_see_nothing():
    def function(q, k, v, mask):
        paddle.seed(0)
        return attend(q, k, v, 0.3, mask=mask, hidden=COLUMNS >= ROWS, p=0.3)[:2]

    check_gradients(function, *(x.swapaxes(1, 2) for x in (Q, K, V)), random.standard_normal((5, 5)))


def test_neither_pass_rounds_a_product_that_the_kernel_keeps_in_float32():
    q, k, v = halves(*np.full((3, 1, 2, 1, 8), 256.0))
    out, _ = flash_attention(q, k, v)
    out.backward(paddle.full_like(out, 256))
    assert (out.max().item(), q.grad.abs().max().item(), v.grad.max().item()) == (256, 0, 256)


def test_only_halves_and_only_flash_attn_is_on_the_white_list():
    q, bounds = t(Q, "float32"), t([0, 5], "int32")
    with pytest.raises(TypeError, match="flash_attn has no kernel for float32"):
        flash_attention(q, q, q)
    with paddle.amp.auto_cast(dtype="bfloat16"):
        assert flash_attention(q, q, q)[0].dtype == paddle.bfloat16
        with pytest.raises(TypeError, match="flash_attn_unpadded has no kernel for float32"):
            flash_attn_unpadded(q[0], q[0], q[0], bounds, bounds, 5, 5, 1.0)
        with pytest.raises(TypeError, match="flash_attn_qkvpacked has no kernel for float32"):
            F.flash_attn_qkvpacked(paddle.stack([q, q, q], 2))


def test_sdp_kernel_chooses_the_backend():
    x = paddle.full([1, 2, 1, 8], 300, "float16")
    for function in lambda x: flash_attention(x, x, x)[0], lambda x: F.scaled_dot_product_attention(x, x, x):
        with sdp_kernel(True, False, False):
            assert function(x).isnan().all()
        assert function(x).isfinite().all()
        with sdp_kernel(enable_flash=False):
            assert function(x.float()).dtype == paddle.float32
        with (
            sdp_kernel(enable_mem_efficient=False),
            pytest.raises((TypeError, RuntimeError), match="float32"),
        ):
            function(x.float())


def test_dropout():
    def run(**options):
        return flash_attention(*halves(Q, K, np.ones_like(V)), 0.25, **options)[0].numpy()

    assert 0.9 < run().mean() < 1.1
    assert (run() != run()).any()
    assert_close(run(training=False), 1)
    np.testing.assert_array_equal(*(run(fixed_seed_offset=t([3, 1])) for _ in range(2)))
    out, seed = F.flashmask_attention(*halves(Q, K, V), dropout=0.5, return_seed_offset=True)
    np.testing.assert_array_equal(
        F.flashmask_attention(*halves(Q, K, V), dropout=0.5, fixed_seed_offset=seed), out
    )


def test_packed():
    (qkv,) = halves(np.concatenate([Q.reshape(2, 5, 2, 2, 8), K[:, :, None], V[:, :, None]], 2))
    assert_close(F.flash_attn_qkvpacked(qkv, causal=True)[0], reference(Q, K, V, np.tri(5)))


def test_unpadded():
    q, k, v = halves(Q[0], K[0], V[0])
    out, _ = flash_attn_unpadded(
        q, k, v, t([0, 1, 1, 4], "int32"), t([0, 2, 2, 5], "int32"), 3, t(3), 8**-0.5, causal=True
    )
    seen = np.zeros((5, 5))
    seen[0, :2], seen[1:4, 2:] = 1, np.tri(3)
    assert_close(out, reference(Q, K, V, seen)[0])
    out.sum().backward()
    assert_close(v.grad.sum([0, 1], "float32") / 16, 1)  # the weights of 4 queries in 4 heads


@pytest.mark.parametrize(
    ("bounds", "causal", "seen"),
    [
        ([[2, 2, 5, 5, 5]], True, (ROWS >= COLUMNS) & ((ROWS < 2) == (COLUMNS < 2))),
        ([[1] * 5, [3] * 5], True, (ROWS >= COLUMNS) & ((ROWS < 1) | (ROWS >= 3))),
        ([[2, 2, 5, 5, 5], [0, 0, 2, 2, 2]], False, (ROWS < 2) == (COLUMNS < 2)),
        ([[3, 5, 5, 5, 5], [4, 5, 5, 5, 5], [0] * 5, [0, 0, 0, 0, 2]], False,
         ~((ROWS == 3) & (COLUMNS == 0) | (ROWS < 2) & (COLUMNS == 4))),
    ],
)  # fmt: skip
@pytest.mark.parametrize("heads", [1, 2])
def test_flashmask(bounds, causal, seen, heads):
    indices = t(np.tile(np.transpose(bounds), (2, heads, 1, 1)), "int32")
    out, lse = F.flashmask_attention(*halves(Q, K, V), indices, causal=causal, return_softmax_lse=True)
    assert_close(out, reference(Q, K, V, seen))
    with np.errstate(divide="ignore"):
        assert_close(lse, np.where(seen.any(-1), np.log(powers(Q, K, seen).sum(-1)), np.inf))


@pytest.mark.parametrize(
    ("size", "causal", "before", "after"), [(1, False, 1, 1), ((2, 1), False, 2, 1), (2, True, 2, 0)]
)
def test_sliding_window(size, causal, before, after):
    out = F.flashmask_attention(*halves(Q, K, V), window_size=size, causal=causal)
    assert_close(out, reference(Q, K, V, np.tri(5, k=after) - np.tri(5, k=-before - 1)))


def unpadded(q, bounds, longest=5, dtype="int32"):
    return flash_attn_unpadded(q[0], q[0], q[0], t(bounds, dtype), t([0, 5], "int32"), longest, 5, 1.0)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda q: flash_attention(q[0], q[0], q[0]), ValueError, "4 axes"),
        (lambda q: flash_attention(q, q.bfloat16(), q), ValueError, "key must have the dtype of query"),
        (lambda q: flash_attention(q, q, q, return_softmax=True), ValueError, "dropout > 0"),
        (lambda q: flash_attention(q, q, q, 1.5), ValueError, "from 0 to 1"),
        (lambda q: flash_attention(q, q, q, softmax_scale=1), paddle.UpstreamWarning, "flash_attn_version"),
        (lambda q: flash_attention(*[q[..., :6]] * 3), paddle.UpstreamWarning, "multiple of 8"),
        (lambda q: F.flash_attn_qkvpacked(q), ValueError, "3 or more"),
        (lambda q: F.flashmask_attention(q, q, q, paddle.ones([2, 1, 5, 1], "int32")), ValueError, "2 or 4"),
        (lambda q: unpadded(q, [0, 6]), ValueError, "at most 5"),
        (lambda q: unpadded(q, [0, 5], 4), ValueError, "max_seqlen"),
        (lambda q: unpadded(q, [0, 2, 5]), ValueError, "2 sequences"),
        (lambda q: unpadded(q, [0, 5], dtype="int64"), TypeError, "int32"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(*halves(Q))
