"""Convolution and its transpose over one, two or three axes. The arithmetic is in `correlation.py`."""

from minitensor.core.basics import Shape
from minitensor.core.tensor import describe
from minitensor.ops.typing import Tensor

from ..arguments import Ints, api, check_tensor
from ..layout import with_shape
from .correlation import correlate, spread
from .windows import (
    FORMATS,
    PaddingLike,
    Window,
    check_layout,
    make_window,
    paddings,
    per_axis,
    positive,
    sides,
    spatial_size,
    squeezed,
)

__all__ = ["conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose"]

# The name decides the dtype: of these, `auto_cast` has only conv2d on its white list.
_conv2d, _depthwise, _conv3d = (
    correlate.named(name, label=name) for name in ("conv2d", "depthwise_conv2d", "conv3d")
)
_conv2d_transpose, _depthwise_transpose, _conv3d_transpose = (
    spread.named(name, label=name)
    for name in ("conv2d_transpose", "depthwise_conv2d_transpose", "conv3d_transpose")
)


def _check_weight(x: Tensor, weight: Tensor, groups: int, last: bool, transposed: bool) -> None:
    if weight.ndim != x.ndim or 0 in weight.shape[2:]:
        raise ValueError(
            f"weight must have 2 channel axes and {x.ndim - 2} of a kernel, got {describe(weight)}"
        )
    if weight.shape[0] % groups:
        raise ValueError(f"groups must divide the first axis of weight, {weight.shape[0]}, got {groups}")
    found, wanted = x.shape[-1 if last else 1], weight.shape[0] if transposed else weight.shape[1] * groups
    if found != wanted:
        raise ValueError(
            f"weight {describe(weight)} with groups={groups} takes {wanted} input channels, but x "
            f"{describe(x)} has {found}; check in_channels and data_format"
        )


def add_bias(out: Tensor, bias: Tensor | None, last: bool) -> Tensor:
    """A step of its own, as in Paddle: so under O1, a float32 bias makes the result float32."""
    if bias is None:
        return out
    check_tensor("bias", bias)
    channels, length = out.shape[-1 if last else 1], bias._array.size
    if length not in (1, channels):
        raise ValueError(f"bias must have one element for each of {channels} channels, got {describe(bias)}")
    places = (1,) * (out.ndim - 2)
    return out + with_shape(bias, shape=(1, *places, length) if last else (1, length, *places))


def convolve(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: PaddingLike,
    dilation: Ints,
    groups: int,
    data_format: str,
) -> Tensor:
    """`conv1d`, `conv2d` or `conv3d`, by `rank`."""
    last, groups = check_layout(x, data_format, FORMATS[rank]), positive("groups", groups)
    _check_weight(x, weight, groups, last, transposed=False)
    window = make_window(weight._array.shape[2:], stride, dilation, paddings(padding, rank, last))
    has_depthwise = rank == 2 or "depthwise_conv1d" not in x._device.profile.composed_ops
    depthwise = has_depthwise and groups > 1 and weight.shape[1] == 1
    op = _conv3d if rank == 3 else _depthwise if depthwise else _conv2d
    out = add_bias(op(x, weight, plan=(window, groups, last)), bias, last)
    return squeezed(out) if rank == 1 else out


def _transposed_window(
    window: Window, steps: Shape, output_padding: Ints, output_size: Ints | None
) -> tuple[Window, Shape]:
    """The window and input size of the convolution that takes `steps` steps."""
    extras = per_axis("output_padding", output_padding, len(steps), 0)
    if output_size is not None and any(extras):
        raise ValueError("output_padding option is mutually exclusive with output_size")
    asked = None if output_size is None else per_axis("output_size", output_size, len(steps))
    fitted, sizes = [], []
    for axis, (kernel, stride, dilation, padding) in enumerate(window):
        before, after = sides(steps[axis], kernel, stride, padding)  # Paddle fits "SAME" to the small side
        least = (steps[axis] - 1) * stride + (kernel - 1) * dilation + 1 - before - after
        extra = extras[axis] if asked is None else asked[axis] - least
        if asked is not None and not 0 <= extra < stride:
            raise ValueError(
                f"output_size[{axis}] must be from {least} to {least + stride - 1}, got {asked[axis]}"
            )
        if extra >= max(stride, dilation):
            raise ValueError(f"output_padding must be less than stride or dilation, got {output_padding}")
        if min(steps[axis], least + extra) < 1:
            raise ValueError(
                f"an axis of length {steps[axis]} leaves no output; use a larger input or less padding"
            )
        fitted.append((kernel, stride, dilation, (before, after - extra)))
        sizes.append(least + extra)
    return tuple(fitted), tuple(sizes)


def convolve_transposed(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: PaddingLike,
    dilation: Ints,
    groups: int,
    data_format: str,
    output_padding: Ints,
    output_size: Ints | None,
) -> Tensor:
    """`conv1d_transpose`, `conv2d_transpose` or `conv3d_transpose`, by `rank`."""
    last, groups = check_layout(x, data_format, FORMATS[rank]), positive("groups", groups)
    _check_weight(x, weight, groups, last, transposed=True)
    window = make_window(weight._array.shape[2:], stride, dilation, paddings(padding, rank, last))
    window, size = _transposed_window(window, spatial_size(x.shape, last), output_padding, output_size)
    depthwise = rank == 2 and groups > 1 and weight._array.shape[:2] == (groups, 1)
    op = _conv3d_transpose if rank == 3 else _depthwise_transpose if depthwise else _conv2d_transpose
    return add_bias(op(x, weight, plan=(window, groups, last), size=size), bias, last)


@api()
def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: PaddingLike = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """`conv2d` over one axis."""
    return convolve(1, x, weight, bias, stride, padding, dilation, groups, data_format)


@api()
def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: PaddingLike = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Slide `weight`, [out_channels, in_channels / groups, height, width], over `x`.

    `padding` is one width, one for each axis, [top, bottom, left, right], a pair for every axis of `x`,
    "VALID" for none, or "SAME" for an output of ceil(size / stride). As in Paddle, `dilation` has no
    effect with "SAME". Halves are summed in float32 and rounded once.
    """
    return convolve(2, x, weight, bias, stride, padding, dilation, groups, data_format)


@api()
def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: PaddingLike = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """`conv2d` over three axes."""
    return convolve(3, x, weight, bias, stride, padding, dilation, groups, data_format)


@api(torch_names=False)
def conv1d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: PaddingLike = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    output_size: Ints | None = None,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """`conv2d_transpose` over one axis."""
    return convolve_transposed(
        1, x, weight, bias, stride, padding, dilation, groups, data_format, output_padding, output_size
    )


@api(torch_names=False)
def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: PaddingLike = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
    output_size: Ints | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv2d` as an op. `weight` is [in_channels, out_channels / groups, height, width].

    With a stride, several sizes convolve to the size of `x`. The result has the least of them plus
    `output_padding`, or else `output_size`.
    """
    return convolve_transposed(
        2, x, weight, bias, stride, padding, dilation, groups, data_format, output_padding, output_size
    )


@api(torch_names=False)
def conv3d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: PaddingLike = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    output_size: Ints | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """`conv2d_transpose` over three axes."""
    return convolve_transposed(
        3, x, weight, bias, stride, padding, dilation, groups, data_format, output_padding, output_size
    )
