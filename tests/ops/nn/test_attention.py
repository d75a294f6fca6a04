"""Attention and the Transformer, against float64 NumPy."""

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import nn
from minitensor import to_tensor as t
from minitensor.nn.functional import scaled_dot_product_attention as attend
from minitensor.ops.nn import attention

pytestmark = pytest.mark.filterwarnings("error")

random = np.random.default_rng(0)
Q, K, V = (random.standard_normal((2, length, 4, 8)) for length in (3, 5, 5))
BIAS = random.standard_normal((2, 1, 3, 5))
SEEN = np.arange(5) != np.arange(3)[:, None]


def reference(q, k, v, mask=0, scale=8**-0.5):
    k, v = (x.repeat(q.shape[2] // x.shape[2], 2) for x in (k, v))
    powers = np.exp(np.einsum("bqhd,bkhd->bhqk", q, k) * scale + mask)
    return np.einsum("bhqk,bkhd->bqhd", powers / powers.sum(-1, keepdims=True), v)


CASES = [
    ((Q, K, V), {}, reference(Q, K, V)),
    ((Q, K, V, BIAS), {"scale": 0.2}, reference(Q, K, V, BIAS, 0.2)),
    ((Q, K, V, SEEN), {}, reference(Q, K, V, np.where(SEEN, 0, -np.inf))),
    ((Q, K, V), {"is_causal": True}, reference(Q, K, V, np.where(np.tri(3, 5), 0, -np.inf))),
    ((Q, K[:, :, :2], V[:, :, :2]), {}, reference(Q, K[:, :, :2], V[:, :, :2])),
    ((Q[0], K[0], V[0]), {"dropout_p": 0.5, "training": False}, reference(Q, K, V)[0]),
    ((Q[:0], K[:0], V[:0]), {}, Q[:0]),
]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float16", 4e-3), ("bfloat16", 3e-2)])
@pytest.mark.parametrize("device", ["gpu", "cpu"])
@pytest.mark.parametrize(("arrays", "options", "expected"), CASES)
def test_values(arrays, options, expected, device, dtype, tolerance):
    with paddle.device.simulate(device):
        result = attend(*(t(a, dtype if a.dtype != bool else None) for a in arrays), **options)
    assert (result.dtype, result.shape) == (getattr(paddle, dtype), expected.shape)
    np.testing.assert_allclose(np.asarray(result), expected, atol=tolerance)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(("arrays", "options", "_"), [*CASES[:6], ((Q, K, V), {"dropout_p": 0.5}, None)])
def test_gradients(arrays, options, _, fused, monkeypatch):
    monkeypatch.setattr(attention, "_has_kernel", lambda *_: fused)  # finite differences need float64

    def function(*tensors):
        paddle.seed(0)
        return attend(*tensors, **options)

    check_gradients(function, *arrays)


@pytest.mark.parametrize(
    ("device", "features", "finite"),
    [("gpu", 8, True), ("npu", 8, True), ("gpu", 6, False), ("cpu", 8, False)],
)
def test_only_the_fused_kernel_survives_scores_beyond_float16(device, features, finite):
    with paddle.device.simulate(device):
        x = paddle.full([1, 2, 1, features], 300, "float16")
        assert attend(x, x, x).isfinite().all().item() == finite


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_causal_masking_raises_no_overflow_flag(dtype):
    with paddle.device.simulate("ascend910b-saturate"):
        q, k, v = (t(x, dtype, stop_gradient=False) for x in (Q, K, V))
        attend(q, k, v, is_causal=True).sum().backward()
        assert not paddle.device.get_float_status()
        assert not v.grad[:, 3:].any()


def test_the_fused_kernel_reads_three_mask_axes_as_lacking_heads():
    result = attend(*(t(x, "float16") for x in (Q, K, V, BIAS[:, 0])))
    np.testing.assert_allclose(result.numpy(), reference(Q, K, V, BIAS), atol=4e-3)


def test_a_mask_and_causality_both_apply():
    with pytest.warns(paddle.UpstreamWarning, match="ignores attn_mask"):
        result = attend(t(Q), t(K), t(V), t(BIAS), is_causal=True)
    np.testing.assert_allclose(result.numpy(), reference(Q, K, V, np.where(np.tri(3, 5), BIAS, -np.inf)))


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: attend(t(Q), t(K), t(Q)), ValueError, "one length"),
        (lambda: attend(t(Q[0, 0]), t(K[0, 0]), t(V[0, 0])), ValueError, "batch, length, heads"),
        (lambda: attend(t(Q), t(K[:, :, :3]), t(V[:, :, :3])), ValueError, "heads"),
        (lambda: attend(t(Q), t(K[:, :, :2]), t(V[:, :, :2]), enable_gqa=False), ValueError, "heads"),
        (lambda: attend(t(Q), t(K), t(V), t(SEEN.T)), ValueError, "must broadcast"),
        (lambda: attend(t(Q), t(K), t(V), t(SEEN, "int64")), TypeError, "bools or floats"),
        (lambda: nn.MultiHeadAttention(5, 2), ValueError, "divisible"),
        (lambda: nn.MultiHeadAttention(4, 2)(paddle.ones([3, 4])), ValueError, "batch, length"),
        (lambda: nn.MultiHeadAttention(4, 2)(paddle.ones([1, 3, 4]), cache=()), TypeError, "gen_cache"),
        (lambda: nn.TransformerEncoderLayer(4, 2, 8, activation="rleu"), ValueError, "activation"),
        (lambda: nn.TransformerEncoderLayer(4, 2, 8, bias_attr=[False] * 3), ValueError, "list of 2"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


SOURCE, TARGET = random.standard_normal((2, 5, 16)), random.standard_normal((2, 3, 16))


def linear(layer, x):
    return x @ layer.weight.numpy() + layer.bias.numpy()


def multi_head(layer, x, memory, mask=0):
    parts = linear(layer.q_proj, x), linear(layer.k_proj, memory), linear(layer.v_proj, memory)
    heads = [part.reshape(2, -1, 2, 8) for part in parts]
    return linear(layer.out_proj, reference(*heads, mask).reshape(x.shape))


@pytest.mark.parametrize("mask", [SEEN, SEEN.astype("int32"), np.where(SEEN, 0, -np.inf).astype("float32")])
def test_multi_head_attention(mask):
    layer = nn.MultiHeadAttention(16, 2, need_weights=True, bias_attr=nn.initializer.Normal()).double()
    out, weights = layer(t(TARGET), t(SOURCE), t(SOURCE), t(mask))
    np.testing.assert_allclose(out.numpy(), multi_head(layer, TARGET, SOURCE, np.where(SEEN, 0, -np.inf)))
    assert ((weights.numpy() > 0) == SEEN).all()


@pytest.mark.parametrize("before", [False, True])
def test_transformer(before):
    model = nn.Transformer(16, 2, 2, 2, 8, normalize_before=before).double().eval()

    def norm(x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

    def block(layer, x, memory=None):
        steps = [lambda x: multi_head(layer.self_attn, x, x)]
        steps += [] if memory is None else [lambda x: multi_head(layer.cross_attn, x, memory)]
        steps += [lambda x: linear(layer.linear2, linear(layer.linear1, x).clip(0))]
        for step in steps:
            x = x + step(norm(x)) if before else norm(x + step(x))
        return x

    memory, out = SOURCE, TARGET
    for layer in model.encoder.layers:
        memory = block(layer, memory)
    for layer in model.decoder.layers:
        out = block(layer, out, norm(memory))
    np.testing.assert_allclose(model(t(SOURCE), t(TARGET)).numpy(), norm(out), atol=1e-9)
    check_gradients(model, SOURCE, TARGET)


def test_stacked_layers_start_from_different_weights():
    first, second = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, 0.3), 2).layers
    assert second.dropout1.p == 0.3
    assert not paddle.allclose(first.linear1.weight, second.linear1.weight)


@pytest.mark.parametrize(("part", "memory"), [("encoder", ()), ("decoder", (t(SOURCE),))])
def test_decoding_with_a_cache_equals_one_masked_pass(part, memory):
    model = nn.Transformer(16, 2, 2, 2, 8).double().eval()
    stack = getattr(model, part)
    whole = stack(t(TARGET), *memory, model.generate_square_subsequent_mask(3))
    cache = stack.gen_cache(t(SOURCE))
    for i in range(3):
        out, cache = stack(t(TARGET[:, i : i + 1]), *memory, cache=cache)
        np.testing.assert_allclose(out.numpy()[:, 0], whole.numpy()[:, i], atol=1e-9)
