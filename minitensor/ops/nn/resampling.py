"""Resizing images. The rule is in `interpolation.py`, and ops that only rearrange them in `patches.py`."""

import functools
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from minitensor._errors import UpstreamWarning, one_of, warn
from minitensor.core.basics import Shape
from minitensor.core.tensor import describe
from minitensor.ops.typing import Tensor

from ..arguments import F, Ints, api, number
from .interpolation import resize
from .patches import channel_shuffle, fold, pixel_shuffle, pixel_unshuffle, temporal_shift, unfold
from .pooling import adaptive_avg
from .windows import FORMATS, check_layout, per_axis, spatial_size

__all__ = [
    "channel_shuffle", "fold", "interpolate", "pixel_shuffle", "pixel_unshuffle", "temporal_shift", "unfold",
    "upsample",
]  # fmt: skip

Scale = float | Sequence[float] | Tensor

_LAYOUTS = {3: ("NCW", "NWC"), 4: FORMATS[2], 5: FORMATS[3]}  # by the number of axes
_AXES = {
    "nearest": (4, 5),
    "linear": (3,),
    "bilinear": (4,),
    "bicubic": (4,),
    "trilinear": (5,),
    "area": (3, 4, 5),
}


def _numbers(value: Any) -> Any:
    """A Python number, or a list of them."""
    value = value.tolist() if isinstance(value, Tensor | np.ndarray) else value
    return [number(item) for item in value] if isinstance(value, list | tuple) else number(value)


def _lengths(size: Ints, rank: int) -> Shape:
    lengths = _numbers(size)
    return per_axis("size", [int(n) for n in lengths] if isinstance(lengths, list) else lengths, rank)


def _factors(scale_factor: Scale, rank: int) -> tuple[float, ...]:
    factors = _numbers(scale_factor)
    factors = factors if isinstance(factors, list) else [factors] * rank
    if len(factors) != rank or not all(0 < factor < math.inf for factor in factors):
        raise ValueError(f"scale_factor must be a positive number, or {rank} of them, got {factors}")
    return tuple(map(float, factors))


def _check_options(x: Tensor, mode: str, align_corners: bool, align_mode: int, antialias: bool) -> None:
    one_of("interpolate", "mode", mode, _AXES)
    one_of("interpolate", "align_mode", align_mode, (0, 1))
    if x.ndim not in _AXES[mode]:
        raise ValueError(
            f"mode {mode!r} needs {' or '.join(map(str, _AXES[mode]))} axes, got x {describe(x)}"
        )
    if not (isinstance(align_corners, bool) and isinstance(antialias, bool)):
        raise TypeError(f"align_corners and antialias must be bools, got {align_corners!r} and {antialias!r}")
    if align_corners and mode == "nearest":
        raise ValueError("align_corners=True does not apply to mode 'nearest'")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise ValueError(f"antialias=True needs mode 'bilinear' or 'bicubic', got {mode!r}")


def _also_in_torch_order(function: F) -> F:
    """As in Paddle, a sixth argument that is None or a bool starts torch's order of arguments."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) in (6, 7) and isinstance(args[5], bool | None):
            rest = dict(zip(("recompute_scale_factor", "antialias"), args[5:], strict=False))
            return function(*args[:5], **rest, **kwargs)
        return function(*args, **kwargs)

    return cast(F, call)


@_also_in_torch_order
@api()
def interpolate(
    x: Tensor,
    size: Ints | None = None,
    scale_factor: Scale | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """`x` with its spatial axes resized to `size`, or by `scale_factor`.

    Args:
        mode: "nearest", "linear", "bilinear", "trilinear", "bicubic", or "area" for adaptive averages.
        align_corners: The first and last elements keep their values. It has no effect on "area".
        align_mode: Otherwise the three linear modes take output `i` from `(i + 0.5) / scale - 0.5`, or
            with 1, from `i / scale`. It has no effect on the other modes, or with `antialias`.
        recompute_scale_factor: Use `scale_factor` only to find the size.
        antialias: Widen the filter when shrinking, so that every input counts.
    """
    mode, rank = str(mode).lower(), x.ndim - 2
    _check_options(x, mode, align_corners, align_mode, antialias)
    formats = _LAYOUTS[x.ndim]
    last = check_layout(x, formats[0] if data_format is None else str(data_format).upper(), formats)
    if last and (mode == "area" or recompute_scale_factor):
        warn(
            "interpolate: with mode 'area' or recompute_scale_factor, Paddle takes the channels to be first, "
            "whatever data_format says.",
            UpstreamWarning,
        )

    targets: tuple[int | float, ...]
    if size is not None and scale_factor is None and not recompute_scale_factor:
        targets = _lengths(size, rank)
        if mode == "area":
            return adaptive_avg(rank, x, targets, FORMATS[rank][last])
        if isinstance(size, int):
            warn(f"interpolate: Paddle fails on size={size}; give {list(targets)}.", UpstreamWarning)
    elif size is None and scale_factor is not None and mode != "area":
        targets = _factors(scale_factor, rank)
        if recompute_scale_factor:
            targets = tuple(int(n * by) for n, by in zip(spatial_size(x.shape, last), targets, strict=True))
    else:
        raise ValueError(
            "give either size or scale_factor; mode 'area' needs size, and recompute_scale_factor needs "
            "scale_factor"
        )
    align = "corners" if align_corners else "origins" if align_mode and mode != "bicubic" else "centers"
    return resize(x, (mode, align, antialias, targets, last))


@api(torch_names=False)
def upsample(
    x: Tensor,
    size: Ints | None = None,
    scale_factor: Scale | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The same as `interpolate`."""
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)
