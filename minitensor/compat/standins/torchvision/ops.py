"""The ops of object detectors. Under autocast they run in float32, and give their input's dtype."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._casting import uncast
from torch.nn.functional._calls import cast_for, composite
from torch.nn.modules.utils import _pair

from minitensor.ops.arguments import Ints
from minitensor.ops.nn import detection
from minitensor.ops.nn.convolution import add_bias
from minitensor.ops.nn.operands import check_lengths
from minitensor.ops.nn.windows import per_axis


def _kept(boxes: Tensor, scores: Tensor, kinds: Tensor | None, threshold: float) -> Any:
    boxes, scores = cast_for("nms", boxes, scores)
    detection.check_boxes(boxes)
    check_lengths(len(boxes), "box", scores=scores, idxs=kinds)
    with uncast:
        return detection.suppress(boxes, scores, kinds, float(threshold))


@composite
def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The indices, best first, of the boxes that no better, kept box overlaps by more than the threshold."""
    return _kept(boxes, scores, None, iou_threshold)


@composite
def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`nms`, in which only boxes of the same category compete."""
    return _kept(boxes, scores, idxs, iou_threshold)


@composite
def roi_align(
    input: Tensor,
    boxes: Tensor | Sequence[Tensor],
    output_size: Ints,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Each box cut into `output_size` bins, and the mean of bilinear samples in each.

    `boxes` are a tensor [K, 4] for each image, or one [K, 5] whose rows begin with their image's index.
    """
    if not isinstance(boxes, Tensor):
        boxes = torch.cat([nn.functional.pad(each, (1, 0), value=i) for i, each in enumerate(boxes)])
    x, rows = cast_for("roi_align", input, boxes)
    if rows.shape[1:] != (5,) or not ((rows[:, 0] >= 0) & (rows[:, 0] < len(x))).all():
        raise RuntimeError(
            f"roi_align: boxes must be [K, 5], each row with the index of one of {len(x)} images"
        )
    with uncast:
        images = rows[:, 0].long()
        order, counts = images.argsort(stable=True), images.bincount(minlength=len(x))
        options = per_axis("output_size", output_size, 2), spatial_scale, sampling_ratio, aligned
        return detection.align_boxes(x, rows[order, 1:], counts, *options)[order.argsort()].to(input.dtype)


class RoIAlign(nn.Module):
    """`roi_align` as a layer."""

    def __init__(
        self, output_size: Ints, spatial_scale: float, sampling_ratio: int, aligned: bool = False
    ) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale
        self.sampling_ratio, self.aligned = sampling_ratio, aligned

    def forward(self, input: Tensor, rois: Tensor | Sequence[Tensor]) -> Tensor:
        return roi_align(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned)

    def extra_repr(self) -> str:
        names = "output_size", "spatial_scale", "sampling_ratio", "aligned"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


@composite
def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = (1, 1),
    padding: Ints = (0, 0),
    dilation: Ints = (1, 1),
    mask: Tensor | None = None,
) -> Tensor:
    """`conv2d` in which each tap reads `offset` (down, right) from its usual pixel, times its `mask`."""
    x, offset, weight, bias, mask = cast_for("deform_conv2d", input, offset, weight, bias, mask)
    groups = x.size(1) // weight.size(1), max(offset.size(1) // (2 * math.prod(weight.shape[2:])), 1)
    with uncast:
        out = detection.deform(x, offset, weight, mask, (stride, padding, dilation), *groups, "zeros")
        return add_bias(out, bias, last=False).to(input.dtype)


class DeformConv2d(nn.Module):
    """`deform_conv2d` as a layer. Its parameters start as those of `Conv2d` do."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.padding, self.dilation = map(
            _pair, (kernel_size, stride, padding, dilation)
        )
        plain = nn.Conv2d(in_channels, out_channels, kernel_size, groups=groups, bias=bias)
        self.weight = plain.weight
        self.register_parameter("bias", plain.bias)

    def forward(self, input: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        return deform_conv2d(
            input, offset, self.weight, self.bias, self.stride, self.padding, self.dilation, mask
        )

    def extra_repr(self) -> str:
        usual = {"kernel_size": None, "stride": None, "padding": (0, 0), "dilation": (1, 1), "groups": 1}
        shown = "".join(f", {key}={getattr(self, key)}" for key in usual if getattr(self, key) != usual[key])
        return f"{self.in_channels}, {self.out_channels}{shown}" + ", bias=False" * (self.bias is None)
