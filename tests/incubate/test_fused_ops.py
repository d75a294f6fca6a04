"""Fused norms, rotary embedding, linear and softmax, against float64 formulas and finite differences."""

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import incubate
from minitensor import to_tensor as t
from minitensor.incubate.nn import functional as fused
from minitensor.incubate.nn.functional import fused_rotary_position_embedding as rope
from minitensor.nn.functional import rms_norm
from minitensor.ops.nn.fused_softmax import masked_softmax
from minitensor.ops.nn.root_mean_square import rms_norm_op
from minitensor.ops.nn.rotary import rotary
from rounded_once import HALVES, check_rounded_once

pytestmark = pytest.mark.filterwarnings("error")

random = np.random.default_rng(0)
X, R = random.standard_normal((2, 2, 3, 2, 4))
W, B = random.standard_normal((2, 8))
SIN, COS = random.uniform(-1, 1, (2, 5, 4))
IDS = np.array([[4, 0, 2], [1, 1, 3]])
SCORES, MASK = random.standard_normal((1, 2, 32, 32)), random.standard_normal((1, 1, 32, 32))


def singles(*arrays):
    return [t(array, "float32") for array in arrays]


def assert_close(found, expected):
    assert tuple(found.shape) == expected.shape
    np.testing.assert_allclose(np.asarray(found), expected, atol=1e-5)


def inverse_rms(x, axes):
    return (np.mean(x * x, axes, keepdims=True) + 0.1) ** -0.5


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def test_rms_norms():
    weight, factor = W.reshape(2, 4), inverse_rms(X, (2, 3))
    out, inverse = rms_norm(t(X), [2, 4], t(weight), 0.1)
    assert_close(out, X * factor * weight)
    assert_close(inverse, factor[..., 0, 0])
    assert_close(rms_norm(t(X), 4, eps=0.1)[0], X * inverse_rms(X, 3))
    out, inverse = fused.fused_rms_norm_ext(*singles(X, W[:4]), 0.1)
    assert_close(out, X * inverse_rms(X, 3) * W[:4])
    assert_close(inverse, inverse_rms(X, 3).ravel())
    out, total = fused.fused_rms_norm(*singles(X, W, B), 0.1, 2, *singles(W, R))
    assert_close(total, X + R + weight)
    assert_close(out, (X + R + weight) * inverse_rms(X + R + weight, (2, 3)) * weight + B.reshape(2, 4))


def test_layer_norm():
    out, total, mean, variance = fused.fused_layer_norm(*singles(X, W, B), 0.1, 2, 2, *singles(W, R))
    rows = (X + 2 * R).reshape(6, 8) + W
    expected = (rows - rows.mean(1)[:, None]) / np.sqrt(rows.var(1)[:, None] + 0.1) * W + B
    assert_close(out, expected.reshape(X.shape))
    assert_close(total, rows.reshape(X.shape))
    assert_close(mean, rows.mean(1))
    assert_close(variance, rows.var(1))


def turned(x, sin, cos, neighbours):
    a, b = (slice(0, None, 2), slice(1, None, 2)) if neighbours else (slice(0, 2), slice(2, 4))
    out = x * cos
    out[..., a] -= x[..., b] * sin[..., a]
    out[..., b] += x[..., a] * sin[..., b]
    return out


@pytest.mark.parametrize("neighbours", [False, True])
@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("ids", [None, IDS])
def test_rotary_embedding_from_tables(neighbours, time_major, ids):
    def layout(x):
        return x.swapaxes(0, 1) if time_major else x

    tables = (SIN[:3], COS[:3]) if ids is None else (SIN[None, :, None], COS[None, :, None], ids)
    wider = np.concatenate([X, R], -1)
    options = {"use_neox_rotary_style": neighbours, "time_major": time_major}
    q, k, v = rope(t(layout(X)), t(layout(R[:, :, :1])), None, *map(t, tables), **options)
    sin, cos = (table[np.arange(3) if ids is None else ids][..., None, :] for table in (SIN, COS))
    assert_close(q, layout(turned(X, sin, cos, neighbours)))
    assert_close(k, layout(turned(R[:, :, :1], sin, cos, neighbours)))
    assert v is None
    partly = rope(t(layout(wider)), None, None, *map(t, tables), **options)[0]
    assert_close(partly, np.concatenate([q, layout(R)], -1))


def test_default_rotary_embedding_multiplies_complex_numbers():
    phases = np.exp(1j * np.arange(3)[:, None, None] * [1, 0.1])
    assert_close(rope(t(X), rotary_emb_base=100)[0], (X.view(complex) * phases).view(float))


def test_linear_and_softmax():
    weight, bias = W.reshape(2, 4), B[:2]
    assert_close(fused.fused_linear(t(X), t(weight), t(bias), True), X @ weight.T + bias)
    assert_close(fused.fused_matmul_bias(t(weight), t(weight), t(B[:4]), True), weight.T @ weight + B[:4])
    assert_close(incubate.softmax_mask_fuse(*singles(SCORES, MASK)), softmax(SCORES + MASK))
    causal = softmax(np.where(np.tri(32), SCORES, -np.inf))
    assert_close(incubate.softmax_mask_fuse_upper_triangle(*singles(SCORES)), causal)


def test_layers():
    layer = incubate.nn.FusedLinear(4, 3, bias_attr=paddle.nn.initializer.Normal(), transpose_weight=True)
    assert_close(layer(*singles(X)), X @ layer.weight.numpy().T + layer.bias.numpy())
    layer = incubate.nn.FusedDropoutAdd(0.5)
    assert set(layer(paddle.ones([99]), paddle.ones([99])).tolist()) == {1, 3}
    assert_close(layer.eval()(t(X), t(R)), X + R)


@pytest.mark.parametrize(
    ("function", "arrays"),
    [
        (lambda *x: rms_norm_op(*x, start=2, epsilon=0.1, dtype=None)[0], (X, R[0, 0], R[1, 1])),
        (lambda x: rms_norm(x, 4)[0], (X,)),
        (lambda *x: rotary(*x, interleaved=False), (X, COS[:3, None], SIN[:3, None])),
        (lambda *x: rotary(*x, interleaved=True), (X, COS[:3, None], SIN[:3, None])),
        (lambda x: rope(x)[0], (X,)),
        (fused.fused_linear, (X, W.reshape(4, 2), B[:2])),
        (lambda x: masked_softmax(x, None, scale=0.5), (X,)),
        (lambda x: masked_softmax(x, t(R > 0), scale=0.5), (X,)),
        (lambda x: masked_softmax(x, t(R, "float32"), scale=1), (X,)),
    ],
)
def test_gradients_and_rounding(function, arrays):
    check_gradients(function, *arrays)
    for half in HALVES:
        reads_its_output = "masked_softmax" in function.__code__.co_names
        check_rounded_once(function, half, *arrays, gradients=not reads_its_output)


def test_what_would_overflow_in_steps_does_not():
    large = paddle.full([1, 1, 32, 32], 60000, "float16")
    assert rms_norm(large, 32)[0].max().item() == 1
    assert incubate.softmax_mask_fuse(large, large).max().item() == 1 / 32
    assert fused.fused_rms_norm(large, large[0, 0, 0], None, 0.1, 3, residual=large)[1].isinf().all()


@pytest.mark.parametrize(
    ("call", "options", "dtype"),
    [
        ("fused.fused_linear(x, w[:, None], w[:1])", {}, "float16"),
        ("rope(x)[0]", {}, "float16"),
        ("rope(x)[0]", {"level": "OD"}, "float16"),
        ("rope(h)[0]", {"custom_black_list": ["fused_rotary_position_embedding"]}, "float32"),
        ("rms_norm(h, 4, w)[0]", {}, "float32"),
        ("rms_norm(h, 4, w.half())[0]", {}, "float16"),
        ("rms_norm(x, 4, w)[1]", {"level": "O2", "use_promote": False}, "float32"),
        (
            "fused.fused_rms_norm(x, w, None, 0.1, 3)[0]",
            {"custom_white_list": ["fused_rms_norm_quant"]},
            "float16",
        ),
        ("fused.fused_rms_norm_ext(h, w.half())[0]", {}, "float32"),
        ("fused.fused_rms_norm_ext(x.bfloat16(), w)[0]", {"enable": False}, "float32"),
        ("fused.fused_rms_norm_ext(x, w.bfloat16())[0]", {"enable": False}, "bfloat16"),
        ("fused.fused_layer_norm(h, w, w, 0.1, 1, 3)[0]", {}, "float32"),
        ("fused.fused_layer_norm(h, w, w, 0.1, 1, 3)[0]", {"enable": False}, "float16"),
        ("incubate.softmax_mask_fuse(*[t(MASK, 'bfloat16')] * 2)", {"dtype": "bfloat16"}, "float32"),
    ],
)
def test_dtypes_under_auto_cast(call, options, dtype):
    names = {"x": t(X, "float32"), "h": t(X, "float16"), "w": t(W[:4], "float32")}
    with paddle.amp.auto_cast(**options):
        assert eval(call, globals(), names).dtype == getattr(paddle, dtype)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("rms_norm(h, 4, w)", ValueError, "weight must have the dtype of input"),
        ("rms_norm(x, [2, 4], w)", ValueError, "normalized_shape"),
        ("rms_norm(x.cpu(), 4)", paddle.UpstreamWarning, "no CPU kernel"),
        ("fused.fused_rms_norm(x, w, None, 0.1)", ValueError, r"norm_weight must have shape \[24\]"),
        ("fused.fused_rms_norm(x, w, None, 0.1, 3, w)", paddle.UpstreamWarning, "ignores it"),
        ("fused.fused_rms_norm(x, w, None, 0.1, 3, None, x[0])", ValueError, "shape of x"),
        ("fused.fused_rms_norm(x, w, None, 0.1, 3, quant_scale=1)", NotImplementedError, "quantized"),
        ("fused.fused_rms_norm(x.requires_grad_(), w, w, 0.1, 3)", paddle.UpstreamWarning, "no gradient"),
        (
            "fused.fused_layer_norm(x.requires_grad_(), w, w, 0.1, 1, 3)",
            paddle.UpstreamWarning,
            "no gradient",
        ),
        ("fused.fused_layer_norm(h, w.half(), None, 0.1, 1, 3)", TypeError, "must be float32"),
        ("fused.fused_rms_norm_ext(h, w)", TypeError, "no kernel for float16"),
        ("fused.fused_linear(x, x, w)", ValueError, "expected matrices"),
        ("rope(x[..., :3])", ValueError, "even number"),
        ("rope(x, x[:1])", ValueError, "alike but for the heads"),
        ("rope(x, use_neox_rotary_style=False)", ValueError, "need both sin and cos"),
        ("rope(h, None, None, *singles(SIN, COS))", ValueError, "sin must have the dtype of q"),
        ("rope(x, None, None, *singles(SIN, COS))", ValueError, "must have 3 rows"),
        ("rope(x, None, None, *singles(SIN, COS), t(IDS + 1))", ValueError, "from 0 to 4"),
        ("rope(x, None, None, *singles(SIN, COS), t(IDS[:1]))", ValueError, r"int64\[2, 3\]"),
        ("incubate.softmax_mask_fuse(x, x)", ValueError, "batch, 1, queries"),
        ("incubate.softmax_mask_fuse(x, x[:, :1])", paddle.UpstreamWarning, "32 to 8191 keys"),
        ("incubate.softmax_mask_fuse_upper_triangle(x)", ValueError, "length, length"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        eval(call, globals(), {"x": t(X, "float32"), "h": t(X, "float16"), "w": t(W[:4], "float32")})
