"""Layers, initializers, attention and clipping: the same lines run here and in real Paddle."""

import collections
import functools
import inspect
import math
import warnings

import numpy as np
import pytest

import minitensor

real = pytest.importorskip("paddle")

nn = minitensor.nn
CLASSES = """Layer Sequential LayerList LayerDict ParameterList ParameterDict Linear Embedding Dropout
    Dropout2D Dropout3D Flatten Unflatten Identity CosineSimilarity MultiHeadAttention TransformerEncoderLayer
    TransformerEncoder TransformerDecoderLayer TransformerDecoder Transformer ClipGradByGlobalNorm
    ClipGradByNorm ClipGradByValue""".split()  # noqa: SIM905
FUNCTIONS = [*minitensor.ops.nn.dense.__all__, "scaled_dot_product_attention"]
NAMES = ["ParamAttr", "create_parameter", *(f"nn.{name}" for name in CLASSES)]
NAMES += [f"nn.functional.{name}" for name in FUNCTIONS]
NAMES += [
    f"nn.{part}.{name}" for part in ("init", "initializer", "utils") for name in getattr(nn, part).__all__
]
NAMES += [
    f"nn.{owner}.{name}"
    for owner in CLASSES
    for name, _ in inspect.getmembers(getattr(nn, owner), inspect.isfunction)
    if name[0] != "_"
    and name not in ("npu", "state_dict")  # ours alone; and (*args, **kwargs) in Paddle
    and (owner == "Layer" or name == "forward" or not hasattr(nn.Layer, name))
]


@pytest.mark.parametrize("name", NAMES)
def test_signature(name):
    def parameters(paddle):
        signature = inspect.signature(functools.reduce(getattr, name.split("."), paddle))
        return [
            (p.name, p.kind, getattr(p.default, "__name__", p.default)) for p in signature.parameters.values()
        ]

    assert parameters(minitensor) == parameters(real)


def run(paddle, source):
    """The value of the last of some statements, with names counted afresh and the same random arrays."""
    random = np.random.default_rng(0)

    def T(*shape):
        return paddle.to_tensor(random.standard_normal(shape).astype("float32"), stop_gradient=False)

    def filled(layer):
        layer.set_state_dict({key: T(*value.shape) * 0.3 for key, value in layer.state_dict().items()})
        return layer

    def with_grads(out, *inputs):
        return [out, *paddle.grad([(out * T(*out.shape)).sum()], list(inputs))]

    def initialized(initializer, *shape):
        return paddle.create_parameter(shape, "float32", default_initializer=initializer)

    def pairs():
        attrs = [paddle.ParamAttr(need_clip=clip) for clip in (True, False, True)]
        return [(paddle.create_parameter([3], "float32", attr=attr), T(3).detach() * 3) for attr in attrs]

    def trained():
        layer = filled(paddle.nn.Linear(3, 2))
        (layer(T(4, 3)) ** 2).sum().backward()
        return layer

    names = {"nn": paddle.nn, "F": paddle.nn.functional, "I": paddle.nn.initializer, "t": paddle.to_tensor}
    names |= locals() | {"np": np, "OrderedDict": collections.OrderedDict, "inf": math.inf}
    *statements, last = source.split("; ")
    with paddle.utils.unique_name.guard(), warnings.catch_warnings(action="ignore"):
        exec("\n".join(statements), names)
        return eval(last, names)


def outline(layer):
    def listed(pairs):
        return [(key, t.name, list(t.shape), str(t.dtype), t.stop_gradient) for key, t in pairs]

    tree = [(name, sublayer.full_name()) for name, sublayer in layer.named_sublayers(include_self=True)]
    buffers = [name for name, _ in layer.named_buffers()]
    return repr(layer), tree, list(layer.state_dict()), listed(layer.named_parameters()), buffers


@pytest.mark.parametrize(
    "source",
    [
        "nn.Linear(2, 3, name='fc')",
        "nn.Linear(2, 3, paddle.ParamAttr(name='w', trainable=False), False)",
        "nn.Linear(2, 3, I.Normal(), 'b').to(dtype='float64')",
        "nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 3)).half().float(excluded_layers=nn.Sequential)",
        "nn.Embedding(5, 3, padding_idx=-1, sparse=True, name='e')",
        "nn.Embedding(5, 3, _freeze=True, dtype='float64')",
        "nn.Embedding(2, 3, _weight=T(2, 3))",
        "nn.Sequential(nn.Dropout(0.1, name='d'), nn.Dropout2D(), nn.Dropout3D(0.2), nn.Identity(1))",
        "nn.Sequential(('a', nn.Flatten()), ('b', nn.Unflatten(1, [2])), ('c', nn.CosineSimilarity(dim=2)))",
        "nn.Sequential(OrderedDict(a=nn.Linear(1, 1), b=nn.ReLU())).append(nn.Linear(1, 2))[1:]",
        "s = nn.Sequential(nn.ReLU(), nn.Tanh(), nn.Linear(1, 1)); del s[0]; s[1] = nn.Silu(); s",
        "nn.Sequential(nn.ReLU(), nn.Linear(1, 1)).insert(-1, nn.Tanh()).extend([nn.Linear(1, 2)])",
        "a = nn.Linear(1, 1); nn.Sequential(a, nn.Sequential(a, nn.ReLU()), a)",
        "s = nn.LayerList([nn.ReLU(), None, nn.Linear(1, 1)]); s.insert(0, nn.Tanh()); s.pop(1); s + s[:1]",
        "d = nn.ModuleDict(modules={'b': nn.ReLU()}); d.update([('a.x', nn.Linear(1, 1))]); d",
        "nn.ParameterList([paddle.create_parameter([2], 'float32', is_bias=b) for b in (False, True)])",
        "nn.ParameterDict({'a': paddle.create_parameter([], 'float64', name='scale')})",
        "m = nn.Layer('scope'); m.a = T(1); m.register_buffer('b', T(1)); m.c = m.create_parameter([1]); m",
        "type('My2DNetV2HTTPBlock_x', (nn.Layer,), {'extra_repr': lambda self: 'a\\nb'})()",
        "m = type('A', (nn.Layer,), {'extra_repr': lambda self: 'a\\nb'})(); m.x = nn.ReLU(); m",
        "nn.MultiHeadAttention(4, 2, kdim=3, bias_attr=False)",
        "nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, act_dropout=0.3), 2)",
        "nn.Transformer(4, 2, 2, 2, 8)",
        "nn.Transformer(4, 2, 1, 1, 8, bias_attr=[False, True])",
        "nn.Transformer(4, 2, 1, 1, 8, bias_attr=[True, False, True], weight_attr=[None])",
        "nn.utils.weight_norm(nn.Linear(2, 3), dim=1)",
        "nn.utils.remove_weight_norm(nn.utils.weight_norm(nn.Linear(2, 3), dim=None))",
    ],
)
def test_names_keys_and_repr(source):
    assert outline(run(minitensor, source)) == outline(run(real, source))


def assert_same(ours, theirs):
    if isinstance(theirs, real.Tensor):
        assert (ours.shape, str(ours.dtype)) == (list(theirs.shape), str(theirs.dtype))
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=2e-4, atol=2e-5)
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert ours == theirs


ATTEND = "q, k, v = T(2, 3, 4, 8), T(2, 5, {0}, 8), T(2, 5, {0}, 6); f = F.scaled_dot_product_attention; "
SEQUENCES = "x, y = T(2, 3, 4), T(2, 5, 4); "


@pytest.mark.parametrize(
    "source",
    [
        "x, w, b = T(2, 5, 3), T(3, 4), T(4); with_grads(F.linear(x, w, b), x, w, b)",
        "w = T(4, 3); with_grads(F.embedding(t([[1, 3], [1, 0]]), w, padding_idx=-1), w)",
        "w = T(4, 3); with_grads(F.embedding(t([1, 3, 1, 1]), w, scale_grad_by_freq=True), w)",
        "w = T(4, 3).detach(); F.embedding(t([0, 2, 2]), w, max_norm=1.0, norm_type=1.0), w",
        "F.embedding(t(2, 'int32'), T(4, 3))",
        "F.dropout(T(2, 3), 0.3, training=False, mode='downscale_in_infer'), F.dropout(T(3), 1.0)",
        "F.one_hot(t([[1, 2], [0, 4]])), F.one_hot(t(1), t(3))",
        "x = T(2, 3); with_grads(F.label_smooth(x, epsilon=0.2), x), F.label_smooth(x, T(1, 3))",
        "a, b = T(2, 3, 4), T(3, 1); with_grads(F.cosine_similarity(a, b, -1), a, b)",
        "nn.Unflatten(-2, [-1, 2])(T(2, 6, 3)), nn.Flatten(0, 1)(T(2, 3, 4))",
        ATTEND.format(4) + "with_grads(f(q, k, v), q, k, v)",
        ATTEND.format(2) + "with_grads(f(q, k, v, is_causal=True, scale=0.7), q, k, v)",
        ATTEND.format(1) + "m = T(2, 1, 3, 5); with_grads(f(q, k, v, m), m), f(q, k, v, T(3, 5) > -1)",
        ATTEND.format(4) + "f(q[0], k[0], v[0], T(4, 3, 5), dropout_p=0.5, training=False)",
        SEQUENCES + "filled(nn.MultiHeadAttention(4, 2, need_weights=True))(x, y, y, T(3, 5) > -1)",
        SEQUENCES + "m = filled(nn.MultiHeadAttention(4, 2)); m(y, cache=m(x, cache=m.gen_cache(x))[1])",
        SEQUENCES + "m = filled(nn.MultiHeadAttention(4, 2)); m(x, cache=m.gen_cache(y, y, m.StaticCache))",
        SEQUENCES + "m = filled(nn.TransformerEncoderLayer(4, 2, 8, 0, 'gelu')); m(x, None, m.gen_cache(x))",
        SEQUENCES + "m = filled(nn.Transformer(4, 2, 2, 2, 8, 0.0)); "
        "with_grads(m(y, x, tgt_mask=m.generate_square_subsequent_mask(3)), x, y, *m.parameters())",
        SEQUENCES + "m = filled(nn.Transformer(4, 2, 1, 2, 8, 0.0, normalize_before=True)); "
        "m(y, x, t([1, 1, 0, 1, 1]), None, T(3, 5)), m.decoder(x, y, cache=m.decoder.gen_cache(y))",
        "initialized(I.Bilinear(), 2, 1, 4, 4), initialized(I.Bilinear(), 1, 2, 3, 3)",
        "initialized(I.Dirac(2), 6, 2, 3, 4), initialized(I.Dirac(), 2, 3, 2)",
        "initialized(I.Assign([[1, 2, 3]]), 3), initialized(I.Constant(0.1), 2)",
        "[I.calculate_gain(name, 0.3) for name in ('tanh', 'relu', 'leaky_relu', 'selu')]",
        "x = T(2, 3); nn.init.eye_(x), x",
        "[g for _, g in nn.ClipGradByGlobalNorm(1.5)(pairs())], str(nn.ClipGradByGlobalNorm(1.5))",
        "[g for _, g in nn.ClipGradByNorm(2.5)(pairs())], str(nn.ClipGradByNorm(2.5))",
        "[g for _, g in nn.ClipGradByValue(1, -0.5)(pairs())], str(nn.ClipGradByValue(1))",
        *(
            f"m = trained(); nn.utils.clip_grad_norm_(m.parameters(), 0.5, {p}), m.weight.grad"
            for p in (0, 1, 2, "inf")
        ),
        "m = trained(); nn.utils.clip_grad_value_(m.parameters(), 0.5), m.weight.grad",
        "p = trained().parameters(); "
        "nn.utils.vector_to_parameters(T(9), p), nn.utils.parameters_to_vector(p)",
        *(
            f"m = nn.utils.weight_norm(trained(), dim={dim}); "
            "m.weight_g, with_grads(m(T(2, 3)), m.weight_g, m.weight_v)"
            for dim in (0, 1, -1, None)
        ),
        *(
            f"m = nn.utils.spectral_norm({layer}, n_power_iterations=2); "
            f"m.weight_orig.set_value(T({shape})); "
            "m.weight_u.set_value(T(*m.weight_u.shape)); m.bias.set_value(T(*m.bias.shape)); "
            f"sorted(m.state_dict()), with_grads(m({x}) + m({x}), m.weight_orig), m.weight_u, m.weight_v"
            for layer, shape, x in [
                ("nn.Linear(3, 2)", "3, 2", "T(4, 3)"),
                ("nn.Conv1D(2, 3, 2)", "3, 2, 2", "T(1, 2, 4)"),
                ("nn.Conv1DTranspose(2, 3, 2)", "2, 3, 2", "T(1, 2, 4)"),
            ]
        ),
        "nn.Linear(2, 2).set_state_dict({'weight': T(3), 'other': T(1)})",
        "nn.Linear(1, 1).load_state_dict({'weight': T(1, 1)}, strict=False).missing_keys",
        "[(key, value.stop_gradient) for key, value in nn.Linear(1, 1).state_dict(prefix='a.').items()]",
    ],
)
def test_values(source):
    assert_same(run(minitensor, source), run(real, source))


@pytest.mark.parametrize("shape", ["100, 300", "40, 30, 5, 5", "30000"])
@pytest.mark.parametrize(
    "initializer",
    [
        "None",
        "I.Normal(1.0, 3.0)",
        "I.Uniform(-2.0, 1.0)",
        "I.TruncatedNormal(std=0.02)",
        "I.TruncatedNormal(1.0, 2.0, 0.0, 4.0)",
        "I.XavierNormal(fan_out=7, gain=2.0)",
        "I.KaimingNormal(mode='fan_out')",
        "I.KaimingUniform(None, 0.5, 'leaky_relu')",
    ],
)
def test_distributions(initializer, shape):
    def quantiles(paddle):
        paddle.seed(1)
        return np.quantile(
            run(paddle, f"initialized({initializer}, {shape})").numpy(), [0.02, 0.3, 0.7, 0.98]
        )

    theirs = quantiles(real)
    np.testing.assert_allclose(quantiles(minitensor), theirs, atol=0.025 * np.ptp(theirs))


def test_paddles_astype_casts_nothing():
    """This is why `Layer.astype` warns."""
    assert real.nn.Linear(1, 1).astype("float64").weight.dtype == real.float32
