"""Ops and layers that vision models share."""

import math
from collections.abc import Callable, Sequence

from minitensor import nn, ops
from minitensor._errors import UpstreamWarning, warn
from minitensor.core.mode import current_mode
from minitensor.nn.parameters import AttrLike
from minitensor.ops.arguments import Ints, api, constant, integers, number
from minitensor.ops.gathering import positions
from minitensor.ops.nn import detection
from minitensor.ops.nn.convolution import add_bias
from minitensor.ops.nn.operands import check_lengths, noting_kernel
from minitensor.ops.nn.windows import per_axis, positive
from minitensor.ops.typing import Tensor

from ._boxes import box_coder, distribute_fpn_proposals, generate_proposals, matrix_nms, prior_box, yolo_box

__all__ = [
    "ConvNormActivation", "DeformConv2D", "RoIAlign", "box_coder", "deform_conv2d",
    "distribute_fpn_proposals", "generate_proposals", "matrix_nms", "nms", "prior_box", "roi_align",
    "yolo_box",
]  # fmt: skip


class ConvNormActivation(nn.Sequential):
    """A `Conv2D`, then a norm and an activation, either of which may be None.

    By default the padding keeps the size at stride 1, and there is a bias only if there is no norm.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 3,
        stride: int = 1,
        padding: int | None = None,
        groups: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = nn.BatchNorm2D,
        activation_layer: Callable[[], nn.Layer] | None = nn.ReLU,
        dilation: int = 1,
        bias: bool | None = None,
    ) -> None:
        padding = (kernel_size - 1) // 2 * dilation if padding is None else padding
        bias = norm_layer is None if bias is None else bias
        layers: list[nn.Layer] = [
            nn.Conv2D(
                in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias_attr=bias
            )
        ]
        if norm_layer is not None:
            layers.append(norm_layer(out_channels))
        if activation_layer is not None:
            layers.append(activation_layer())
        super().__init__(*layers)


@api(torch_names=False)
def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`conv2d` in which each tap reads, bilinearly, a little way from its usual pixel (Dai et al., 2017).

    Args:
        offset: [N, deformable_groups * taps * 2, H', W']: how far down and right each tap moves at each step.
        deformable_groups: Into how many sets the input channels fall, each with offsets of its own.
        mask: [N, deformable_groups * taps, H', W']: a factor for what each tap reads.
    """
    window = stride, per_axis("padding", padding, 2, 0), dilation
    out = detection.deform(x, offset, weight, mask, window, groups, deformable_groups, "open")
    return add_bias(noting_kernel(detection.deformable_conv, out), bias, last=False)


class DeformConv2D(nn.Layer):
    """`deform_conv2d` as a layer. Its parameters start as those of `Conv2D` do."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
    ) -> None:
        super().__init__()
        self._in_channels = positive("in_channels", in_channels)
        self._out_channels = positive("out_channels", out_channels)
        self._groups, self._deformable_groups = positive("groups", groups), deformable_groups
        if in_channels % groups or weight_attr is False:
            raise ValueError(
                f"groups must divide in_channels ({in_channels}), and weight_attr cannot be False"
            )
        self._kernel_size = list(per_axis("kernel_size", kernel_size, 2))
        self._stride = list(per_axis("stride", stride, 2))
        self._padding = list(per_axis("padding", padding, 2, 0))
        self._dilation = list(per_axis("dilation", dilation, 2))
        normal = nn.initializer.Normal(0.0, math.sqrt(2 / (math.prod(self._kernel_size) * in_channels)))
        shape = [out_channels, in_channels // groups, *self._kernel_size]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=normal)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        options = self._stride, self._padding, self._dilation, self._deformable_groups, self._groups
        return deform_conv2d(x, offset, self.weight, self.bias, *options, mask)


@api(torch_names=False)
def roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Ints,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Tensor:
    """Each box cut into `output_size` bins, and the mean of bilinear samples in each (He et al., 2017).

    Args:
        boxes: [R, 4], each (left, top, right, bottom). They get no gradient.
        boxes_num: How many of the boxes, in order, belong to each image of `x`.
        spatial_scale: What turns the boxes' coordinates into pixels of `x`.
        sampling_ratio: The samples along each side of a bin. By default, one for each pixel.
        aligned: Whether a pixel's centre is at 0.5. If not, a box is also at least one pixel wide and high.
    """
    options = per_axis("output_size", output_size, 2), spatial_scale, sampling_ratio, aligned
    return noting_kernel(detection.roi_align, detection.align_boxes(x, boxes, positions(boxes_num), *options))


class RoIAlign(nn.Layer):
    """`roi_align` as a layer."""

    def __init__(self, output_size: Ints, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self._output_size, self._spatial_scale = output_size, spatial_scale

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor, aligned: bool = True) -> Tensor:
        return roi_align(x, boxes, boxes_num, self._output_size, self._spatial_scale, aligned=aligned)


@api(torch_names=False)
def nms(
    boxes: Tensor,
    iou_threshold: float = 0.3,
    scores: Tensor | None = None,
    category_idxs: Tensor | None = None,
    categories: Sequence[int] | None = None,
    top_k: int | None = None,
) -> Tensor:
    """Non-maximum suppression: the indices of the boxes that no better, kept box overlaps much, best first.

    Args:
        boxes: [N, 4], each (left, top, right, bottom). Without `scores`, the best come first.
        iou_threshold: The most that two kept boxes may share, as a part of what they cover together.
        category_idxs: Each box's category. Only boxes of the same one compete.
        categories: The categories to keep. It must come with `category_idxs`.
        top_k: The most boxes to keep.
    """
    detection.check_boxes(boxes)
    check_lengths(len(boxes), "box", scores=scores, category_idxs=category_idxs)
    if category_idxs is not None and categories is None:
        raise ValueError("with category_idxs, categories must list the categories")
    if top_k is not None and top_k < 0:
        raise ValueError(f"top_k must not be negative, got {top_k}")
    if (scores is None and category_idxs is not None) or (category_idxs is None and top_k is not None):
        warn("nms: Paddle ignores category_idxs without scores, and top_k without both", UpstreamWarning)
    if current_mode().policy is None:
        noting_kernel(detection.nms, boxes)
    kept = detection.suppress(boxes, scores, category_idxs, number(iou_threshold))
    if category_idxs is not None:
        wanted = constant(integers(categories), category_idxs)
        kept = kept[ops.any(category_idxs[kept][:, None] == wanted, 1)]
    return kept[:top_k]
