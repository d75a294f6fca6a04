"""Sampling, unpooling, the margin losses and the detectors' ops against real Paddle: values and gradients."""

import re

import numpy as np
import pytest

import minitensor

real = pytest.importorskip("paddle")

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*deprecated", "ignore:output_size in forward")

random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape).astype("float32")


def observe(paddle, expr, arrays):
    """The result, and the gradient of each input with a name of one letter (zero if it gets none)."""
    tensors = {name: paddle.to_tensor(array) for name, array in arrays.items()}
    varied = [tensor for name, tensor in tensors.items() if len(name) == 1]
    for tensor in varied:
        tensor.stop_gradient = False
    names = {"paddle": paddle, "nn": paddle.nn, "F": paddle.nn.functional, "V": paddle.vision.ops}
    out = eval(expr, names | tensors)
    if varied:
        weights = np.cos(np.arange(np.prod(list(out.shape), dtype=int))).reshape(list(out.shape))
        (out * paddle.to_tensor(weights).astype(out.dtype)).sum().backward()
    grads = [paddle.zeros_like(tensor) if tensor.grad is None else tensor.grad for tensor in varied]
    return [tensor.numpy() for tensor in (out, *grads)]


def assert_agree(expr, peers=None, **arrays):
    arrays = {name: array for name, array in arrays.items() if re.search(rf"\b{name}\b", expr)}
    both = observe(minitensor, expr, arrays), observe(real, peers or expr, arrays)
    for ours, theirs in zip(*both, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=3e-5, strict=True)


@pytest.mark.parametrize("align", [True, False])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(5, 4), (3, 4, 5), (5, 9)])
def test_grid_sample(size, mode, padding, align):
    grid = normal(2, *[6] * len(size), len(size)) * 2
    if size == (5, 9):  # on pixels, and midway between them
        grid = np.round(grid * 4) / 8
        grid[(grid % 2 == 1) & (padding != "zeros")] = (
            0  # on the rim, Paddle's CPU has a slope and its GPU none
        )
    assert_agree(f"F.grid_sample(x, g, {mode!r}, {padding!r}, {align})", x=normal(2, 3, *size), g=grid)


@pytest.mark.parametrize(
    "expr",
    [
        *[
            "F.affine_grid(t, [2, 3, 4, 5])",
            "F.affine_grid(t, (2, 3, 1, 5), False)",
            "F.affine_grid(t, shape)",
        ],
        *["F.affine_grid(u, [2, 1, 3, 4, 5])", "F.affine_grid(u, [2, 1, 3, 4, 5], align_corners=False)"],
        *["F.affine_grid(t, [1, 3, 4, 5])", "F.grid_sample(input=x, grid=F.affine_grid(t, x.shape))"],
    ],
)
def test_affine_grid(expr):
    assert_agree(
        expr, t=normal(2, 2, 3), u=normal(2, 3, 4), x=normal(2, 3, 4, 5), shape=np.int32([2, 1, 3, 2])
    )


@pytest.mark.parametrize("window", ["2", "3, 2", "3, 2, 1", "3, 1, 1"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_unpooling(rank, window):
    x, pooled = normal(2, 3, *(7, 6, 5)[:rank]), f"*F.max_pool{rank}d(x, {window}, return_mask=True)"
    assert_agree(f"F.max_unpool{rank}d({pooled}, {window}, output_size=list(x.shape))", x=x)
    assert_agree(f"nn.MaxUnPool{rank}D({window})({pooled}, list(x.shape))", x=x)


LOSS_INPUTS = {
    **{name: normal(5, 4) for name in "xyz"},
    "w": np.float32([1, 2, 0.5, 3]),
    "v": normal(2, 3, 4),
    "hard": np.array([0, 3, 1, 1, 2]),
    "several": np.array([[0, 3, -1, 1], [-1, 0, 0, 0], [2, 1, 0, 3], [1, 1, -1, -1], [2, -1, 3, 0]]),
    "signs": np.sign(normal(5, 4)),
    "bits": (normal(5, 4) > 0).astype("float32"),
    "pixels": random.integers(4, size=(2, 3, 1)),
}
LOSSES = [
    *["F.sigmoid_focal_loss(x, bits, reduction=R)", "F.sigmoid_focal_loss(x * 9, bits, w[:1], 0.6, 1.5, R)"],
    *["F.margin_ranking_loss(x, y, signs, reduction=R)", "nn.MarginRankingLoss(0.4, R)(x, y[0], signs)"],
    *["F.margin_ranking_loss(x[0, 0], y[0, 0], signs[0, 0], 3.0, R)"],
    *["F.soft_margin_loss(x, signs.astype('int32'), R)", "nn.SoftMarginLoss(R)(x, signs)"],
    *["F.hinge_embedding_loss(x, signs, reduction=R)", "nn.HingeEmbeddingLoss(0.3, R)(x, signs * bits)"],
    *["F.cosine_embedding_loss(x, y, signs[:, 0], reduction=R)"],
    *["nn.CosineEmbeddingLoss(-0.3, R)(x[0], y[0], signs[:1, 0].astype('int64'))"],
    *["F.triplet_margin_loss(x, y, z, reduction=R)", "nn.TripletMarginLoss(0.5, 1, 0.1, True, R)(x, y, z)"],
    *["F.triplet_margin_with_distance_loss(x, y, z, lambda a, b: (a - b).abs().sum(1), 2.0, True, R)"],
    *["nn.TripletMarginWithDistanceLoss(None, 0.5, True, R)(x, y, z)"],
    *["F.multi_margin_loss(x, hard, reduction=R)", "nn.MultiMarginLoss(2, 0.5, w, R)(x, hard)"],
    *["F.multi_margin_loss(x[:1], hard[:1], 1, 2.0, w, R)"],
    *["F.multi_label_margin_loss(x, several, R)", "nn.MultiLabelMarginLoss(R)(x, several.astype('int32'))"],
    *["F.multi_label_soft_margin_loss(x, bits, reduction=R)", "nn.MultiLabelSoftMarginLoss(w, R)(x, signs)"],
]


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("expr", LOSSES)
def test_loss(expr, reduction):
    assert_agree(re.sub(r"\bR\b", repr(reduction), expr), **LOSS_INPUTS)


@pytest.mark.parametrize(
    "expr",
    [
        *["F.dice_loss(F.softmax(v), pixels)", "F.dice_loss(F.softmax(x), hard[:, None], 0.5)"],
        *["F.npair_loss(x, y, hard)", "F.npair_loss(x, y, hard.astype('float32'), 0.5)"],
        *["F.pairwise_distance(x, y)", "F.pairwise_distance(x1=v, x2=w, p=3, eps=0.0, keepdim=True)"],
        *["nn.PairwiseDistance(1, eps=0.5)(x1=x, x2=y)"],
    ],
)
def test_other_losses(expr):
    assert_agree(expr, **LOSS_INPUTS)


@pytest.mark.parametrize("margins", [(1.0, 0.5, 0.0), (1.35, 0.0, 0.0), (1.0, 0.0, 0.35), (0.9, 0.4, 0.15)])
def test_margin_cross_entropy_against_its_formula_in_paddles_ops(margins):
    """Paddle has this op only for GPUs."""
    turned = "paddle.cos(paddle.acos(x.tanh()) * {} + {}) - {}".format(*margins)
    logits = f"paddle.where(F.one_hot(hard, 4) > 0, {turned}, x.tanh()) * 8"
    formula = f"F.cross_entropy({logits}, hard[:, None], reduction='none')"
    assert_agree(
        f"F.margin_cross_entropy(x.tanh(), hard, *{margins}, 8, reduction=None)", formula, **LOSS_INPUTS
    )


@pytest.mark.parametrize(
    "expr",
    [
        "V.deform_conv2d(x, o[:, :12, :5, :4], w)",
        "V.deform_conv2d(x, o[:, :12] * 0, w, b, padding=1)",
        "V.deform_conv2d(x, o * 3, w, b, 1, [1, 1], 1, 2, 1, m)",
        "V.deform_conv2d(x, o[..., :3, :4], w[:, :2], None, [2, 1], 1, [3, 2], 2, 2, m[..., :3, :4])",
        "V.deform_conv2d(x, o[:, :12], w[:4, :1], padding=1, groups=4)",
    ],
)
def test_deform_conv2d(expr):
    shapes = {"x": (2, 4, 6, 6), "o": (2, 24, 7, 6), "w": (6, 4, 2, 3), "b": (6,), "m": (2, 12, 7, 6)}
    assert_agree(expr, **{name: normal(*shape) for name, shape in shapes.items()})


BOXES = np.float32([[0, 0, 8, 6], [1.3, 2.2, 5.9, 4.1], [-4, -3, 14, 20], [2, 2, 2.4, 2.1], [20, 20, 25, 30]])


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize("options", ["2, 1.0, -1", "(3, 4), 0.5, -1", "(1, 3), 1.0, 2", "5, 0.3, 1"])
def test_roi_align(options, aligned):
    arrays = {"x": normal(3, 2, 7, 9), "boxes": BOXES, "counts": np.int32([2, 0, 3])}
    assert_agree(f"V.roi_align(fixed, boxes, counts, {options}, {aligned})", fixed=arrays["x"], **arrays)
    if aligned:  # Paddle's CPU gradient is wrong for a box under a pixel wide
        arrays["boxes"] = BOXES + np.float32([0, 0, 4, 4])
    assert_agree(f"V.roi_align(x, boxes, counts, {options}, {aligned})", **arrays)
    assert_agree(f"V.RoIAlign((2, 3), 0.7)(x, boxes, counts, {aligned})", **arrays)


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "0.0",
        "0.1, scores",
        "0.5, scores",
        "0.2, scores, kinds, [0, 1, 2]",
        "0.2, scores, kinds, [2, 0], 7",
    ],
)
def test_nms(arguments):
    corners = random.integers(12, size=(80, 2))
    boxes = np.hstack([corners, corners + random.integers(1, 6, (80, 2))]).astype("float32")
    assert_agree(
        f"V.nms(boxes, {arguments})", boxes=boxes, scores=normal(80), kinds=random.integers(3, size=80)
    )


@pytest.mark.parametrize(
    "expr",
    [
        *[
            "vision.ops.DeformConv2D(4, 6, [2, 3], groups=2)",
            "vision.ops.DeformConv2D(4, 6, 1, bias_attr=False)",
        ],
        *["vision.ops.RoIAlign(2)", "nn.MaxUnPool1D(2)", "nn.MaxUnpool2d(2, output_size=[4, 4])"],
        *["nn.PairwiseDistance()", "nn.PairwiseDistance(1, 0.1, True, 'given')", "nn.TripletMarginLoss()"],
    ],
)
def test_repr_names_and_state(expr):
    def summary(paddle):
        with paddle.utils.unique_name.guard():
            layer = eval(expr, {"nn": paddle.nn, "vision": paddle.vision})
        return (
            repr(layer),
            layer.full_name(),
            [(k, p.name, list(p.shape)) for k, p in layer.state_dict().items()],
        )

    assert summary(minitensor) == summary(real)
