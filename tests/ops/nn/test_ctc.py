"""ctc_loss, against the sum over every path."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minitensor as paddle
from gradcheck import check_gradients
from minitensor.nn import functional as F

LOGITS = np.random.default_rng(0).normal(0, 2, (5, 3, 4))
LABELS, LENGTHS, COUNTS = (
    np.int32([[1, 1, 2], [3, -1, 99], [2, 3, 0]]),
    np.int64([5, 2, 4]),
    np.int64([3, 1, 2]),
)


def ctc(logits=LOGITS, labels=LABELS, lengths=LENGTHS, counts=COUNTS, **options):
    return F.ctc_loss(
        logits if paddle.is_tensor(logits) else paddle.to_tensor(logits),
        *map(paddle.to_tensor, (labels, lengths, counts)),
        **options,
    )


def by_every_path(logits, labels, blank):
    chances = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    total = sum(
        chances[range(len(path)), path].prod()
        for path in map(list, itertools.product(range(logits.shape[1]), repeat=len(logits)))
        if [label for label, _ in itertools.groupby(path) if label != blank] == labels
    )
    return -math.log(total) if total else 0


@given(
    st.lists(st.tuples(st.integers(0, 5), st.lists(st.integers(1, 2), max_size=4)), min_size=1, max_size=3),
    st.integers(0, 2),
)
def test_values(cases, blank):
    lengths, spelt = (
        [length for length, _ in cases],
        [[(x + blank) % 3 for x in labels] for _, labels in cases],
    )
    logits, labels = LOGITS[:, : len(cases), :3], np.int32([each + [-1] * (4 - len(each)) for each in spelt])
    losses = ctc(logits, labels, lengths, [*map(len, spelt)], blank=blank, reduction="none")
    expected = [by_every_path(logits[: lengths[i], i], spelt[i], blank) for i in range(len(cases))]
    np.testing.assert_allclose(losses.numpy(), expected, atol=1e-12)


@pytest.mark.parametrize("lengths", [LENGTHS, np.int64([3, 0, 2])], ids=["all fit", "two are too short"])
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_gradients(lengths, reduction):
    check_gradients(lambda x: ctc(x, lengths=lengths, reduction=reduction), LOGITS, order=1)


def test_reductions_and_norm_by_times():
    x = paddle.to_tensor(LOGITS, stop_gradient=False)
    plain, normed = (ctc(x, reduction="none", norm_by_times=each) for each in (False, True))
    assert plain.tolist() == normed.tolist()
    np.testing.assert_allclose(paddle.grad(normed, x)[0], paddle.grad(plain, x)[0].numpy() / LENGTHS[:, None])
    layer = paddle.nn.CTCLoss()(x, *map(paddle.to_tensor, (LABELS, LENGTHS, COUNTS)))
    assert layer.item() == pytest.approx((plain.numpy() / COUNTS).mean())


def test_a_long_sequence_does_not_underflow():
    """With no repeats, n labels have C(time + n, 2n) paths."""
    loss = ctc(
        np.zeros((900, 1, 500), "float32"),
        np.arange(1, 301, dtype="int32")[None],
        [900],
        [300],
        reduction="sum",
    )
    assert loss.item() == pytest.approx(900 * math.log(500) - math.log(math.comb(1200, 600)), rel=1e-6)


def test_a_nan_spoils_its_own_sequence_and_none_in_the_padding_does():
    x = paddle.to_tensor(LOGITS)
    x[1, 0, 0] = x[3, 1, 0] = np.nan
    losses = ctc(x.requires_grad_(), reduction="none")
    assert (
        losses.isnan().tolist()
        == paddle.grad(losses, x)[0].isnan().any([0, 2]).tolist()
        == [True, False, False]
    )


@pytest.mark.parametrize("profile", ["ascend910b", "ascend910a"])
def test_auto_cast_runs_it_in_float32_and_impossible_paths_raise_no_flag(profile):
    with paddle.device.simulate(profile), paddle.amp.auto_cast(level="O2", custom_white_list=["warpctc"]):
        loss = ctc(
            paddle.to_tensor(LOGITS, "float16", stop_gradient=False), lengths=[3, 0, 2], reduction="none"
        )
        loss.backward()
        assert (loss.dtype, paddle.device.get_float_status()) == (paddle.float32, False)


def test_what_only_paddle_refuses_is_a_warning():
    with pytest.warns(paddle.UpstreamWarning, match="int32 labels"):
        assert ctc(labels=LABELS.astype("int64")).item() == ctc().item()
    with pytest.warns(paddle.UpstreamWarning, match="no float16 kernel"):
        assert ctc(LOGITS.astype("float16")).item() == pytest.approx(ctc().item(), rel=2e-3)


def test_a_second_derivative_is_refused():
    x = paddle.to_tensor(LOGITS, stop_gradient=False)
    [grad] = paddle.grad(ctc(x), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="ctc_loss has no second derivative"):
        (grad * x).sum().backward()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"logits": LOGITS[0]}, "time, batch, classes"),
        ({"counts": [3, 2, 2]}, "labels must be from 0 to 3, got -1"),
        ({"counts": [4, 1, 2]}, "labels' lengths must be from 0 to 3"),
        ({"lengths": [6, 1, 2]}, "inputs' lengths must be from 0 to 5"),
        ({"lengths": [5, 1]}, "3 elements"),
        ({"blank": 4}, "blank"),
        ({"reduction": "max"}, "reduction"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        ctc(**options)
