"""The ops of object detectors: deformable convolution, pooling over boxes, and the pruning of boxes."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from minitensor import ops
from minitensor.core.basics import Shape
from minitensor.core.op import define_op
from minitensor.core.promotion import floats
from minitensor.core.rounding import Array, widen
from minitensor.core.summation import contract
from minitensor.core.tensor import describe
from minitensor.device import MatrixUnit
from minitensor.ops.arguments import Ints, number
from minitensor.ops.typing import Tensor

from .boxes import survivors
from .convolution import _check_weight
from .mixing import Mix
from .operands import check_optional, only_floats
from .sampling import deposit, sample, slopes
from .windows import FORMATS, Window, check_layout, lay, make_window, paddings, positive

# ---- Deformable convolution
#
# Each group of channels that shares its offsets is an image of its own, and is sampled at [taps, *steps].
# These helpers serve the rule with arrays, and the derivatives with tensors.

Plan = tuple[Window, int, str]  # the window, the number of groups, and the padding that `sample` takes


def _bent_taps(x: Any, offset: Any, plan: Plan) -> tuple[Any, Any, dict[str, Any]]:
    """The arguments of `sample`: the images, the point of each tap at each step, and the attributes."""
    down, across = sweeps = lay(plan[0], x.shape[2:])
    y_places, x_places = (
        np.arange(s.kernel)[:, None] * s.dilation + np.arange(s.steps) * s.stride - s.before for s in sweeps
    )
    straight = np.stack(np.broadcast_arrays(x_places[:, None], y_places[:, None, :, None]), -1)
    straight = straight.reshape(-1, down.steps, across.steps, 2)
    shares = offset.shape[1] // (2 * len(straight))
    shape = len(x) * shares, len(straight), 2, down.steps, across.steps
    images = len(x) * shares, x.shape[1] // shares, *x.shape[2:]
    attributes = {"plan": ("bilinear", plan[2], "pixels"), "orders": (0, 0)}
    if isinstance(x, Tensor):
        moves = ops.flip(ops.moveaxis(ops.reshape(offset, shape), 2, -1), -1)
        return ops.reshape(x, images), moves + x._like(straight.astype(x._array.dtype)), attributes
    moves = np.flip(np.moveaxis(offset.reshape(shape), 2, -1), -1)
    return x.reshape(images), moves + straight.astype(x.dtype), attributes


def _as_seen(points: Any) -> Shape:
    """The shape in which a mask multiplies the samples."""
    return len(points), 1, *points.shape[1:-1]


@define_op("deformable_conv_v1:deform_conv2d", matrix=True, promote=only_floats)
def deformable_conv(
    x: Array, offset: Array, weight: Array, mask: Array | None, *, plan: Plan, unit: MatrixUnit
) -> Array:
    images, points, attributes = _bent_taps(widen(x), widen(offset), plan)
    seen, groups = sample.rule(images, points, **attributes), plan[1]
    seen = seen if mask is None else seen * widen(mask).reshape(_as_seen(points))
    steps = math.prod(offset.shape[2:])
    out = np.empty((len(x), groups, len(weight) // groups, steps), seen.dtype)
    filters = widen(weight).reshape(groups, len(weight) // groups, -1)
    seen = seen.reshape(len(x), groups, filters.shape[2], steps)
    contract(unit, filters, np.moveaxis(seen, 0, 2), np.moveaxis(out, 0, 2), 1, 1)
    return out.reshape(len(x), len(weight), *offset.shape[2:])


def _by_group(x: Tensor, plan: Plan, grad: Tensor) -> Tensor:
    """The output or the samples as [batch, groups, rows, steps]."""
    batch, steps = len(grad), math.prod(grad.shape[2:])
    return ops.reshape(x, [batch, plan[1], x._array.size // (batch * plan[1] * steps or 1), steps])


@deformable_conv.derivative("weight")
def _deformable_conv_dweight(
    grad: Tensor, x: Tensor, offset: Tensor, mask: Tensor | None, weight_shape: Shape, plan: Plan
) -> Tensor:
    if not len(grad):
        return grad._like(np.zeros(weight_shape, grad._array.dtype))
    images, points, attributes = _bent_taps(x, offset, plan)
    seen = sample(images, points, **attributes)
    seen = seen if mask is None else seen * ops.reshape(mask, _as_seen(points))
    each = ops.matmul(_by_group(grad, plan, grad), _by_group(seen, plan, grad), transpose_y=True)
    return ops.reshape(ops.sum(each, 0), weight_shape)


@deformable_conv.derivative("x", "offset", "mask")
def _deformable_conv_d(
    grad: Tensor, x: Tensor, offset: Tensor, weight: Tensor, mask: Any, plan: Plan, position: int
) -> Tensor:
    name = deformable_conv.inputs[position]
    if not len(grad):
        return {"x": x, "offset": offset, "mask": mask}[name] * 0
    images, points, attributes = _bent_taps(x, offset, plan)
    filters = ops.reshape(weight, [plan[1], len(weight) // plan[1], -1])
    back = ops.matmul(filters, _by_group(grad, plan, grad), transpose_x=True)
    back = ops.reshape(back, [*images.shape[:2], *points.shape[1:-1]])
    if name == "mask":
        return ops.reshape(ops.sum(back * sample(images, points, **attributes), 1), mask.shape)
    back = back if mask is None else back * ops.reshape(mask, _as_seen(points))
    if name == "x":
        return ops.reshape(deposit(back, points, **attributes, size=x._array.shape[2:]), x.shape)
    return ops.reshape(
        ops.moveaxis(ops.flip(slopes(back, images, points, **attributes), -1), -1, 2), offset.shape
    )


def deform(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    mask: Tensor | None,
    window: tuple[Ints, Any, Ints],
    groups: int,
    deformable_groups: int,
    outside: str,
) -> Tensor:
    """`deform_conv2d` for any dialect, without its bias. `window` is the stride, padding and dilation."""
    check_layout(x, "NCHW", FORMATS[2])
    check_optional(mask=mask)
    groups, shares = positive("groups", groups), positive("deformable_groups", deformable_groups)
    _check_weight(x, weight, groups, last=False, transposed=False)
    if x.shape[1] % shares:
        raise ValueError(f"deformable_groups must divide the {x.shape[1]} channels of x, got {shares}")
    (stride, padding, dilation), kernel = window, weight._array.shape[2:]
    plan = make_window(kernel, stride, dilation, paddings(padding, 2, False)), groups, outside
    steps = [sweep.steps for sweep in lay(plan[0], x.shape[2:], may_overhang=False)]
    for argument, value, each in ("offset", offset, 2), ("mask", mask, 1):
        wanted = [len(x), each * shares * math.prod(kernel), *steps]
        if value is not None and list(value.shape) != wanted:
            raise ValueError(
                f"{argument} must have shape {wanted}, with {each} for each tap of each deformable group, "
                f"got {describe(value)}"
            )
    return deformable_conv(x, offset, weight, mask, plan=plan)


# ---- Boxes, each (left, top, right, bottom)

Bins = tuple[Shape, float, int, bool]  # the output's size, spatial_scale, sampling_ratio and aligned


def check_boxes(boxes: Tensor) -> None:
    """Raise unless these are N boxes."""
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ValueError(f"boxes must have shape [N, 4], got {describe(boxes)}")


def _bin_means(start: Any, stop: Any, bins: int, length: int, ratio: int, aligned: bool) -> tuple[slice, Mix]:
    """Along one axis, the pixels that a box reaches, and the mix of them that is each bin's mean."""
    width = (stop - start if aligned else max(stop - start, start.dtype.type(1))) / bins
    count = ratio if ratio > 0 else max(math.ceil(width), 0)
    steps = np.arange(bins, dtype=start.dtype)[:, None], np.arange(count, dtype=start.dtype) + 0.5
    places = start + steps[0] * width + steps[1] * width / count
    rows, _ = kept = np.nonzero((places >= -1) & (places <= length))
    places = places[kept].clip(0, length - 1)
    before = places.astype(np.intp)
    columns, past = np.append(before, np.minimum(before + 1, length - 1)), places - before
    first, last = columns.min(initial=length - 1), columns.max(initial=0)
    shape = bins, max(last + 1 - first, 0)
    return slice(first, last + 1), Mix(
        shape, np.tile(rows, 2), columns - first, np.append(1 - past, past) / count
    )


def _regions(boxes: Array, counts: Array, size: Shape, bins: Bins) -> Iterator[tuple[Any, Mix, Mix]]:
    """For each box, the index of the pixels that it reaches, and its mixes down and across."""
    (height, width), scale, ratio, aligned = bins
    corners = boxes * boxes.dtype.type(np.float32(scale)) - 0.5 * aligned
    if (wrong := boxes[~(np.abs(corners) < 2**20).all(1)]).size:
        raise ValueError(f"a box must be finite and near its image, got {wrong[0].tolist()}")
    for image, (left, top, right, bottom) in zip(
        np.repeat(np.arange(len(counts)), counts), corners, strict=True
    ):
        rows, down = _bin_means(top, bottom, height, size[0], ratio, aligned)
        columns, across = _bin_means(left, right, width, size[1], ratio, aligned)
        yield (image, slice(None), rows, columns), down, across


@define_op("roi_align", promote=floats)
def roi_align(x: Array, boxes: Array, counts: Array, *, bins: Bins) -> Array:
    """`counts` says how many of the boxes, in order, belong to each image."""
    if counts.shape != x.shape[:1] or counts.sum() != len(boxes) or (counts < 0).any():
        raise ValueError(
            f"boxes_num must share {len(boxes)} boxes among {len(x)} images, got {counts.tolist()}"
        )
    out = np.empty((len(boxes), x.shape[1], *bins[0]), x.dtype)
    for pooled, (region, down, across) in zip(out, _regions(boxes, counts, x.shape[2:], bins), strict=True):
        pooled[...] = across.along(2, down.along(1, x[region]))
    return out


@define_op("roi_align_grad:roi_spread", promote=floats)
def _roi_spread(y: Array, boxes: Array, counts: Array, *, bins: Bins, size: Shape) -> Array:
    """The transpose of `roi_align`."""
    out = np.zeros((len(counts), y.shape[1], *size), y.dtype)
    for pooled, (region, down, across) in zip(y, _regions(boxes, counts, size, bins), strict=True):
        out[region] += down.transposed().along(1, across.transposed().along(2, pooled))
    return out


@roi_align.derivative("x", one_step=True)
def _roi_align_dx(grad: Tensor, boxes: Tensor, counts: Tensor, x_shape: Shape, bins: Bins) -> Tensor:
    return _roi_spread(grad, boxes, counts, bins=bins, size=x_shape[2:])


@_roi_spread.derivative("y", one_step=True)
def _roi_spread_dy(grad: Tensor, boxes: Tensor, counts: Tensor, bins: Bins) -> Tensor:
    return roi_align(grad, boxes, counts, bins=bins)


def align_boxes(
    x: Tensor, boxes: Tensor, counts: Tensor, size: Shape, scale: float, ratio: int, aligned: bool
) -> Tensor:
    """`roi_align` for any dialect."""
    check_layout(x, "NCHW", FORMATS[2])
    check_boxes(boxes)
    if 0 in x.shape[2:] or not boxes._format.is_float:
        raise ValueError(
            f"expected images with pixels, and float boxes, got {describe(x)} and {describe(boxes)}"
        )
    return roi_align(x, boxes, counts, bins=(size, number(scale), int(ratio), bool(aligned)))


@define_op("nms", promote=floats)
def nms(boxes: Array, kinds: Array | None, *, threshold: float) -> Array:
    """The index of each box that no kept box before it, of its kind, overlaps by more than `threshold`."""
    return survivors(boxes, kinds, threshold)


def suppress(boxes: Tensor, scores: Tensor | None, kinds: Tensor | None, threshold: float) -> Tensor:
    """`nms` for any dialect, on boxes in any order."""
    if scores is None:
        return nms(boxes, kinds, threshold=threshold)
    order = ops.argsort(scores, descending=True)
    return order[nms(boxes[order], None if kinds is None else kinds[order], threshold=threshold)]
