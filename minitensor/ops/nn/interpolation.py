"""The rule of resizing: along each axis in turn, every output is a weighted sum of nearby inputs."""

import math

import numpy as np

from minitensor.core.basics import Shape
from minitensor.core.op import define_op
from minitensor.core.promotion import floats, same
from minitensor.core.rounding import Array
from minitensor.ops.typing import Tensor

from .mixing import Mix
from .windows import spatial_axes, spatial_size

# The mode; how the grids line up ("corners", "centers" or "origins"); whether to antialias; for each
# spatial axis, its new length (an int) or a scale factor (a float); and whether the channels are last.
# torch lines them up as "exact", which is "centers" even for mode "nearest" and for a lone output.
Plan = tuple[str, str, bool, tuple[int | float, ...], bool]


def _triangle(distance: Array) -> Array:
    return np.maximum(1 - distance, 0)


def _cubic(distance: Array, a: float) -> Array:
    """Keys' cubic convolution kernel, whose slope at distance 1 is `a`."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def _mix(plan: Plan, size: int, count: int, step: float) -> Mix:
    """The weights for an axis of `size` elements, whose `count` outputs are `step` inputs apart."""
    mode, align, antialias, _, _ = plan
    outputs = np.arange(count)
    if mode == "nearest":  # in float32, as in Paddle, since rounding decides which element is taken
        sources = (outputs + 0.5 * (align == "exact")).astype(np.float32) * np.float32(step)
        return Mix.picking(sources.astype(np.intp).clip(max=size - 1), size)

    places = (outputs + 0.5) * step - 0.5 if align in ("centers", "exact") or antialias else outputs * step
    blur = max(step, 1) if antialias else 1  # when shrinking, a wider filter takes in every input
    radius = math.ceil(blur * (2 if mode == "bicubic" else 1))
    columns = np.floor(places).astype(np.intp)[:, None] + np.arange(1 - radius, 1 + radius)
    distance = np.abs(columns - places[:, None]) / blur
    weights = _cubic(distance, -0.5 if antialias else -0.75) if mode == "bicubic" else _triangle(distance)
    if antialias:  # nothing lies beyond an edge; otherwise the edge element repeats
        weights[(columns < 0) | (columns >= size)] = 0
        weights /= weights.sum(1, keepdims=True)
    used = np.nonzero(weights)
    return Mix((count, size), used[0], columns[used].clip(0, size - 1), weights[used])


def _mixes(plan: Plan, sizes: Shape) -> list[tuple[int, Mix]]:
    """Each spatial axis with its weights. As in Paddle, there are none if no length changes."""
    mode, align, antialias, targets, channels_last = plan
    counts = tuple(
        target if isinstance(target, int) else int(size * target)
        for size, target in zip(sizes, targets, strict=True)
    )
    if 0 in sizes + counts:
        raise ValueError(f"cannot resize {list(sizes)} to {list(counts)}; every length must be at least 1")
    if counts == sizes:
        return []
    mixes = []
    axes = spatial_axes(len(sizes) + 2, channels_last)
    for axis, size, count, target in zip(axes, sizes, counts, targets, strict=True):
        from_start = mode in ("bilinear", "bicubic") and not antialias and align != "exact"
        if count == 1 and (align == "corners" or from_start):
            step = 0.0  # Paddle's 2-D kernels take a lone output from the start, however the grids line up
        elif align == "corners":
            step = (size - 1) / (count - 1)
        else:
            step = size / count if isinstance(target, int) else 1 / target
        mixes.append((axis, _mix(plan, size, count, step)))
    return mixes


def _apply(mixes: list[tuple[int, Mix]], x: Array) -> Array:
    for axis, mix in mixes:
        x = mix.along(axis, x)
    return x if mixes else x.copy()


@define_op("interp_antialias:interpolate", promote=floats)
def _interpolate(x: Array, *, plan: Plan) -> Array:
    return _apply(_mixes(plan, spatial_size(x.shape, plan[-1]))[::-1], x)


@define_op("interp_antialias:interpolate_transposed")
def _interpolate_transposed(y: Array, *, plan: Plan, size: Shape) -> Array:
    return _apply([(axis, mix.transposed()) for axis, mix in _mixes(plan, size)], y)


# Each mode is an op of its own to Paddle, and so to the AMP lists and the device profiles.
_MODES = {
    mode: [
        op.named(f"{mode}_interp_v2", promote=same if mode == "nearest" else floats)
        for op in (_interpolate, _interpolate_transposed)
    ]
    for mode in ("nearest", "linear", "bilinear", "trilinear", "bicubic")
}


@_interpolate_transposed.derivative("y", one_step=True)
def resize(x: Tensor, plan: Plan) -> Tensor:
    """Carry out a plan."""
    mode, _, antialias, _, _ = plan
    return (_interpolate if antialias else _MODES[mode][0])(x, plan=plan)


@_interpolate.derivative("x", one_step=True)
def _interpolate_dx(grad: Tensor, x_shape: Shape, plan: Plan) -> Tensor:
    mode, _, antialias, _, channels_last = plan
    op = _interpolate_transposed if antialias else _MODES[mode][1]
    return op(grad, plan=plan, size=spatial_size(x_shape, channels_last))
