"""Convolution and pooling, over one, two or three axes. The batch axis is optional."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor.core.formats import int64
from minitensor.core.tensor import describe
from minitensor.ops.arguments import Ints, constant
from minitensor.ops.nn import convolution, pooling, pools, unpooling
from minitensor.ops.nn.windows import FORMATS, make_window, per_axis

from ..._casting import variants
from ..._missing import lacks
from ..._tensor import Tensor
from ._calls import batched, for_ranks

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d", "conv1d",
    "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "max_pool1d",
    "max_pool2d", "max_pool3d", "max_unpool1d", "max_unpool2d", "max_unpool3d",
]  # fmt: skip


def _each(argument: str, value: Any, rank: int, least: int = 1) -> tuple[int, ...]:
    """In torch, a sequence of one integer also serves every axis."""
    return per_axis(
        argument, value[0] if isinstance(value, Sequence) and len(value) == 1 else value, rank, least
    )


# ---- Convolution


def padding_sides(padding: Any, kernel: Sequence[int], stride: Any, dilation: Any) -> list[tuple[int, int]]:
    """How much goes before and after each spatial axis. It raises ValueError."""
    rank = len(kernel)
    if not isinstance(padding, str):
        return [(side, side) for side in _each("padding", padding, rank, 0)]
    if padding not in ("same", "valid"):
        raise ValueError(f"Invalid padding string {padding!r}, should be 'same' or 'valid'")
    if padding == "same" and max(_each("stride", stride, rank)) > 1:
        raise ValueError("padding='same' is not supported for strided convolutions")
    spans = [(k - 1) * d for k, d in zip(kernel, _each("dilation", dilation, rank), strict=True)]
    return [(span // 2, span - span // 2) if padding == "same" else (0, 0) for span in spans]


def _check_operands(rank: int, input: Tensor, weight: Tensor, bias: Tensor | None, channels: Any) -> None:
    """`channels` gives the number of input channels that the weight takes."""
    for name, tensor in ("weight", weight), ("bias", bias):
        if tensor is not None and tensor._format is not input._format:
            raise RuntimeError(
                f"Input type ({input.dtype}) and {name} type ({tensor.dtype}) should be the same"
            )
    if weight.ndim != rank + 2:
        raise RuntimeError(f"the weight must have {rank + 2} axes, got {describe(weight)}")
    if input.shape[1] != channels(weight.shape):
        raise RuntimeError(
            f"Given weight of size {list(weight.shape)}, expected input{list(input.shape)} to have "
            f"{channels(weight.shape)} channels, but got {input.shape[1]} channels instead"
        )


def _convolution(rank: int) -> Any:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
    ) -> Tensor:
        """Slide `weight`, [out_channels, in_channels / groups, ...], over the input."""

        def slide(x: Tensor) -> Any:
            _check_operands(rank, x, weight, bias, lambda shape: shape[1] * groups)
            kernel, steps, gaps = (
                weight.shape[2:],
                _each("stride", stride, rank),
                _each("dilation", dilation, rank),
            )
            sides = padding_sides(padding, kernel, steps, gaps)
            room = [size + sum(pair) for size, pair in zip(x.shape[2:], sides, strict=True)]
            if any((k - 1) * gap >= size for k, gap, size in zip(kernel, gaps, room, strict=True)):
                raise RuntimeError(
                    f"Calculated padded input size per channel: {room}. Kernel size: {list(kernel)}. "
                    "Kernel size can't be greater than actual input size"
                )
            flat = [side for pair in sides for side in pair]
            return convolution.convolve(rank, x, weight, bias, steps, flat, gaps, groups, FORMATS[rank][0])

        return batched(f"conv{rank}d", input, rank, slide)

    return conv


def _transposed_convolution(rank: int) -> Any:
    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        dilation: Ints = 1,
    ) -> Tensor:
        """The gradient of a convolution as an op. `weight` is [in_channels, out_channels / groups, ...]."""
        steps, gaps = _each("stride", stride, rank), _each("dilation", dilation, rank)
        sides, extra = _each("padding", padding, rank, 0), _each("output_padding", output_padding, rank, 0)

        def spread(x: Tensor) -> Any:
            _check_operands(rank, x, weight, bias, lambda shape: shape[0])
            return convolution.convolve_transposed(
                rank, x, weight, bias, steps, sides, gaps, groups, FORMATS[rank][0], extra, None
            )

        return batched(f"conv_transpose{rank}d", input, rank, spread)

    return conv_transpose


conv1d, conv2d, conv3d = for_ranks(_convolution, "conv{}d")
conv_transpose1d, conv_transpose2d, conv_transpose3d = for_ranks(_transposed_convolution, "conv_transpose{}d")

# ---- Pooling


def _pool(x: Tensor, kernel_size: Ints, stride: Any, padding: Ints, ceil_mode: bool) -> pools.Pool:
    """With `ceil_mode`, torch adds a last window that overhangs, but not one that starts in the padding."""
    rank = x.ndim - 2
    kernel = _each("kernel_size", kernel_size, rank)
    steps = kernel if stride in (None, (), []) else _each("stride", stride, rank)
    sides = []
    for size, k, step, side in zip(
        x.shape[2:], kernel, steps, _each("padding", padding, rank, 0), strict=True
    ):
        if side > k // 2:
            raise RuntimeError(
                f"pad should be at most half of kernel size, but got pad={side} and kernel_size={k}"
            )
        last = (size + 2 * side - k + (step - 1) * bool(ceil_mode)) // step * step
        if last < 0:
            raise RuntimeError(
                f"Given input size: {list(x.shape[1:])} and kernel {kernel}. Output size is too small"
            )
        last -= step * (last >= size + side)
        sides.append((side, max(last + k - size - side, 0)))
    return make_window(kernel, steps, 1, tuple(sides)), False


def _largest(x: Tensor, pool: pools.Pool, return_indices: bool) -> Any:
    out, winners = pools.max_pool(x, pool=pool, channels_last=False, as_mask=bool(return_indices))
    return (out, winners.long()) if return_indices else out


def _max_pooling(rank: int) -> Any:
    @variants(lambda return_indices, **_: "max_pool_with_indices" if return_indices else None)
    def max_pool(
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The largest element of each window, and if asked its index in its channel."""
        if max(_each("dilation", dilation, rank)) > 1:
            raise lacks(f"max_pool{rank}d with a dilation")
        return batched(
            f"max_pool{rank}d",
            input,
            rank,
            lambda x: _largest(x, _pool(x, kernel_size, stride, padding, ceil_mode), return_indices),
        )

    return max_pool


def _average_pooling(rank: int) -> Any:
    def avg_pool(
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window, or its sum over `divisor_override`."""

        def average(x: Tensor) -> Tensor:
            pool = _pool(x, kernel_size, stride, padding, ceil_mode)
            exclusive = not count_include_pad and divisor_override is None
            out = pools.avg_pool(x, pool=pool, channels_last=False, exclusive=exclusive)
            if divisor_override is None:
                return out
            if not divisor_override:
                raise RuntimeError("divisor must be not zero")
            spans = [span for _, _, span in pools.regions(pool, x._array.shape[2:])]
            return out * constant(functools.reduce(np.multiply.outer, spans) / divisor_override, out)

        return batched(f"avg_pool{rank}d", input, rank, average)

    return avg_pool


def _adaptive_max_pooling(rank: int) -> Any:
    def adaptive_max_pool(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
        """The maxima of windows that are chosen to give `output_size`, in which None keeps a length."""
        pool = pooling.adaptive_windows(output_size, rank)
        return batched(f"adaptive_max_pool{rank}d", input, rank, lambda x: _largest(x, pool, return_indices))

    return adaptive_max_pool


def _adaptive_average_pooling(rank: int) -> Any:
    def adaptive_avg_pool(input: Tensor, output_size: Any) -> Tensor:
        """The means of windows that are chosen to give `output_size`, in which None keeps a length."""
        name, layout = f"adaptive_avg_pool{rank}d", FORMATS[rank][0]
        return batched(name, input, rank, lambda x: pooling.adaptive_avg(rank, x, output_size, layout))

    return adaptive_avg_pool


def _unpooling(rank: int) -> Any:
    def max_unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        """Zeros, with each element at its index from max pooling. By default, as few of them as can be."""
        if indices._format is not int64:
            raise RuntimeError(f"elements in indices should be type int64 but got: {indices.dtype}")
        at = indices[None] if input.ndim == rank + 1 else indices
        options = kernel_size, stride, padding, output_size
        return batched(f"max_unpool{rank}d", input, rank, lambda x: unpooling.unpool(x, at, *options))

    return max_unpool


max_unpool1d, max_unpool2d, max_unpool3d = for_ranks(_unpooling, "max_unpool{}d")
max_pool1d, max_pool2d, max_pool3d = for_ranks(_max_pooling, "max_pool{}d")
avg_pool1d, avg_pool2d, avg_pool3d = for_ranks(_average_pooling, "avg_pool{}d")
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = for_ranks(
    _adaptive_max_pooling, "adaptive_max_pool{}d"
)
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = for_ranks(
    _adaptive_average_pooling, "adaptive_avg_pool{}d"
)
