"""Losses against float64 formulas and finite differences."""

import math

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import nn, to_tensor
from rounded_once import HALVES, check_rounded_once

F = nn.functional
random = np.random.default_rng(0)
X = random.standard_normal((5, 4)) * 2
P, Q = random.dirichlet(np.ones(4) * 4, (2, 5))
WEIGHT = random.uniform(0.5, 2, 4)
LABEL = np.array([0, 3, 1, 1, 2])
ONE_HOT = np.eye(4)[LABEL]
LOG_P = X - np.log(np.exp(X).sum(1, keepdims=True))
PICKED = -(LOG_P * ONE_HOT).sum(1)
SIGMOID = 1 / (1 + np.exp(-X))
GAP = abs(X - Q)
HUBER = np.where(GAP < 2, GAP**2 / 2, 2 * GAP - 2)
SMOOTH = ONE_HOT * 0.8 + 0.05
KEPT = LABEL != 1
PADDED = np.where(KEPT, LABEL, -100)

CASES = {  # function, input, label, options, each loss, and what the mean divides by if not their number
    "mse": (F.mse_loss, X, Q, {}, GAP**2, None),
    "l1": (F.l1_loss, X, Q, {}, GAP, None),
    "huber": (F.smooth_l1_loss, X, Q, {"delta": 2.0}, HUBER, None),
    "smooth l1": (F.smooth_l1_loss, X, Q, {"delta": 2.0, "is_huber": False}, HUBER / 2, None),
    "kl": (F.kl_div, X, Q, {}, Q * (np.log(Q) - X), None),
    "kl of zeros": (F.kl_div, X, ONE_HOT, {}, -X * ONE_HOT, None),
    "kl of logs": (F.kl_div, X, np.log(Q), {"log_target": True}, Q * (np.log(Q) - X), None),
    "bce": (
        F.binary_cross_entropy,
        P,
        Q,
        {"weight": WEIGHT},
        -WEIGHT * np.log(P**Q * (1 - P) ** (1 - Q)),
        None,
    ),
    "bce with logits": (
        F.binary_cross_entropy_with_logits,
        X,
        Q,
        {"weight": P, "pos_weight": WEIGHT},
        -P * (WEIGHT * Q * np.log(SIGMOID) + (1 - Q) * np.log(1 - SIGMOID)),
        None,
    ),
    "nll": (F.nll_loss, LOG_P, LABEL, {}, PICKED, None),
    "nll padded": (F.nll_loss, LOG_P, PADDED, {}, PICKED * KEPT, 3),
    "nll weighted": (
        F.nll_loss,
        LOG_P,
        PADDED,
        {"weight": WEIGHT},
        PICKED * KEPT * WEIGHT[LABEL],
        WEIGHT[LABEL] @ KEPT,
    ),
    "nll of a sequence": (F.nll_loss, LOG_P.T[None], LABEL[None], {}, PICKED[None], None),
    "ce": (F.cross_entropy, X, LABEL, {}, PICKED, None),
    "ce of a column": (F.cross_entropy, X, LABEL[:, None].astype("int32"), {}, PICKED[:, None], None),
    "ce of one sample": (F.cross_entropy, X[1], LABEL[1], {}, PICKED[1], None),
    "ce along an axis": (F.cross_entropy, X.T[None], LABEL[None], {"axis": 1}, PICKED[None], None),
    "ce padded": (F.cross_entropy, X, PADDED, {}, PICKED * KEPT, 5),
    "ce ignoring a class": (F.cross_entropy, X, LABEL, {"ignore_index": 1}, PICKED * KEPT, 3),
    "ce ignoring all": (F.cross_entropy, X, LABEL * 0, {"ignore_index": 0}, PICKED * 0, 1),
    "ce weighted": (
        F.cross_entropy,
        X,
        PADDED,
        {"weight": WEIGHT},
        PICKED * KEPT * WEIGHT[LABEL],
        WEIGHT[LABEL] @ KEPT,
    ),
    "ce of probabilities": (
        F.cross_entropy,
        P,
        LABEL,
        {"use_softmax": False},
        -np.log((P * ONE_HOT).sum(1)),
        None,
    ),
    "ce soft": (F.cross_entropy, X, Q * 2, {"soft_label": True}, -(2 * Q * LOG_P).sum(1)[:, None], None),
    "ce soft of probabilities": (
        F.cross_entropy,
        P,
        Q,
        {"soft_label": True, "use_softmax": False},
        -(Q * np.log(P)).sum(1)[:, None],
        None,
    ),
    "ce soft weighted": (
        F.cross_entropy,
        X,
        Q,
        {"soft_label": True, "weight": WEIGHT},
        -((Q * LOG_P).sum(1) * (Q @ WEIGHT))[:, None],
        (Q @ WEIGHT).sum(),
    ),
    "ce smoothed": (
        F.cross_entropy,
        X,
        LABEL,
        {"label_smoothing": 0.2},
        -(SMOOTH * LOG_P).sum(1)[:, None],
        None,
    ),
    "ce soft smoothed": (
        F.cross_entropy,
        X,
        ONE_HOT,
        {"label_smoothing": 0.2},
        -(SMOOTH * LOG_P).sum(1)[:, None],
        None,
    ),
}
LAYERS = {
    F.mse_loss: nn.MSELoss,
    F.l1_loss: nn.L1Loss,
    F.smooth_l1_loss: nn.SmoothL1Loss,
    F.kl_div: nn.KLDivLoss,
    F.binary_cross_entropy: nn.BCELoss,
    F.binary_cross_entropy_with_logits: nn.BCEWithLogitsLoss,
    F.nll_loss: nn.NLLLoss,
    F.cross_entropy: nn.CrossEntropyLoss,
}


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients(case, reduction):
    function, x, label, options, each, divisor = CASES[case]
    options = {key: to_tensor(it) if isinstance(it, np.ndarray) else it for key, it in options.items()}
    options["reduction"], label = reduction, to_tensor(np.asarray(label))
    expected = {"none": each, "sum": each.sum(), "mean": each.sum() / (divisor or each.size)}[reduction]
    for loss in function(to_tensor(x), label, **options), LAYERS[function](**options)(to_tensor(x), label):
        np.testing.assert_allclose(loss.numpy(), expected, rtol=1e-12, atol=1e-14, strict=True)
    check_gradients(lambda x: function(x, label, **options), x)


@pytest.mark.parametrize("function", [F.square_error_cost, F.mse_loss, F.l1_loss, F.smooth_l1_loss])
def test_a_regression_label_gets_a_gradient(function):
    check_gradients(function, X, Q)


def test_log_loss():
    p, label = np.array([[0.0], [0.25], [1.0]]), to_tensor(np.array([[1.0], [0.0], [1.0]]))
    np.testing.assert_allclose(F.log_loss(to_tensor(p), label, 0.5).numpy(), -np.log([[0.5], [1.25], [1.5]]))
    check_gradients(lambda p: F.log_loss(p, label, 0.5), p)
    with pytest.raises(ValueError, match=r"\[batch, 1\]"):
        F.log_loss(label[:, 0], label[:, 0])


def test_class_weights_get_a_gradient():
    check_gradients(F.cross_entropy, X, PADDED, WEIGHT)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    ("function", "arrays"),
    [
        (lambda x: F.cross_entropy(x, to_tensor(PADDED), reduction="none"), [X]),
        (lambda x, y: F.cross_entropy(x, y, soft_label=True, reduction="none"), [X, Q]),
        (lambda x, weight: F.nll_loss(x, to_tensor(PADDED), weight), [X, WEIGHT]),
        (lambda x, y: F.smooth_l1_loss(x, y, "none"), [X, Q]),
        (lambda x, y: F.kl_div(x, y, "none"), [X, Q]),
        (lambda x, y: F.binary_cross_entropy(x, y, reduction="none"), [P, Q]),
        (lambda x, y: F.binary_cross_entropy_with_logits(x, y, reduction="none"), [X, Q]),
    ],
)
def test_halves(function, arrays, dtype):
    check_rounded_once(function, dtype, *arrays)


def test_softmax_with_cross_entropy():
    loss, softmax = F.softmax_with_cross_entropy(to_tensor(X), to_tensor(LABEL[:, None]), return_softmax=True)
    np.testing.assert_allclose(loss.numpy(), PICKED[:, None], strict=True)
    np.testing.assert_allclose(softmax.numpy(), np.exp(LOG_P))


def test_batchmean_divides_by_the_batch_size():
    loss = nn.KLDivLoss("batchmean")(to_tensor(X), to_tensor(Q))
    assert loss.item() == pytest.approx((Q * (np.log(Q) - X)).sum() / 5)


def loss_and_gradient(function, x, *args, **options):
    x = to_tensor(x, "float32", stop_gradient=False)
    loss = function(x, *map(to_tensor, args), reduction="none", **options)
    return loss.flatten().tolist(), paddle.grad(loss, x)[0].flatten().tolist()


def test_extreme_logits_give_exact_losses():
    assert loss_and_gradient(F.cross_entropy, [[1e4, -1e4]], [1]) == ([2e4], [1, -1])
    assert loss_and_gradient(F.cross_entropy, [[0, -math.inf]], [[1.0, 0.0]], soft_label=True) == (
        [0],
        [0, 0],
    )
    assert loss_and_gradient(F.binary_cross_entropy_with_logits, [1e4, -1e4], [0.0, 0.0]) == (
        [1e4, 0],
        [1, 0],
    )


def test_probabilities_of_0_and_1_give_finite_losses():
    loss, gradient = loss_and_gradient(F.binary_cross_entropy, [0, 0, 1], [0.0, 1.0, 0.0])
    assert (loss, gradient) == ([0, 100, 100], pytest.approx([0, -1e12, 1e12]))


@pytest.mark.parametrize("function", [F.cross_entropy, F.nll_loss])
def test_an_ignored_sample_cannot_poison_the_loss(function):
    assert loss_and_gradient(function, [[math.nan, math.inf]], [-100]) == ([0], [0, 0])


def test_a_float16_mean_is_summed_in_float32_with_a_class_to_ignore():
    x, label = paddle.tile(to_tensor([[0, 1000]], "float16"), [100, 1]), paddle.zeros([100], "int64")
    loss = F.cross_entropy(x, label, ignore_index=1)
    assert (loss.dtype, loss.item()) == (paddle.float16, 1000)


def test_a_half_weight_does_not_narrow_the_loss():
    loss = F.cross_entropy(to_tensor(X, "float32"), to_tensor(LABEL), paddle.ones([4], "float16"))
    np.testing.assert_allclose(loss.numpy(), np.float32(PICKED.mean()), rtol=1e-6, strict=True)


def test_an_empty_batch():
    x, label = paddle.zeros([0, 3]), paddle.zeros([0], "int64")
    assert math.isnan(F.cross_entropy(x, label).item())
    assert F.cross_entropy(x, label, reduction="sum").item() == F.nll_loss(x, label).item() == 0


SMOOTHED = -(SMOOTH * LOG_P).sum(1)


@pytest.mark.parametrize(
    ("function", "x", "label", "options", "expected"),
    [
        (F.cross_entropy, X, PADDED, {"label_smoothing": 0.2}, SMOOTHED @ KEPT / 5),
        (F.cross_entropy, X, LABEL, {"label_smoothing": 0.2, "ignore_index": 1}, SMOOTHED @ KEPT / 3),
        (F.cross_entropy, X, LABEL[:, None], {"label_smoothing": 0.2}, SMOOTHED.mean()),
        (F.cross_entropy, X.T, LABEL, {"label_smoothing": 0.2, "axis": 0}, SMOOTHED.mean()),
        (F.cross_entropy, X, LABEL.astype("float32"), {}, PICKED.mean()),
        (F.softmax_with_cross_entropy, X, LABEL, {}, PICKED[:, None]),
        (F.nll_loss, LOG_P, LABEL.astype("int32"), {}, PICKED.mean()),
    ],
)
def test_what_paddle_gets_wrong_works_with_a_warning(function, x, label, options, expected):
    with pytest.warns(paddle.UpstreamWarning, match=f"{function.__name__}: Paddle"):
        loss = function(to_tensor(x), to_tensor(label), **options)
    np.testing.assert_allclose(loss.numpy(), expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda x, y: F.cross_entropy(x, y + 1),
            IndexError,
            "cross_entropy.*label 4 is out of range for 4 classes",
        ),
        (lambda x, y: F.cross_entropy(x, y - 1, x[0]), IndexError, "label -1 is out of range"),
        (lambda x, y: F.cross_entropy(x, y + 1, label_smoothing=0.1), IndexError, "label 4 is out of range"),
        (lambda x, y: F.nll_loss(x, y + 1), IndexError, "nll_loss.*label 4 is out of range"),
        (lambda x, y: F.cross_entropy(x, y[:4]), ValueError, r"must have shape \[5\] or \[5, 1\], got \[4\]"),
        (lambda x, y: F.cross_entropy(x, x), ValueError, "soft_label=True"),
        (lambda x, y: F.cross_entropy(x, y, soft_label=True), ValueError, "must have the input's shape"),
        (lambda x, y: F.cross_entropy(x, x.astype("float32"), soft_label=True), ValueError, "same dtype"),
        (
            lambda x, y: F.cross_entropy(x, x.astype("int64"), label_smoothing=0.1),
            TypeError,
            "must be a float",
        ),
        (lambda x, y: F.cross_entropy(x, x, soft_label=True, ignore_index=0), ValueError, "no ignore_index"),
        (lambda x, y: F.cross_entropy(x, y, x[:, 0]), ValueError, r"weight must have shape \[4\]"),
        (lambda x, y: F.cross_entropy(x, y, y[:4]), TypeError, "weight must be a float tensor"),
        (lambda x, y: F.cross_entropy(x, y, WEIGHT), TypeError, "weight must be a Tensor"),
        (lambda x, y: F.cross_entropy(x, y, label_smoothing=2), ValueError, "from 0 to 1, got 2"),
        (lambda x, y: F.cross_entropy(x[0, 0], y[0]), ValueError, "needs an axis of classes"),
        (lambda x, y: F.nll_loss(x[0], y[0]), ValueError, r"shape \[N, C, ...\]"),
        (lambda x, y: F.nll_loss(x, x[:, 0]), TypeError, "must hold class numbers"),
        (lambda x, y: F.binary_cross_entropy(x, x), ValueError, "probabilities from 0 to 1"),
        (lambda x, y: F.binary_cross_entropy_with_logits(x, x[:, :1]), ValueError, "same shape"),
        (lambda x, y: F.binary_cross_entropy_with_logits(x[:, 0], y), ValueError, "same dtype"),
        (
            lambda x, y: F.binary_cross_entropy_with_logits(x[0], x[0], pos_weight=x),
            ValueError,
            "must broadcast",
        ),
        (lambda x, y: F.smooth_l1_loss(x, x[0]), ValueError, "same shape"),
        (lambda x, y: F.smooth_l1_loss(x, x, delta=-1), ValueError, "must not be negative"),
        (lambda x, y: F.kl_div(x, x, "average"), ValueError, "reduction must be one of.*batchmean"),
        (lambda x, y: F.mse_loss(x, 1.0), TypeError, "mse_loss: label must be a Tensor"),
        (lambda x, y: nn.MSELoss("avg"), ValueError, "MSELoss: reduction must be one of"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(to_tensor(X), to_tensor(LABEL))
