"""How detectors make, code and prune boxes, each (left, top, right, bottom). There are no gradients here.

`pixel` is 1 where coordinates name whole pixels, so that a box from 2 to 2 is one wide, and otherwise 0.
"""

import math
from typing import Any

import numpy as np

from minitensor.core.op import define_op
from minitensor.core.promotion import floats
from minitensor.core.rounding import Array, in_float64

Pruning = tuple[float, float, int]  # the arguments of `survivors`


def _areas(boxes: Array, pixel: int) -> Array:
    sides = boxes[..., 2:] - boxes[..., :2]
    return np.where((sides < 0).any(-1), 0, np.prod(sides + pixel, -1))


def _overlaps(box: Array, boxes: Array, pixel: int) -> Array:
    """What `box` shares with each of `boxes`, as a part of what the two cover together."""
    both = np.concatenate([np.maximum(box, boxes)[..., :2], np.minimum(box, boxes)[..., 2:]], -1)
    shared = _areas(both, pixel)
    return np.where(shared, shared / (_areas(box, pixel) + _areas(boxes, pixel) - shared), 0)


def survivors(boxes: Array, kinds: Array | None, threshold: float, eta: float = 1, pixel: int = 0) -> Array:
    """The index of each box that no kept box before it, of its kind, overlaps by more than `threshold`.

    A threshold above 0.5 shrinks by `eta` at each box that is kept.
    """
    rest, worst, kept = np.arange(len(boxes)), np.full(len(boxes), -np.inf, boxes.dtype), []
    while rest.size:
        best, rest = rest[0], rest[1:]
        kept.append(best)
        rivals = rest if kinds is None else rest[kinds[rest] == kinds[best]]
        worst[rivals] = np.fmax(worst[rivals], _overlaps(boxes[best], boxes[rivals], pixel))
        threshold *= eta if eta < 1 and threshold > 0.5 else 1
        rest = rest[~(worst[rest] > threshold)]
    return np.array(kept, np.int64)


def _best(scores: Array, count: int, above: float | None = None) -> Array:
    """The indices of the `count` highest scores, or of all if that is negative."""
    order = np.argsort(-scores, stable=True)
    return (order if above is None else order[scores[order] > above])[: count if count >= 0 else None]


def _centred(boxes: Array, pixel: int) -> tuple[Array, Array]:
    sides = boxes[..., 2:] - boxes[..., :2] + pixel
    return boxes[..., :2] + sides / 2, sides


def _corners(centres: Array, sides: Array, pixel: int = 0) -> Array:
    return np.concatenate([centres - sides / 2, centres + sides / 2 - pixel], -1)


def _moved(priors: Array, moves: Array, pixel: int, most: float = math.inf) -> Array:
    centres, sides = _centred(priors, pixel)
    growth = in_float64(np.exp, np.minimum(moves[..., 2:], most))
    return _corners(moves[..., :2] * sides + centres, growth * sides, pixel)


def _cells(x: Array, dtype: Any) -> Array:
    """[H, W, 2]: the column and row of each place in the images."""
    return np.moveaxis(np.indices(x.shape[2:], dtype)[::-1], 0, -1)


@define_op("box_coder", promote=floats)
def box_coder(priors: Array, variances: Array, targets: Array, *, encode: bool, pixel: int) -> Array:
    """The three broadcast against each other."""
    if not encode:
        return _moved(priors, targets * variances, pixel)
    (centres, sides), goal = _centred(priors, pixel), _centred(targets, pixel)[1]
    shifts = ((targets[..., :2] + targets[..., 2:]) / 2 - centres) / sides
    return np.concatenate([shifts, in_float64(np.log, np.abs(goal / sides))], -1) / variances


@define_op("prior_box", promote=floats)
def prior_box(x: Array, *, sides: Any, steps: Any, offset: float, image: Any) -> Array:
    """A box of each of `sides` round each cell of `x`, in parts of `image`. Every pair is (x, y)."""
    centres = (_cells(x, float)[:, :, None] + offset) * steps
    return (_corners(centres, np.array(sides)) / np.tile(image, 2)).astype(x.dtype)


@define_op("yolo_box", promote=floats, outputs=("boxes", "scores"))
def yolo_box(
    x: Array, sizes: Array, *, anchors: Any, least: float, clip: bool, stretch: float, iou_share: float | None
) -> tuple[Array, ...]:
    """`anchors` are in cells. With an `iou_share`, the first channels predict each anchor's overlap."""
    (batch, channels, height, width), count = x.shape, len(anchors)
    chances, skip = in_float64(lambda x: 1 / (1 + np.exp(-x)), x), 0 if iou_share is None else count
    shape = batch, count, (channels - skip) // count, height, width
    raw, squashed = (np.moveaxis(each[:, skip:].reshape(shape), 2, -1) for each in (x, chances))
    sure = squashed[..., 4:5]
    if iou_share is not None:
        sure = in_float64(
            lambda a, b: a ** (1 - iou_share) * b**iou_share, sure, chances[:, :count, ..., None]
        )
    image = sizes[:, None, None, None, ::-1].astype(x.dtype)
    cell = image / np.array([width, height], x.dtype)
    centres = _cells(x, x.dtype) + squashed[..., :2] * stretch - (stretch - 1) / 2
    sides = in_float64(np.exp, raw[..., 2:4]) * np.array(anchors, x.dtype)[:, None, None]
    boxes = _corners(centres * cell, sides * cell)
    if clip:
        boxes = np.concatenate([np.maximum(boxes[..., :2], 0), np.minimum(boxes[..., 2:], image - 1)], -1)
    found = (np.where(sure < least, 0, each) for each in (boxes, sure * squashed[..., 5:]))
    return tuple(each.reshape(batch, count * height * width, each.shape[-1]) for each in found)


def _detections(
    boxes: Array, scores: Any, counts: Array | None, background: int, most: int, prune: Any
) -> Array:
    """Rows of (image, class, index, score, *box): each image's `most` best, of those that `prune` picks.

    Classes share boxes [N, M, 4], with scores [N, C, M]. With `counts`, each has its own: [R, C, 4], [R, C].
    """
    places: Any = np.arange(math.prod(boxes.shape[:2])).reshape(boxes.shape[:2])
    if counts is not None:
        scores, places = (
            [part.T for part in np.split(each, counts.cumsum())[:-1]] for each in (scores, places)
        )
    boxes, found = boxes.reshape(-1, 4), [np.empty((0, 8))]
    for image, (chances, index) in enumerate(zip(scores, places, strict=True)):
        rows, index = [np.empty((0, 8))], np.broadcast_to(index, chances.shape)
        for kind in np.setdiff1d(np.arange(len(chances)), background):
            at, left = prune(boxes[index[kind]], chances[kind])
            rows.append(
                np.c_[np.tile([image, kind], (len(at), 1)), index[kind, at], left, boxes[index[kind, at]]]
            )
        every = np.concatenate(rows)
        found.append(every[_best(every[:, 3], most)])
    return np.concatenate(found)


def _results(rows: Array, images: int, dtype: Any) -> tuple[Array, ...]:
    counts = np.bincount(rows[:, 0].astype(int), minlength=images)
    return (
        np.c_[rows[:, 1], rows[:, 3:]].astype(dtype),
        rows[:, 2:3].astype(np.int32),
        counts.astype(np.int32),
    )


@define_op("multiclass_nms3", promote=floats, extras=("index", "kept"))
def multiclass_nms(
    boxes: Array,
    scores: Array,
    counts: Array | None,
    *,
    least: float,
    most: Any,
    background: int,
    how: Pruning,
) -> tuple[Array, ...]:
    """`most` is how many boxes of a class compete, and how many an image keeps."""

    def prune(boxes: Array, scores: Array) -> tuple[Array, Array]:
        at = _best(scores, most[0], least)
        at = at[survivors(boxes[at], None, *how)]
        return at, scores[at]

    rows = _detections(boxes, scores, counts, background, most[1], prune)
    order = np.lexsort(rows.T[: 2 if counts is None else 3][::-1])
    return _results(rows[order], len(boxes if counts is None else counts), boxes.dtype)


@define_op("matrix_nms", promote=floats, extras=("index", "kept"))
def matrix_nms(
    boxes: Array, scores: Array, *, least: Any, most: Any, background: int, sigma: float | None, pixel: int
) -> tuple[Array, ...]:
    """`least` is the score that a box needs before its decay, and after."""

    def prune(boxes: Array, scores: Array) -> tuple[Array, Array]:
        at = _best(scores, most[0], least[0])
        overlaps = np.tril(_overlaps(boxes[at, None], boxes[at], pixel), -1)
        hidden = overlaps.max(1, initial=0)  # a box that is itself hidden hides others less
        if sigma is None:
            decays = (1 - overlaps) / (1 - hidden)
        else:
            decays = in_float64(np.exp, (hidden * hidden - overlaps * overlaps) * sigma)
        left = scores[at] * np.fmin.reduce(decays, 1, initial=1)
        return at[left > least[1]], left[left > least[1]]

    return _results(_detections(boxes, scores, None, background, most[1], prune), len(boxes), boxes.dtype)


@define_op("generate_proposals", promote=floats, outputs=("boxes", "chances"), extras=("counts",))
def proposals(
    scores: Array,
    moves: Array,
    sizes: Array,
    anchors: Array,
    variances: Array,
    *,
    most: Any,
    side: float,
    how: Pruning,
) -> tuple[Array, ...]:
    """`most` is how many of an image's boxes compete, and how many it keeps. No side is below `side`."""
    kept, pixel = [], how[2]
    for image, (height, width) in enumerate(sizes.astype(scores.dtype)):
        chances, steps = (np.moveaxis(each[image], 0, -1).ravel() for each in (scores, moves))
        at = _best(chances, most[0] or -1)
        steps = steps.reshape(-1, 4)[at] * variances.reshape(-1, 4)[at]
        boxes = _moved(anchors.reshape(-1, 4)[at], steps, pixel, math.log(1000 / 16))
        boxes = boxes.clip(0, np.array([width, height] * 2) - pixel)
        rows = np.c_[boxes, chances[at]][(_centred(boxes, pixel)[1] >= max(side, 1)).all(1)]
        if how[0] > 0:
            rows = rows[survivors(rows[:, :4], None, *how)[: most[1] if most[1] > 0 else None]]
        kept.append(rows if len(rows) else np.zeros((1, 5), rows.dtype))  # as in Paddle
    rows = np.concatenate([np.empty((0, 5), scores.dtype), *kept])
    return rows[:, :4].copy(), rows[:, 4:].copy(), np.array(list(map(len, kept)), np.int32)


@define_op("distribute_fpn_proposals:pyramid_levels", promote=floats)
def pyramid_levels(boxes: Array, *, level: int, side: float, pixel: int) -> Array:
    """A box of `side` belongs to `level`, and one of twice that to the next."""
    return np.floor(in_float64(np.log2, np.sqrt(_areas(boxes, pixel)) / side + 1e-6) + level)
