"""The functions of `vision.ops` that make, code and prune boxes. Their results have no gradient."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor import ops
from minitensor._errors import one_of
from minitensor.core.formats import int32
from minitensor.core.tensor import describe
from minitensor.ops.arguments import api, check_tensor, constant, integers
from minitensor.ops.gathering import positions
from minitensor.ops.nn import boxes as rules
from minitensor.ops.nn.operands import noting_kernel
from minitensor.ops.typing import Tensor


def _check_shape(argument: str, x: Tensor, *shape: int | str) -> None:
    """A letter stands for any length."""
    check_tensor(argument, x)
    if x.ndim != len(shape) or any(
        n != m for n, m in zip(shape, x.shape, strict=True) if not isinstance(n, str)
    ):
        raise ValueError(f"{argument} must have shape [{', '.join(map(str, shape))}], got {describe(x)}")


def _run(op: Any, *inputs: Tensor | None, **attributes: Any) -> Any:
    results = op(*inputs, **attributes)
    noting_kernel(op, results if isinstance(results, Tensor) else results[0])
    return results


@api(torch_names=False)
def yolo_box(
    x: Tensor,
    img_size: Tensor,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """The boxes [N, M, 4] and class scores [N, M, classes] that a YOLOv3 head predicts (Redmon, 2018).

    `anchors` lists widths and heights by turns. A box less sure than `conf_thresh` is all zeros.
    """
    if not (flat := integers(anchors)) or len(flat) % 2 or downsample_ratio <= 0:
        raise ValueError(
            f"expected pairs of anchors and a positive ratio, got {anchors} and {downsample_ratio}"
        )
    _check_shape("x", x, "N", len(flat) // 2 * (class_num + 5 + bool(iou_aware)), "H", "W")
    _check_shape("img_size", img_size, len(x), 2)
    cells = np.reshape(flat, (-1, 2)) / downsample_ratio
    options = {"least": float(conf_thresh), "clip": bool(clip_bbox), "stretch": float(scale_x_y)}
    share = float(iou_aware_factor) if iou_aware else None
    return tuple(
        _run(rules.yolo_box, x, positions(img_size), anchors=cells.tolist(), iou_share=share, **options)
    )


@api(torch_names=False)
def prior_box(
    input: Tensor,
    image: Tensor,
    min_sizes: Sequence[float] | float,
    max_sizes: Sequence[float] | None = None,
    aspect_ratios: Sequence[float] | float = (1.0,),
    variance: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = (0.0, 0.0),
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """SSD's boxes [H, W, priors, 4] round each cell of `input`, in parts of `image`, and their variances."""
    _check_shape("input", input, *"NCHW")
    _check_shape("image", image, *"NCHW")
    small, large, ratios = np.atleast_1d(min_sizes), np.atleast_1d(max_sizes or []), [1.0]
    if len(large) not in (0, len(small)) or (len(steps), len(variance)) != (2, 4) or (small <= 0).any():
        raise ValueError("expected positive min_sizes, a max_size for each or none, 2 steps and 4 variances")
    for ratio in np.atleast_1d(aspect_ratios).tolist():
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    sides = []
    for i, side in enumerate(small.tolist()):
        shapes = [[side * math.sqrt(ratio), side / math.sqrt(ratio)] for ratio in ratios]
        if len(large):
            shapes.insert(1 if min_max_aspect_ratios_order else len(shapes), [math.sqrt(side * large[i])] * 2)
        sides += shapes
    size = list(image.shape[:1:-1])
    steps = list(steps) if all(steps) else np.divide(size, input.shape[:1:-1]).tolist()
    out = _run(rules.prior_box, input, sides=sides, steps=steps, offset=float(offset), image=size)
    return ops.clip(out, 0, 1) if clip else out, constant(np.tile(variance, (*out.shape[:3], 1)), out)


@api(torch_names=False)
def box_coder(
    prior_box: Tensor,
    prior_box_var: Tensor | Sequence[float],
    target_box: Tensor,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    name: str | None = None,
) -> Tensor:
    """The moves [N, M, 4] that take each of M priors to each of N boxes or, decoding, the boxes they lead to.

    When decoding, `axis` is the axis of the moves along which the priors are repeated.
    """
    kinds = "encode_center_size", "decode_center_size"
    encode = one_of("box_coder", "code_type", code_type, kinds) == kinds[0]
    _check_shape("prior_box", prior_box, "M", 4)
    variances = prior_box_var if isinstance(prior_box_var, Tensor) else constant(prior_box_var, prior_box)
    _check_shape("prior_box_var", variances, *prior_box.shape[variances is not prior_box_var :])
    across = one_of("box_coder", "axis", axis, (0, 1)) and not encode
    lengths: Any = ["N"] if encode else [len(prior_box), "N"] if across else ["N", len(prior_box)]
    _check_shape("target_box", target_box, *lengths, 4)
    priors = [each[..., None, :] if across else each for each in (prior_box, variances)]
    targets = target_box[:, None] if encode else target_box
    return _run(rules.box_coder, *priors, targets, encode=encode, pixel=int(not box_normalized))


def _check_scored(bboxes: Tensor, scores: Tensor) -> None:
    _check_shape("bboxes", bboxes, "N", "M", 4)
    _check_shape("scores", scores, len(bboxes), "C", bboxes.shape[1])


def _check_counts(rois_num: Tensor | None, boxes: Tensor) -> None:
    if rois_num is None or sum(counts := integers(rois_num)) != len(boxes) or min(counts, default=0) < 0:
        raise ValueError(f"rois_num must share the {len(boxes)} boxes among the images, got {rois_num}")


@api(torch_names=False)
def multiclass_nms3(
    bboxes: Tensor,
    scores: Tensor,
    rois_num: Tensor | None,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> tuple[Tensor, ...]:
    """`nms` in each class of each image: rows of (class, score, *box), their indices, and their counts.

    Paddle has it only in `_C_ops`. With `rois_num`, each class has boxes of its own.
    """
    if scores.ndim == 2:
        _check_shape("bboxes", bboxes, *scores.shape, 4)
        _check_counts(rois_num, bboxes)
    else:
        _check_scored(bboxes, scores)
    options = {
        "least": score_threshold,
        "most": integers([nms_top_k, keep_top_k]),
        "background": background_label,
    }
    counts, how = rois_num if scores.ndim == 2 else None, (nms_threshold, nms_eta, int(not normalized))
    return tuple(_run(rules.multiclass_nms, bboxes, scores, counts, how=how, **options))


@api(torch_names=False)
def matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    return_rois_num: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Lower the score of each box by its overlaps with better ones of its class (Wang et al., 2020).

    Return rows of (class, score, *box), how many belong to each image, and their indices among all boxes.
    """
    _check_scored(bboxes, scores)
    limits = {"least": (score_threshold, post_threshold), "most": integers([nms_top_k, keep_top_k])}
    options = {"sigma": gaussian_sigma if use_gaussian else None, "pixel": int(not normalized)}
    out, index, counts = _run(
        rules.matrix_nms, bboxes, scores, background=background_label, **limits, **options
    )
    return out, counts if return_rois_num else None, index if return_index else None


@api(torch_names=False)
def generate_proposals(
    scores: Tensor,
    bbox_deltas: Tensor,
    img_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    return_rois_num: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Faster R-CNN's regions: the best anchors, moved, clipped and pruned; their scores; a count an image."""
    if not return_rois_num:
        raise ValueError("return_rois_num must be True, as in Paddle's dynamic graph")
    _check_shape("scores", scores, *"NAHW")
    _check_shape("bbox_deltas", bbox_deltas, len(scores), 4 * scores.shape[1], *scores.shape[2:])
    _check_shape("img_size", img_size, len(scores), 2)
    if {anchors._array.size, variances._array.size} != {4 * math.prod(scores.shape[1:])}:
        raise ValueError(f"anchors and variances must hold 4 numbers for each score, got {describe(anchors)}")
    most, how = integers([pre_nms_top_n, post_nms_top_n]), (nms_thresh, eta, int(pixel_offset))
    inputs = scores, bbox_deltas, img_size, anchors, variances
    return tuple(_run(rules.proposals, *inputs, most=most, side=min_size, how=how))


@api(torch_names=False)
def distribute_fpn_proposals(
    fpn_rois: Tensor,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = False,
    rois_num: Tensor | None = None,
    name: str | None = None,
) -> tuple[list[Tensor], Tensor, list[Tensor]]:
    """Share boxes among the levels of a feature pyramid, by their size (Lin et al., 2017).

    Return each level's boxes, the indices that restore their order, and each level's count for each image.
    """
    _check_shape("fpn_rois", fpn_rois, "R", 4)
    _check_counts(rois_num, fpn_rois)
    if not 0 < min_level < max_level:
        raise ValueError(f"expected 0 < min_level < max_level, got {min_level} and {max_level}")
    levels = _run(
        rules.pyramid_levels, fpn_rois, level=refer_level, side=refer_scale, pixel=int(pixel_offset)
    )
    boxes, levels = (
        ops.cast(fpn_rois._detached(), levels._format),
        ops.nan_to_num(levels).clip(min_level, max_level),
    )
    counts = integers(rois_num)
    images = constant(np.repeat(np.arange(len(counts)), counts), levels, int32)
    chosen = [levels == level for level in range(min_level, max_level + 1)]
    shares = [ops.cast(ops.bincount(images[each], minlength=len(counts)), int32) for each in chosen]
    return (
        [boxes[each] for each in chosen],
        ops.cast(ops.argsort(ops.argsort(levels))[:, None], int32),
        shares,
    )
