"""Loss scales, counters and skipped steps, against recordings of real Paddle."""

import pytest

import minitensor as paddle
from oracle import read_rows
from oracle.scenarios import scaler_steps

# One row drives the scale far below 1, which minitensor warns about.
pytestmark = pytest.mark.filterwarnings("ignore:.*scale")

ROWS = read_rows("paddle_scaler.json")
[TWO_OPTIMIZERS] = [row for row in ROWS if len(row["scripts"]) == 2]
[GROWS_TO_INF] = [row for row in ROWS if row["steps"][-1]["scale"] == "inf"]


def column(steps, key):
    return [step[key] for step in steps]


@pytest.mark.parametrize(
    "row",
    [row for row in ROWS if row not in (TWO_OPTIMIZERS, GROWS_TO_INF)],
    ids=lambda row: "-".join([row["class"], *map(str, row["kwargs"].values()), *row["scripts"]]),
)
def test_same_as_paddle(row):
    assert list(scaler_steps(paddle, row)) == row["steps"]


def test_unlike_paddle_an_overflow_in_any_optimizer_lowers_the_scale():
    ours, theirs = list(scaler_steps(paddle, TWO_OPTIMIZERS)), TWO_OPTIMIZERS["steps"]
    assert TWO_OPTIMIZERS["scripts"] == [".i..i.i.", "..i.i..."]
    # Paddle heeds only the last optimizer: it even raises the scale on the first one's overflow.
    assert column(theirs, "scale") == [1024, 2048, 1024, 1024, 512, 512, 1024, 1024]
    assert column(ours, "scale") == [1024, 512, 256, 256, 128, 128, 64, 64]
    assert column(ours, "incr_count") == [1, 0, 0, 1, 0, 1, 0, 1]
    assert column(ours, "params") == column(theirs, "params")


def test_unlike_paddle_the_scale_refuses_to_grow_to_inf():
    ours, theirs = list(scaler_steps(paddle, GROWS_TO_INF)), GROWS_TO_INF["steps"]
    assert ours[:2] == theirs[:2]
    # Paddle never learns again; we hold float32's largest power of two and keep stepping.
    assert column(theirs[2:], "scale") == ["inf"] * 4
    assert column(theirs[2:], "params") == [[0.75]] * 4
    assert column(ours[2:], "scale") == [2.0**127] * 4
    assert column(ours[2:], "params") == [[0.625], [0.5], [0.375], [0.25]]
