"""Linear, embedding, dropout and labels."""

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import nn
from minitensor import to_tensor as t
from minitensor.nn import functional as F

pytestmark = pytest.mark.filterwarnings("error")

random = np.random.default_rng(0)
X, W, B = (random.standard_normal(shape) for shape in [(2, 5, 4), (4, 3), (3,)])
IDS = np.array([[1, 3, 1], [0, 1, 3]])


def seeded_dropout(x, **options):
    paddle.seed(0)
    return F.dropout(x, 0.3, **options)


@pytest.mark.parametrize(
    ("function", "arrays", "expected"),
    [
        (F.linear, (X, W, B), X @ W + B),
        (F.linear, (X[0, 0], W), X[0, 0] @ W),
        (F.embedding, (IDS, W), W[IDS]),
        (F.embedding, (np.array(2, "int32"), W), W[2]),
        (F.embedding, (IDS[:0], W), W[IDS[:0]]),
        (F.embedding, (IDS, W, -1), W[IDS] * (IDS != 3)[..., None]),
        (F.embedding, (np.array(3), W, 3), np.zeros(3)),
        (lambda x: F.dropout(x, 0.25, training=False, mode="downscale_in_infer"), (X,), X * 0.75),
        (lambda x: F.dropout(x, 0.25, training=False), (X,), X),
        (lambda x: F.dropout(x, 1), (X,), X * 0),
        (F.label_smooth, (W,), 0.9 * W + 0.1 / 3),
        (lambda x: F.label_smooth(x, t(B[None]), 0.5), (W,), (W + B) / 2),
        (nn.CosineSimilarity(), (W, B), W @ B / np.linalg.norm(W, axis=1) / np.linalg.norm(B)),
        (nn.Flatten(), (X,), X.reshape(2, 20)),
        (nn.Unflatten(-1, [-1, 2]), (X,), X.reshape(2, 5, 2, 2)),
    ],
)
def test_values_and_gradients(function, arrays, expected):
    result = function(*(t(a) if isinstance(a, np.ndarray) else a for a in arrays))
    np.testing.assert_allclose(result.numpy(), expected, strict=True)
    check_gradients(function, *arrays)


@pytest.mark.parametrize("options", [{}, {"axis": [0, 2]}, {"mode": "downscale_in_infer"}])
def test_dropout_gradients(options):
    check_gradients(lambda x: seeded_dropout(x, **options), X)


@pytest.mark.parametrize(("mode", "factor"), [("upscale_in_train", 1 / 0.7), ("downscale_in_infer", 1)])
def test_dropout_rounds_once(mode, factor):
    x = np.random.default_rng(0).uniform(1, 2, 20000).astype("float16")
    y = seeded_dropout(t(x), mode=mode).numpy()
    assert (y == 0).mean() == pytest.approx(0.3, abs=0.015)
    np.testing.assert_array_equal(y, (x.astype("float32") * factor * (y != 0)).astype("float16"), strict=True)


@pytest.mark.parametrize(
    ("layer", "ndim", "whole"),
    [
        (nn.Dropout(axis=1), 3, (0, 2)),
        (nn.Dropout2D(), 4, (2, 3)),
        (nn.Dropout2D(data_format="NHWC"), 4, (1, 2)),
        (nn.Dropout3D(), 5, (2, 3, 4)),
    ],
)
def test_whole_slices_are_dropped_until_eval(layer, ndim, whole):
    paddle.seed(0)
    x = paddle.ones([7] * ndim)
    y = layer.train()(x).numpy()
    assert set(y.flat) == {0, 2}
    assert tuple(axis for axis in range(ndim) if not np.ptp(y, axis).any()) == whole
    assert (layer.eval()(x) == 1).all()


def test_dropout_in_place():
    x = t(np.ones(50), stop_gradient=False)
    y = x * 1
    assert F.dropout(y, 0) is y and seeded_dropout(y, inplace=True) is y
    y.sum().backward()
    np.testing.assert_array_equal(x.grad.numpy(), seeded_dropout(x).numpy())


def test_embedding_scales_gradients_by_frequency():
    weight = t(W, stop_gradient=False)
    F.embedding(t(IDS), weight, padding_idx=0, scale_grad_by_freq=True).sum().backward()
    np.testing.assert_allclose(weight.grad.numpy()[:, 0], [0, 1, 0, 1])


@pytest.mark.parametrize(("by_frequency", "dtype"), [(False, paddle.float32), (True, paddle.float16)])
def test_embedding_under_auto_cast(by_frequency, dtype):
    with paddle.amp.auto_cast():
        assert F.embedding(t(IDS), t(W, "float16"), scale_grad_by_freq=by_frequency).dtype == dtype


def test_embedding_sums_half_gradients_in_float32():
    layer = nn.Embedding(2, 1, dtype="float16")
    layer(paddle.zeros([4096], "int64")).backward()
    assert layer.weight.grad.tolist() == [[4096], [0]]  # a float16 sum would stop at 2048


def test_max_norm_shrinks_only_the_long_rows_that_are_used():
    layer = nn.Embedding(3, 2, max_norm=1, weight_attr=nn.initializer.Assign([[3, 4], [0.3, 0.4], [6, 8]]))
    np.testing.assert_allclose(layer(t([0, 0, 1]))[0].numpy(), [0.6, 0.8], rtol=1e-6)
    np.testing.assert_allclose(layer.weight.numpy(), [[0.6, 0.8], [0.3, 0.4], [6, 8]], rtol=1e-6)


def test_embedding_layer_options():
    assert nn.Embedding(3, 2, padding_idx=-1).weight[2].tolist() == [0, 0]
    assert nn.Embedding(3, 2, _freeze=True).weight.stop_gradient
    np.testing.assert_array_equal(nn.Embedding(4, 3, _weight=t(W))(input=t(IDS)).numpy(), W[IDS])


def test_one_hot():
    np.testing.assert_array_equal(F.one_hot(t(IDS)).numpy(), np.eye(4, dtype="float32")[IDS], strict=True)
    assert F.one_hot(t(1, "uint8"), 300).tolist() == [0, 1] + [0] * 298


def test_sequence_mask():
    expected = np.array([[1, 0, 0], [1, 1, 1], [0, 0, 0]], "int64")
    np.testing.assert_array_equal(F.sequence_mask(t([1, 3, 0])).numpy(), expected, strict=True)
    assert F.sequence_mask(t([[1], [4]]), t(2), "bool").tolist() == [[[True, False]], [[True, True]]]


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: F.embedding(t([-1]), t(W)), ValueError, r"embedding\(.*from 0 to 3, got -1"),
        (lambda: F.embedding(t([4]), t(W), max_norm=1), ValueError, "from 0 to 3"),
        (lambda: F.embedding(t([1.0]), t(W, "float32")), TypeError, "integers"),
        (lambda: F.embedding(t(W), t([1])), ValueError, "second argument"),
        (lambda: nn.Embedding(3, 2, padding_idx=-4), ValueError, "padding_idx"),
        (lambda: nn.Embedding(0, 2), ValueError, "positive"),
        (lambda: nn.Embedding(3, 2, _weight=t(W)), ValueError, r"shape \[3, 2\]"),
        (lambda: F.linear(t(X), t(W), B), TypeError, "bias must be a Tensor"),
        (lambda: nn.Linear(3, 2)(paddle.ones([4])), ValueError, "linear"),
        (lambda: F.dropout(t(X), 1.5), ValueError, "from 0 to 1"),
        (lambda: F.dropout(t(X), mode="up"), ValueError, "mode"),
        (lambda: F.dropout(t(X), axis=3), ValueError, "axis"),
        (lambda: F.dropout(t(IDS)), TypeError, "float"),
        (lambda: F.dropout2d(t(X)), ValueError, "4 axes"),
        (lambda: F.one_hot(t([3]), 3), ValueError, "from 0 to 2"),
        (lambda: F.sequence_mask(t([3]), 0), ValueError, "maxlen"),
        (lambda: F.label_smooth(t(W), t(X)), ValueError, "3 classes"),
        (lambda: F.label_smooth(t(W), epsilon=2), ValueError, "epsilon"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_spectral_norm_converges_in_training_alone():
    paddle.seed(0)
    layer, x = nn.utils.spectral_norm(nn.Linear(4, 3), n_power_iterations=200), paddle.ones([1, 4])
    start = layer.weight_u.tolist()
    layer.eval()
    layer(x)
    assert layer.weight_u.tolist() == start
    layer.train()
    layer(x)
    assert np.linalg.norm(layer.weight.numpy(), 2) == pytest.approx(1, abs=1e-3)
    with pytest.raises(RuntimeError, match="normalized already"):
        nn.utils.spectral_norm(layer)


@pytest.mark.parametrize(("dim", "axis"), [(0, 1), (1, 0), (None, None)])
def test_weight_norm(dim, axis):
    layer = nn.utils.weight_norm(nn.Linear(4, 3, nn.initializer.Assign(W)), dim=dim)
    assert list(layer.state_dict()) == ["bias", "weight_v", "weight_g"]
    np.testing.assert_allclose(layer.weight_g.numpy(), np.linalg.norm(W, axis=axis), rtol=1e-6)
    layer.weight_v.set_value(W * 7)
    layer.weight_g.set_value(layer.weight_g * 2)
    out = layer(paddle.eye(4))
    np.testing.assert_allclose(out.numpy(), 2 * W, rtol=1e-5)
    out.sum().backward()
    assert (layer.weight_v.grad * layer.weight_v).sum().item() == pytest.approx(0, abs=1e-5)
    assert list(nn.utils.remove_weight_norm(layer).state_dict()) == ["bias", "weight"]
    np.testing.assert_allclose(layer(paddle.eye(4)).numpy(), 2 * W, rtol=1e-5)


def test_parameters_as_one_vector():
    layer = nn.Linear(2, 2)
    with pytest.raises(ValueError, match="at least 6"):
        nn.utils.vector_to_parameters(paddle.ones([5]), layer.parameters())
    nn.utils.vector_to_parameters(paddle.arange(6.0), layer.parameters())
    assert (layer.weight.tolist(), layer.bias.tolist()) == ([[0, 1], [2, 3]], [4, 5])
    assert nn.utils.parameters_to_vector(layer.parameters()).tolist() == list(range(6))
