"""Activations, losses and norms against real Paddle: values, gradients, signatures and layers."""

import inspect
import re

import numpy as np
import pytest

import minitensor
from minitensor.nn import _activation, _loss, _norm
from minitensor.ops.nn import activations, losses, normalization, top_level

real = pytest.importorskip("paddle")

pytestmark = pytest.mark.filterwarnings("ignore:When training", "ignore:(?s).*deprecated")

random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape).astype("float32")


def probabilities(*shape):
    values = random.uniform(0.1, 1, shape).astype("float32")
    return values / values.sum(-1, keepdims=True)


def observe(paddle, expr, arrays):
    """The result, each float input's gradient (zero if it gets none), and the inputs afterwards."""
    tensors = {name: paddle.to_tensor(array) for name, array in arrays.items()}
    varied = [tensor for name, tensor in tensors.items() if name in "xywb"]
    for tensor in varied:
        tensor.stop_gradient = False
    out = eval(expr, {"paddle": paddle, "nn": paddle.nn, "F": paddle.nn.functional}, tensors)
    weights = np.cos(np.arange(np.prod(list(out.shape), dtype=int))).reshape(list(out.shape))
    (out * paddle.to_tensor(weights).astype(out.dtype)).sum().backward()
    grads = [paddle.zeros_like(tensor) if tensor.grad is None else tensor.grad for tensor in varied]
    return [tensor.numpy() for tensor in (out, *grads, *tensors.values())]


def assert_agree(expr, **arrays):
    arrays = {name: array for name, array in arrays.items() if re.search(rf"\b{name}\b", expr)}
    for ours, theirs in zip(observe(minitensor, expr, arrays), observe(real, expr, arrays), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=2e-5, strict=True)


# ---- Activations

PLAIN = """relu relu6 leaky_relu elu selu celu gelu silu swish mish sigmoid log_sigmoid tanh hardswish
hardsigmoid hardtanh softplus softsign tanhshrink softmax log_softmax"""
ACTIVATIONS = [
    *(f"F.{name}(x)" for name in PLAIN.split()),
    *["F.leaky_relu(x, 2.0)", "F.elu(x, 0.5)", "F.celu(x, 2.0)", "F.selu(x, 1.5, 0.5)", "F.gelu(x, True)"],
    *["F.gelu(input=x, approximate='tanh')", "F.hardsigmoid(x, 0.25, 0.25)", "F.hardtanh(x, -3.0, 2.0)"],
    *["F.softplus(x, 2.0, 2.0)", "F.relu_(x * 1)", "F.silu(x * 1, True)", "F.softmax(x, 0, 'float64')"],
    *["F.prelu(x, paddle.full([1], 0.3))", "nn.PReLU()(x)", "nn.Hardsigmoid()(x)", "nn.SELU(2.0, 3.0)(x)"],
]
INPUTS = {
    "corners": np.array([-6, -3, -1, 0, 1, 2, 3, 6], "float32"),
    "random": normal(3, 4) * 4,
    "0-d": np.array(-0.5, "float32"),
    "empty": normal(0, 3),
}


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("expr", ACTIVATIONS)
def test_activation(expr, kind):
    assert_agree(expr, x=INPUTS[kind])


@pytest.mark.parametrize(
    "expr",
    [
        *(f"F.{name}(x.transpose([2, 0, 1])[::2])" for name in PLAIN.split()),
        *[
            "F.softmax(x, 1)",
            "F.softmax(input=x, dim=0)",
            "F.log_softmax(x, -2)",
            "F.glu(x)",
            "F.glu(x, dim=0)",
        ],
        *["F.prelu(x, w)", "F.prelu(x, b, 'NLC')", "F.prelu(x, w[0])", "nn.GLU(dim=0)(input=x)"],
    ],
)
def test_activation_along_axes(expr):
    assert_agree(expr, x=normal(2, 3, 4), w=normal(3), b=normal(4))


@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (2, 3, 4), (2, 3, 4, 5)])
def test_default_axis_of_top_level_softmax(shape):
    x = normal(*shape)
    ours = top_level.softmax(minitensor.to_tensor(x))
    np.testing.assert_allclose(ours.numpy(), real.softmax(real.to_tensor(x)).numpy(), rtol=1e-5)


# ---- Losses

LOSS_INPUTS = {
    "x": normal(5, 4) * 2,
    "y": probabilities(5, 4),
    "w": probabilities(4) * 4,
    "b": normal(2, 4, 3),
    "hard": np.array([0, 3, 1, 1, 2]),
    "padded": np.array([0, -100, 1, -100, 2]),
    "grid": np.array([[0, 3, 1], [1, -100, 2]]),
    "soft": probabilities(5, 4),
}
LOSSES = [
    *(
        f"F.cross_entropy({arguments}, reduction=R)"
        for arguments in [
            *["x, hard", "x, hard[:, None]", "x, hard.astype('int32')"],
            *["x, padded", "x, hard, ignore_index=1", "x, hard * 0, ignore_index=0", "x[0], hard[1]"],
            *[
                "x, hard, w",
                "x, padded, w",
                "x, hard, w, 1",
                "x, hard, w.astype('float64')",
                "x, target=hard",
            ],
            *[
                "b, grid, axis=1",
                "b, grid[:, None], axis=1",
                "b, grid, w, axis=1",
                "b.transpose([0, 2, 1]), grid",
            ],
            *["x, y, soft_label=True", "x, soft, w, soft_label=True", "x, hard, label_smoothing=0.2"],
            *[
                "x, soft, label_smoothing=0.2",
                "x, hard, w, label_smoothing=0.2",
                "y, hard, use_softmax=False",
            ],
            *[
                "y, soft, soft_label=True, use_softmax=False",
                "x[:0], hard[:0]",
                "x[:0], hard[:0], ignore_index=1",
            ],
            "x, hard, soft_label=True, label_smoothing=0.1",
        ]
    ),
    *(
        f"F.nll_loss({arguments}, reduction=R)"
        for arguments in [
            *["x, hard", "x, hard[:, None]", "x, padded", "x, padded, w", "x, hard * 0, ignore_index=0"],
            *["b, grid", "b, grid, w", "b[..., None], grid[..., None]"],
        ]
    ),
    *(
        f"F.{name}({arguments}, reduction=R)"
        for name in ("mse_loss", "l1_loss", "smooth_l1_loss", "kl_div", "binary_cross_entropy_with_logits")
        for arguments in ("x, y", "x.T, y.T", "x[0, 0], y[0, 0]")
    ),
    *["F.mse_loss(x, w, R)", "F.l1_loss(x, w, R)", "F.mse_loss(x[:0], y[:0], R)", "F.kl_div(x, y, R, True)"],
    *["F.smooth_l1_loss(x, y, R, 2.0)", "F.smooth_l1_loss(x, y, R, 0.5, False)", "F.kl_div(x, y - 0.2, R)"],
    *["F.kl_div(x, y.astype('float64'), R)", "F.binary_cross_entropy(y, soft, w, R)"],
    *["F.binary_cross_entropy(F.hardsigmoid(x * 2), soft, reduction=R)"],
    *["F.binary_cross_entropy_with_logits(x * 30, y, w, R, soft[0])"],
    *["F.binary_cross_entropy_with_logits(x[:, 0], padded.astype('float32'), reduction=R)"],
    *["nn.CrossEntropyLoss(w, 1, R, axis=1)(x, target=hard)", "nn.NLLLoss(w, 1, R)(x, hard)"],
    *["nn.CrossEntropyLoss(None, -100, R, True, -1, False, 0.1)(y, soft)"],
    *["nn.MSELoss(R)(x, y)", "nn.L1Loss(R)(x, y)", "nn.SmoothL1Loss(R, 2.0, False)(x, target=y)"],
    *[
        "nn.KLDivLoss(R, True)(x, y)",
        "nn.BCELoss(w, R)(y, soft)",
        "nn.BCEWithLogitsLoss(w, R, soft[0])(x, y)",
    ],
]


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("expr", LOSSES)
def test_loss(expr, reduction):
    assert_agree(re.sub(r"\bR\b", repr(reduction), expr), **LOSS_INPUTS)


@pytest.mark.parametrize(
    "expr",
    [
        *[
            "F.square_error_cost(x, y)",
            "F.kl_div(x, y, 'batchmean')",
            "F.kl_div(x[0, 0], y[0, 0], 'batchmean')",
        ],
        *["F.softmax_with_cross_entropy(x, padded[:, None])", "F.softmax_with_cross_entropy(x, soft, True)"],
        "F.softmax_with_cross_entropy(b, grid[:, None], axis=1)",
        *["F.log_loss(y[:, :1], soft[:, :1])", "F.log_loss(y[:, :1].round(), soft[:, :1], 0.1)"],
        "F.softmax_with_cross_entropy(x, hard[:, None], return_softmax=True)[1].detach() * x",
    ],
)
def test_other_losses(expr):
    assert_agree(expr, **LOSS_INPUTS)


# ---- Norms

NORMS = [
    *(
        f"F.batch_norm({x}, m, v, w, b, {options})"
        for x in ("x", "x[:, :, 0]", "x[:, :, 0, 0]", "x.transpose([0, 3, 2, 1])", "x[:0]")
        for options in ("True", "False", "True, 0.5, 0.1")
    ),
    *(
        f"F.batch_norm(x, m, v, w, b, {training}, data_format='NHWC', use_global_stats={fixed})"
        for training, fixed in [(True, None), (True, True), (True, False), (False, None), (False, True)]
    ),
    *["F.batch_norm(x, m, v, training=True)", "F.batch_norm(x[:1, :, 0, 0], m, v, m + 1, v * 2, True)"],
    *[
        "F.layer_norm(x, 4, w, b)",
        "F.layer_norm(x, (2, 4))",
        "F.layer_norm(input=x, normalized_shape=[4], eps=5e-4)",
    ],
    *[
        "F.layer_norm(x[..., :2], [2, 2], w, b)",
        "F.layer_norm(x, 4, None, b)",
        "F.layer_norm(x[:0], 4, w, b)",
    ],
    *["F.group_norm(x, 2, 0.1, w, b)", "F.group_norm(x, 2, w, b, 0.1)", "F.group_norm(x, 1, w, eps=0.1)"],
    *["F.group_norm(x, 2, weight=w, bias=b, data_format='NHWC')", "F.group_norm(x[:, :, 0], 2, w)"],
    *["F.instance_norm(x, weight=w, bias=b)", "F.instance_norm(x[:, :, 0], m, v, eps=0.1)"],
    *[
        "F.normalize(x)",
        "F.normalize(x, 1, -1)",
        "F.normalize(x, 3, dim=0)",
        "F.normalize(x, eps=9.0)",
        "F.normalize(x, float('inf'))",
    ],
]


@pytest.mark.parametrize("expr", NORMS)
def test_norm(expr):
    assert_agree(expr, x=normal(3, 4, 2, 4) + 1, w=normal(4), b=normal(4), m=normal(4), v=probabilities(4))


# ---- Signatures and layers

FUNCTIONS = [*activations.__all__, *losses.__all__, *normalization.__all__]
LAYERS = [*_activation.__all__, *_loss.__all__, *_norm.__all__]


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_signature(name):
    assert parameters(getattr(minitensor.nn.functional, name)) == parameters(
        getattr(real.nn.functional, name)
    )


@pytest.mark.parametrize("name", LAYERS)
def test_layer_signature(name):
    ours, theirs = getattr(minitensor.nn, name), getattr(real.nn, name)
    assert parameters(ours.__init__) == parameters(theirs.__init__)
    assert parameters(ours.forward) == parameters(theirs.forward)


def build(paddle, expr):
    with paddle.utils.unique_name.guard():
        return eval(expr, vars(paddle.nn) | {"paddle": paddle, "Attr": paddle.ParamAttr})


def summary(layer):
    state = layer.state_dict().items()
    entries = [(key, p.name, list(p.shape), str(p.dtype), p.stop_gradient) for key, p in state]
    return repr(layer), layer.full_name(), layer.training, entries


NORM_LAYERS = {  # and the shape of an input
    "BatchNorm(4)": (3, 4, 2),
    "BatchNorm(4, 'relu', True, 0.5, 0.1, moving_mean_name='m', moving_variance_name='v')": (3, 4),
    "BatchNorm(4, 'hard_sigmoid', param_attr=False, data_layout='NHWC', use_global_stats=True)": (3, 2, 2, 4),
    "BatchNorm(4, 'hard_swish', trainable_statistics=True, bias_attr=False)": (3, 4, 2, 2),
    "BatchNorm1D(4)": (3, 4),
    "BatchNorm1D(4, 0.5, data_format='NLC', name='given')": (3, 2, 4),
    "BatchNorm2D(4, weight_attr=False, bias_attr=False)": (3, 4, 2, 2),
    "BatchNorm2D(4, weight_attr=Attr('w', trainable=False), use_global_stats=False)": (3, 4, 2, 2),
    "BatchNorm3D(4, data_format='NDHWC')": (3, 2, 2, 2, 4),
    "LayerNorm([2, 4])": (3, 2, 4),
    "LayerNorm(4, eps=5e-4, bias=False)": (3, 4),
    "LayerNorm(4, elementwise_affine=False)": (3, 4),
    "GroupNorm(2, 4, bias_attr=Attr(learning_rate=0.0))": (3, 4, 2),
    "GroupNorm(2, 4, affine=False, data_format='NHWC')": (3, 2, 2, 4),
    "InstanceNorm1D(4, 0.1)": (3, 4, 5),
    "InstanceNorm2D(4, weight_attr=False, bias_attr=False)": (3, 4, 2, 2),
    "InstanceNorm3D(4)": (3, 4, 2, 2, 2),
}


@pytest.mark.parametrize(
    "expr",
    [
        *(f"{name}()" for name in (*_activation.__all__, *_loss.__all__)),
        *(f"{name}(name='given')" for name in _activation.__all__),
        *["PReLU(3, 0.5, Attr('slope'), 'NHWC')", "CrossEntropyLoss(paddle.ones([2]))"],
        *[
            "LayerNorm(2, dtype='float64')",
            "BatchNorm(2, dtype='float16')",
            "SyncBatchNorm(2, weight_attr=False)",
        ],
        "SyncBatchNorm.convert_sync_batchnorm(Sequential(Sequential(BatchNorm1D(2)), BatchNorm(2)))",
        *NORM_LAYERS,
    ],
)
def test_repr_names_and_state(expr):
    assert summary(build(minitensor, expr)) == summary(build(real, expr))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize(
    "expr",
    ["BatchNorm(2)", "BatchNorm2D(2)", "LayerNorm(2)", "GroupNorm(1, 2)", "InstanceNorm2D(2)", "PReLU()"],
)
def test_parameters_under_another_default_dtype(expr, dtype):
    found = []
    for paddle in minitensor, real:
        paddle.set_default_dtype(dtype)
        try:
            found.append(summary(build(paddle, expr)))
        finally:
            paddle.set_default_dtype("float32")
    assert found[0] == found[1]


@pytest.mark.parametrize("expr", NORM_LAYERS)
def test_norm_layer_in_training_then_in_eval(expr):
    batches, found = [normal(*NORM_LAYERS[expr]) * 2 + 1 for _ in range(3)], []
    for paddle in minitensor, real:
        layer = build(paddle, expr)
        outputs = [layer(paddle.to_tensor(batch)) for batch in batches[:2]]
        layer.eval()
        outputs.append(layer(paddle.to_tensor(batches[2])))
        found.append([tensor.numpy() for tensor in (*outputs, *layer.state_dict().values())])
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)
