"""Maximum and average pooling over one, two or three axes. The rules are in `pools.py`."""

import math
from collections.abc import Sequence
from typing import Any

from minitensor._errors import UpstreamWarning, warn
from minitensor.ops.typing import Tensor

from ..arguments import Ints, api, number
from .pools import Pool, avg_pool, max_pool, regions
from .windows import (
    FORMATS,
    PaddingLike,
    Window,
    check_layout,
    make_window,
    paddings,
    per_axis,
    sides,
    spatial_size,
    squeezed,
)

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d", "max_pool1d",
    "max_pool2d", "max_pool3d",
]  # fmt: skip

OutputSize = Ints | Sequence[int | None]

_avg_pool3d, _max_pool3d = avg_pool.named("pool3d"), max_pool.named("pool3d")
_max_pool2d_with_index, _max_pool3d_with_index = map(
    max_pool.named, ("max_pool2d_with_index", "max_pool3d_with_index")
)


def _window(
    x: Tensor, last: bool, kernel_size: Ints, stride: Ints | None, padding: PaddingLike, ceil_mode: bool
) -> Window:
    rank = x.ndim - 2
    if ceil_mode and isinstance(padding, str) and padding.upper() == "VALID":
        raise ValueError("padding='VALID' cannot go with ceil_mode=True; use padding=0")
    kernel = per_axis("kernel_size", kernel_size, rank)
    window = make_window(kernel, kernel if stride is None else stride, 1, paddings(padding, rank, last))
    bounds = regions((window, bool(ceil_mode)), spatial_size(x.shape, last))
    if any(starts[end] == stops[end] for starts, stops, _ in bounds for end in (0, -1)):
        warn(
            "A pooling window lies wholly outside the input. Its maximum is the lowest float32 and its "
            "average is 0; Paddle may give NaN or crash. Use less padding, or ceil_mode=False.",
            UpstreamWarning,
        )
    return window


def adaptive_windows(output_size: OutputSize, rank: int) -> Pool:
    if not isinstance(output_size, Sequence):
        return per_axis("output_size", output_size, rank), None
    counts = per_axis("output_size", [1 if count is None else count for count in output_size], rank)
    return tuple(None if given is None else n for given, n in zip(output_size, counts, strict=True)), None


def _with_index(x: Tensor, pool: Pool, return_mask: bool) -> Any:
    op = _max_pool3d_with_index if x.ndim == 5 else _max_pool2d_with_index
    out, mask = op(x, pool=pool, channels_last=False, as_mask=bool(return_mask))
    out = squeezed(out) if x.ndim == 3 else out
    return (out, mask) if return_mask else out


def _max(
    rank: int,
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None,
    padding: PaddingLike,
    return_mask: bool,
    ceil_mode: bool,
    data_format: str,
) -> Any:
    last = check_layout(x, data_format, FORMATS[rank])
    window = _window(x, last, kernel_size, stride, padding, ceil_mode)
    if not return_mask:
        op = _max_pool3d if rank == 3 else max_pool
        return op(x, pool=(window, bool(ceil_mode)), channels_last=last, as_mask=False)[0]
    if last:
        raise ValueError(f"return_mask=True needs data_format={FORMATS[rank][0]!r}, got {data_format!r}")
    for size, (kernel, step, _, pad) in zip(x.shape[2:], window, strict=True):
        before, after = sides(size, kernel, step, pad)
        if before != after or (before and pad == "SAME"):
            warn(
                "With return_mask=True, Paddle ignores 'SAME' padding and refuses uneven padding.",
                UpstreamWarning,
            )
            break
    return _with_index(x, (window, bool(ceil_mode)), True)


def _mean(x: Tensor, pool: Pool, last: bool, exclusive: bool = True) -> Tensor:
    op = _avg_pool3d if x.ndim == 5 else avg_pool
    return op(x, pool=pool, channels_last=last, exclusive=bool(exclusive))


def _avg(
    rank: int,
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None,
    padding: PaddingLike,
    ceil_mode: bool,
    exclusive: bool,
    divisor_override: float | None,
    data_format: str,
) -> Tensor:
    last = check_layout(x, data_format, FORMATS[rank])
    window = _window(x, last, kernel_size, stride, padding, ceil_mode)
    out = _mean(x, (window, bool(ceil_mode)), last, exclusive)
    if divisor_override is None:
        return out
    if not (divisor := number(divisor_override)):
        raise ValueError("divisor_override must not be 0")
    return out * math.prod(kernel for kernel, *_ in window) / divisor


def adaptive_avg(rank: int, x: Tensor, output_size: OutputSize, data_format: str) -> Tensor:
    """`adaptive_avg_pool1d`, `adaptive_avg_pool2d` or `adaptive_avg_pool3d`, by `rank`."""
    return _mean(x, adaptive_windows(output_size, rank), check_layout(x, data_format, FORMATS[rank]))


def _adaptive_max(rank: int, x: Tensor, output_size: OutputSize, return_mask: bool) -> Any:
    check_layout(x, FORMATS[rank][0], FORMATS[rank])
    return _with_index(x, adaptive_windows(output_size, rank), return_mask)


@api(torch_names=False)
def max_pool1d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: PaddingLike = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Any:
    """`max_pool2d` over one axis."""
    return _max(1, x, kernel_size, stride, padding, return_mask, ceil_mode, "NCL")


@api(torch_names=False)
def max_pool2d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: PaddingLike = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """The largest element of each window. The first of equals gets the gradient, and a NaN wins.

    `stride` is by default `kernel_size`, and `padding` has the forms of `conv2d`. `ceil_mode` keeps a last
    window that overhangs. `return_mask` adds each winner's index in its flattened channel.
    """
    return _max(2, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


@api(torch_names=False)
def max_pool3d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: PaddingLike = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Any:
    """`max_pool2d` over three axes."""
    return _max(3, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


@api(torch_names=False)
def avg_pool1d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: PaddingLike = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Tensor:
    """`avg_pool2d` over one axis."""
    return _avg(1, x, kernel_size, stride, padding, ceil_mode, exclusive, None, "NCL")


@api(torch_names=False)
def avg_pool2d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: PaddingLike = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The mean of each window. Padding counts as zeros, or not at all if `exclusive`.

    As in Paddle, `divisor_override` multiplies the mean by the kernel's area over it. The other
    arguments are those of `max_pool2d`.
    """
    return _avg(2, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format)


@api(torch_names=False)
def avg_pool3d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: PaddingLike = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """`avg_pool2d` over three axes."""
    return _avg(3, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format)


@api()
def adaptive_avg_pool1d(x: Tensor, output_size: OutputSize, name: str | None = None) -> Tensor:
    """`adaptive_avg_pool2d` over one axis."""
    return adaptive_avg(1, x, output_size, "NCL")


@api()
def adaptive_avg_pool2d(
    x: Tensor, output_size: OutputSize, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """The means of windows that are chosen to give `output_size`, in which None keeps a length."""
    return adaptive_avg(2, x, output_size, data_format)


@api()
def adaptive_avg_pool3d(
    x: Tensor, output_size: OutputSize, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """`adaptive_avg_pool2d` over three axes."""
    return adaptive_avg(3, x, output_size, data_format)


@api(return_indices="return_mask")
def adaptive_max_pool1d(
    x: Tensor, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> Any:
    """`adaptive_max_pool2d` over one axis."""
    return _adaptive_max(1, x, output_size, return_mask)


@api(return_indices="return_mask")
def adaptive_max_pool2d(
    x: Tensor, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> Any:
    """The maxima of windows that are chosen to give `output_size`, in which None keeps a length."""
    return _adaptive_max(2, x, output_size, return_mask)


@api(return_indices="return_mask")
def adaptive_max_pool3d(
    x: Tensor, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> Any:
    """`adaptive_max_pool2d` over three axes."""
    return _adaptive_max(3, x, output_size, return_mask)
