"""Connectionist temporal classification: a loss for labels whose places in time are not known.

A *path* picks one class at each step. It spells the labels if they are left once repeats merge and blanks
drop out. So it walks along `blank, label, blank, ..., label, blank`, and at each step stays, moves one place,
or leaps a blank between two labels that differ. The loss is minus the log-probability of all such paths.
"""

import operator

import numpy as np

from minitensor._errors import UpstreamWarning, one_of, warn
from minitensor.core.basics import as_type
from minitensor.core.op import define_op
from minitensor.core.promotion import any_floats
from minitensor.core.rounding import Array
from minitensor.core.summation import add_at
from minitensor.ops import reduction as reductions
from minitensor.ops.arguments import api
from minitensor.ops.typing import Tensor

from .operands import REDUCTIONS, checked_lengths, noting_kernel
from .softmax import _log_softmax

__all__ = ["ctc_loss"]

_NEVER = (
    -1e300
)  # as a log-probability. Sums of it stay finite, where -inf would soon meet itself and give NaN


def _arrivals(scores: Array, places: Array) -> Array:
    """For [time, batch, place], the log-probability of all the ways there, before that step's score."""
    time, batch, count = scores.shape
    arrivals = np.full((time + 1, batch, count), _NEVER)
    arrivals[0, :, :2] = 0
    left = np.full((batch, count + 2), _NEVER)
    sources = np.lib.stride_tricks.sliding_window_view(left, count, 1).swapaxes(0, 1)  # leap, move, stay
    barred = np.zeros(sources.shape)
    barred[0, :, 2:][places[:, 2:] == places[:, :-2]] = _NEVER
    for t in range(time):
        np.add(arrivals[t], scores[t], left[:, 2:])
        ways = sources + barred
        best = ways.max(0)
        arrivals[t + 1] = best + np.log(np.exp(np.maximum(ways - best, -50)).sum(0))  # exp is slow far below
    return arrivals


def _places(labels: Array, label_lengths: Array, blank: int, classes: int) -> tuple[Array, Array]:
    """The class at each place of each walk, and how many places it has."""
    if labels.dtype.kind not in "iu":
        raise TypeError(f"the labels must be integers, got {labels.dtype}")
    if not 0 <= blank < classes:
        raise ValueError(f"blank must be from 0 to {classes - 1}, got {blank}")
    lengths = checked_lengths("the labels' lengths", label_lengths, *labels.shape)
    used = np.arange(lengths.max(initial=0)) < lengths[:, None]
    places = np.full((len(labels), 2 * used.shape[1] + 1), blank)
    places[:, 1::2][used] = labels[:, : used.shape[1]][used]
    if not 0 <= places.min(initial=0) <= places.max(initial=0) < classes:
        raise ValueError(f"the labels must be from 0 to {classes - 1}, got {places.min()} to {places.max()}")
    return places, 2 * lengths + 1


@define_op("warpctc:ctc_loss", promote=any_floats, extras=("slopes",), first_order=True)
def ctc_op(
    x: Array,
    labels: Array,
    lengths: Array,
    label_lengths: Array,
    *,
    blank: int,
    from_logits: bool,
    zero_infinity: bool,
    by_time: bool,
) -> tuple[Array, Array]:
    """Each sequence's loss, and its gradient by the logits: how likely a class is, less its use."""
    if x.ndim != 3 or labels.ndim != 2 or len(labels) != x.shape[1]:
        raise ValueError("expected scores of shape [time, batch, classes], and labels of [batch, longest]")
    time, batch, classes = x.shape
    lengths = checked_lengths("the inputs' lengths", lengths, batch, time)
    places, counts = _places(labels, label_lengths, blank, classes)
    if from_logits:  # with Paddle's floor
        x = np.maximum(_log_softmax.on_arrays(x, axis=-1), np.log(np.finfo(x.dtype).tiny))

    steps, rows, columns = np.ogrid[:time, :batch, : places.shape[1]]
    running = steps < lengths[:, None]
    index, inside = (steps * batch + rows) * classes + places, running & (columns < counts[:, None])
    scores = np.where(inside, np.maximum(x.take(index), _NEVER, dtype=np.float64), _NEVER)

    # The ways from a place to the end are the ways to it on the same walk in reverse. Both run as one batch.
    turned = (counts[:, None] - 1 - columns[0]) % places.shape[1]
    reverse = (lengths[:, None] - 1 - steps) % max(time, 1), rows, turned
    both = _arrivals(np.hstack([scores, scores[reverse]]), np.vstack([places, places[rows[0], turned]]))
    before, after = both[:, :batch], both[:, batch:][reverse]
    total = before[lengths, np.arange(batch), counts - 1]  # one more step would end on the last blank
    total[(lengths == 0) & (counts > 1)] = _NEVER

    used = np.zeros(x.size, x.dtype)
    shares = np.exp(np.clip(before[:-1] + scores + after - total[:, None], -200, 0))
    add_at(used, (index.ravel(),), shares.astype(x.dtype).ravel())
    slopes = (np.exp(x, dtype=np.float64) - used.reshape(x.shape)).astype(x.dtype)
    impossible = total < _NEVER / 2
    slopes[:, impossible] = 0 if zero_infinity else np.nan
    slopes[~running[..., 0]] = 0
    if by_time:
        slopes /= np.maximum(lengths, 1).astype(x.dtype)[:, None]
    return np.where(impossible, 0 if zero_infinity else np.inf, 0 - total), slopes


@ctc_op.derivative("x")
def _ctc_dx(grad: Tensor, slopes: Tensor) -> Tensor:
    return slopes * grad[:, None]


@api()
def ctc_loss(
    log_probs: Tensor,
    labels: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability that each sequence spells its labels, once repeats merge and blanks drop out.

    Args:
        log_probs: Logits, whatever the name says, of shape [time, batch, classes]. The softmax is taken here.
        labels: [batch, longest]. Paddle needs int32 here, and int64 lengths.
        reduction: "sum", "none", or the "mean" after each loss is divided by its number of labels.
        norm_by_times: Divide each sequence's gradient, but not its loss, by its length.
        zero_infinity: Has no effect: as in Paddle, a sequence too short for its labels always has loss 0.

    Three of the four paths of two steps spell "1":

    >>> one, two = paddle.to_tensor([1]), paddle.to_tensor([2])
    >>> loss = F.ctc_loss(paddle.zeros([2, 1, 2]), paddle.to_tensor([[1]], "int32"), two, one)
    >>> round(paddle.exp(-loss).item(), 4)
    0.75
    """
    one_of("ctc_loss", "reduction", reduction, REDUCTIONS)
    options = {"blank": operator.index(blank), "by_time": bool(norm_by_times)}
    loss, _ = ctc_op(
        log_probs, labels, input_lengths, label_lengths, from_logits=True, zero_infinity=True, **options
    )
    noting_kernel(ctc_op, loss)
    given = [each._format.name for each in (labels, input_lengths, label_lengths)]
    if given != ["int32", "int64", "int64"]:
        warn(
            f"ctc_loss: Paddle needs int32 labels and int64 lengths, got {', '.join(given)}", UpstreamWarning
        )
    if reduction == "mean":
        return reductions.mean(loss / as_type(label_lengths, loss._format).reshape([-1]))
    return reductions.sum(loss) if reduction == "sum" else loss
