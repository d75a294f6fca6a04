"""The margin, focal, dice and N-pair losses, against their formulas in float64 and finite differences."""

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import UpstreamWarning, nn
from minitensor.nn import functional as F
from rounded_once import check_rounded_once

random = np.random.default_rng(0)
X, Y, Z = random.uniform(-0.95, 0.95, (3, 5, 4))
HARD = np.array([0, 3, 1, 1, 2])
FIXED = {
    "hard": HARD,
    "hot": np.eye(4)[HARD],
    "signs": np.sign(random.standard_normal((5, 4))),
    "several": np.array([[0, 3, -1, 1], [-1, 0, 0, 0], [2, 1, 0, 3], [1, -1, -1, -1], [2, -1, 3, 0]]),
    "right": np.array([[1, 0, 0, 1], [0, 0, 0, 0], [1, 1, 1, 1], [0, 1, 0, 0], [0, 0, 1, 0]]),
}
HELPERS = {
    **{name: getattr(np, name) for name in ("log", "exp", "where", "cos", "arccos", "minimum")},
    "norm": lambda x, p=2: np.linalg.norm(x, p, -1),
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softmax": lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
}
CASES = {
    "F.sigmoid_focal_loss(x, hot, y[0, :1], 0.3, 1.5)": (
        "(where(hot, 0.3, 0.7) * sigmoid(x - 2 * hot * x) ** 1.5 * -log(sigmoid(2 * hot * x - x))).sum()"
        " / y[0, 0]"
    ),
    "F.dice_loss(x.exp(), hard[:, None], 0.1)": (
        "(1 - 2 * (exp(x) * hot).sum(1) / (exp(x).sum(1) + 1.1)).mean()"
    ),
    "F.npair_loss(x, y, hard, 0.2)": (
        "(x * x + y * y).sum() / 100"
        " - (log(softmax(x @ y.T)) * (hot @ hot.T) / (hot @ hot.T).sum(1)).sum() / 5"
    ),
    "nn.MarginRankingLoss(0.3, 'none')(x, y, signs)": "relu(0.3 - signs * (x - y))",
    "nn.SoftMarginLoss('sum')(x, signs)": "-log(sigmoid(x * signs)).sum()",
    "nn.HingeEmbeddingLoss(0.2)(x, signs)": "where(signs > 0, x, relu(0.2 - x)).mean()",
    "nn.CosineEmbeddingLoss(-0.4, 'none')(x, y, signs[:, 0])": (
        "where(signs[:, 0] > 0, 1 - (c := (x * y).sum(1) / norm(x) / norm(y)), relu(c + 0.4))"
    ),
    "nn.PairwiseDistance(3, 0.1, True)(x, y)": "norm(x - y + 0.1, 3)[:, None]",
    "nn.TripletMarginLoss(0.5, 1, 0, True, 'none')(x, y, z)": (
        "relu(norm(x - y, 1) + 0.5 - minimum(norm(x - z, 1), norm(y - z, 1)))"
    ),
    "nn.TripletMarginWithDistanceLoss()(x, y, z)": "relu(norm(x - y + 1e-6) + 1 - norm(x - z + 1e-6)).mean()",
    "nn.MultiMarginLoss(2, 0.5, y[0], 'none')(x, hard)": (
        "y[0, hard] * (relu(0.5 - (x * hot).sum(1)[:, None] + x) ** 2 * (1 - hot)).mean(1)"
    ),
    "nn.MultiLabelMarginLoss('none')(x, several)": (
        "(relu(1 - x[:, :, None] + x[:, None]) * right[:, :, None] * (1 - right[:, None])).sum((1, 2)) / 4"
    ),
    "nn.MultiLabelSoftMarginLoss(y[0], 'none')(x, hot)": "(-log(sigmoid(2 * hot * x - x)) * y[0]).mean(1)",
    "F.margin_cross_entropy(x, hard, 1.2, 0.3, 0.1, 5)": (
        "-(hot * log(softmax(5 * where(hot, cos(1.2 * arccos(x) + 0.3) - 0.1, x)))).sum() / 5"
    ),
    "F.margin_cross_entropy(x * 3, hard[:, None], 1, 0, 0.4, 2, reduction=None)": (
        "-(hot * log(softmax(6 * x - 0.8 * hot))).sum(1, keepdims=True)"
    ),
}


def run(expr, x, y, z):
    fixed = {name: paddle.to_tensor(array) for name, array in FIXED.items()}
    return eval(expr, {"F": F, "nn": nn, "x": x, "y": y, "z": z, **fixed})


@pytest.mark.filterwarnings("ignore:npair_loss. Paddle refuses float64")
@pytest.mark.parametrize("expr", CASES)
def test_value_and_gradients(expr):
    expected = eval(CASES[expr], {"x": X, "y": Y, "z": Z, **FIXED, **HELPERS})
    np.testing.assert_allclose(run(expr, *map(paddle.to_tensor, (X, Y, Z))).numpy(), expected, atol=1e-9)
    check_gradients(lambda *inputs: run(expr, *inputs), X, Y, Z)


def test_margin_cross_entropy_gives_its_softmax_and_keeps_the_dtype():
    x, label = paddle.to_tensor(X, "float16", stop_gradient=False), paddle.to_tensor(HARD)
    with paddle.amp.auto_cast():
        loss, softmax = F.margin_cross_entropy(x, label, 1, 0, 0, 2, return_softmax=True)
    assert (loss.dtype, softmax.dtype) == (paddle.float16, paddle.float16)
    np.testing.assert_allclose(softmax.numpy(), HELPERS["softmax"](2 * X), atol=1e-3)
    check_rounded_once(lambda x: F.margin_cross_entropy(x, label, reduction="none"), "bfloat16", X)
    with paddle.amp.auto_cast(dtype="bfloat16"):  # it is on the black list
        assert F.margin_cross_entropy(x.astype("bfloat16"), label, reduction=None).dtype == paddle.float32


def test_margin_cross_entropy_does_not_split_classes_among_ranks(monkeypatch):
    x, label = paddle.to_tensor(X), paddle.to_tensor(HARD)
    alone = F.margin_cross_entropy(x, label).item()
    for name, value in {"PMI_SIZE": "2", "PMI_RANK": "0", "MPI_LOCALRANKID": "0"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(NotImplementedError, match="group=False"):
        F.margin_cross_entropy(x, label)
    assert F.margin_cross_entropy(x, label, group=False).item() == alone


def test_the_layer_uses_the_distance_that_paddles_ignores():
    with pytest.warns(UpstreamWarning, match="ignores distance_function"):
        layer = nn.TripletMarginWithDistanceLoss(lambda a, b: (a - b).abs().sum(), margin=50)
    expected = abs(X - Y).sum() - abs(X - Z).sum() + 50
    assert layer(*map(paddle.to_tensor, (X, Y, Z))).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("expr", "words"),
    [
        ("F.sigmoid_focal_loss(x, hot, y)", "normalizer must have at most one axis"),
        ("F.sigmoid_focal_loss(x, hot, reduction='all')", "reduction must be one of"),
        ("F.dice_loss(x.astype('float16'), hard[:, None])", "float32 or float64"),
        ("F.dice_loss(x, hard)", r"\[N, ..., 1\]"),
        ("F.cosine_embedding_loss(x.astype('float16'), y, hard)", "float32 or float64"),
        ("F.npair_loss(x, y, hard[:2])", "N labels"),
        ("F.soft_margin_loss(x, signs[0])", "same shape"),
        ("F.triplet_margin_loss(x, y, z, -1)", "must not be negative"),
        ("F.triplet_margin_with_distance_loss(x, y, z, lambda a, b: a - b)", "0 or more"),
        ("F.multi_margin_loss(x, hard - 1)", "from 0 to 3, got -1"),
        ("F.multi_label_margin_loss(x, several + 1)", "from -1 to 3, got 4"),
        ("F.margin_cross_entropy(x, hard + 1)", "label 4 is out of range"),
        ("F.margin_cross_entropy(x, hard * 0 - 100)", "label -100 is out of range"),
        ("nn.CosineEmbeddingLoss(2)", "from -1 to 1"),
    ],
)
def test_bad_input(expr, words):
    with pytest.raises((ValueError, IndexError), match=words):
        run(expr, *map(paddle.to_tensor, (X, Y, Z)))
