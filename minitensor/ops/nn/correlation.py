"""The three products of a convolution: its output, the gradient of its input, and that of its weight.

Each is one call of `contract` for each output element, so it is a float32 sum that is rounded once.
Each is linear in both its inputs, and its derivatives are the other two. The weight has the axes
[output channels, input channels / groups, *kernel], and the groups are the batch of the product.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from minitensor import kernels
from minitensor.core.basics import Shape
from minitensor.core.op import define_op
from minitensor.core.rounding import Array
from minitensor.core.summation import ONE_BLOCK, contract, point_for, starting_point
from minitensor.core.tensor_cores import take_in
from minitensor.device import MatrixUnit
from minitensor.ops.typing import Tensor

from .operands import only_floats
from .windows import Sweep, Window, channels_first, in_format, lay, patches, spatial_size

Plan = tuple[Window, int, bool]  # the window, the number of groups, and whether the channels are last


def _grouped(x: Array, axis: int, groups: int) -> Array:
    """A view of `x` with a channel axis split into [groups, channels of a group]."""
    return x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])


def _by_group(x: Array, groups: int, taps: int = 0) -> Array:
    """[batch, channels, *taps, *places] as a view [groups, channels of a group, *taps, batch, *places]."""
    x = _grouped(x, 1, groups)
    return x.transpose(*range(1, 3 + taps), 0, *range(3 + taps, x.ndim))


def _wants_depthwise_kernel(unit: MatrixUnit, x: Array) -> bool:
    cost = math.inf if starting_point.get() else 100 * x.size
    fits = x.size and x.dtype in kernels.IN_FLOAT32 and not unit.adder
    return bool(fits and kernels.worth_compiling("depthwise", cost))


@functools.lru_cache(256)
def _offsets(size: Shape, *sweeps: Sweep) -> list[Array]:
    """Of the elements, the taps and the steps, in a padded channel. An element that no tap meets is last."""
    axes = [
        (
            np.where((at >= 0) & (at < it.reach), at, it.reach),
            np.arange(it.kernel) * it.dilation,
            np.arange(it.steps) * it.stride,
        )
        for length, it in zip(size, sweeps, strict=True)
        for at in [np.arange(length) + it.before]
    ]
    padded = [it.reach + 1 for it in sweeps]
    return [np.ravel_multi_index(np.ix_(*each), padded).ravel() for each in zip(*axes, strict=True)]


def _slide(unit: MatrixUnit, weight: Array, x: Array, sweeps: Sequence[Sweep], out: Array) -> None:
    """Fill `out`, for a weight of [groups, output channels of a group, input channels of a group, *taps]."""
    groups, rank = len(weight), len(sweeps)
    if weight.shape[:3] == (x.shape[1], 1, 1) and _wants_depthwise_kernel(unit, x):
        (places, taps, steps), weight = _offsets(x.shape[2:], *sweeps), weight.reshape(groups, -1)
        if shift := -int(point_for(len(taps), ONE_BLOCK) * len(taps)):
            weight, taps = np.roll(weight, shift, 1), np.roll(taps, shift)
        out[...] = kernels.depthwise.correlate(x, weight, places, taps, steps).reshape(out.shape)
    else:
        seen = _by_group(patches(x, sweeps), groups, rank)
        contract(unit, weight, seen, _by_group(out, groups), 1, 1 + rank)


@define_op("conv2d_grad:correlate", matrix=True, switch="conv", promote=only_floats)
def correlate(x: Array, weight: Array, *, plan: Plan, unit: MatrixUnit) -> Array:
    """out[n, o, step] = the sum over c and tap of weight[o, c, tap] * x[n, c, where tap is at step]"""
    window, groups, last = plan
    unit, x, weight = take_in(unit, x, weight)  # before the patches repeat each element
    x = channels_first(x, last)
    sweeps = lay(window, x.shape[2:])
    out = np.empty((len(x), len(weight), *(sweep.steps for sweep in sweeps)), x.dtype)
    _slide(unit, _grouped(weight, 0, groups), x, sweeps, out)
    return in_format(out, last)


def _phases(sweep: Sweep, size: int) -> Iterator[tuple[slice, slice, Sweep]]:
    """Split an input axis into sets of elements that meet the same taps.

    Elements that are a stride apart do, one step apart. Yield those elements, their taps from last to
    first, and the sweep over the output that lines the two up.
    """
    _, kernel, stride, dilation, before = sweep
    common = math.gcd(stride, dilation)
    for first in range(min(stride, size)):
        taps = [tap for tap in range(kernel) if (first + before - tap * dilation) % stride == 0]
        if taps:
            earliest_step = (first + before - taps[-1] * dilation) // stride
            yield (
                slice(first, None, stride),
                slice(taps[-1], None, -stride // common),
                Sweep(len(range(first, size, stride)), len(taps), 1, dilation // common, -earliest_step),
            )


@define_op("conv2d_grad:spread", matrix=True, switch="conv", promote=only_floats)
def spread(y: Array, weight: Array, *, plan: Plan, size: Shape, unit: MatrixUnit) -> Array:
    """The transpose of `correlate`: each element of `y` goes back, weighted, to the elements it came from."""
    window, groups, last = plan
    unit, y, weight = take_in(unit, y, weight)
    y, sweeps = channels_first(y, last), lay(window, size)
    if y.shape[2:] != tuple(sweep.steps for sweep in sweeps):
        raise ValueError(f"an input of size {list(y.shape[2:])} cannot give an output of size {list(size)}")
    out = np.zeros((len(y), weight.shape[1] * groups, *size), y.dtype)
    weight = _grouped(weight, 0, groups).swapaxes(1, 2)
    for phase in itertools.product(*map(_phases, sweeps, size)):
        elements, taps, lined_up = zip(*phase, strict=True)
        _slide(unit, weight[..., *taps], y, lined_up, out[..., *elements])
    return in_format(out, last)


@define_op("conv2d_grad:weight_gradient", matrix=True, switch="conv", promote=only_floats)
def _weight_gradient(x: Array, y: Array, *, plan: Plan, unit: MatrixUnit) -> Array:
    """out[o, c, tap] = the sum over n and step of y[n, o, step] * x[n, c, where tap is at step]"""
    window, groups, last = plan
    unit, x, y = take_in(unit, x, y)
    x, y, rank = channels_first(x, last), channels_first(y, last), len(window)
    sweeps = lay(window, x.shape[2:])
    out = np.empty((y.shape[1], x.shape[1] // groups, *(sweep.kernel for sweep in sweeps)), x.dtype)
    steps = tuple(sweep.steps for sweep in sweeps)
    if y.shape == (len(x), groups, *steps) and x.shape[1] == groups and _wants_depthwise_kernel(unit, x):
        start = int(point_for(len(x) * math.prod(steps), ONE_BLOCK) * len(x))
        places, taps, stops = _offsets(x.shape[2:], *sweeps)
        return kernels.depthwise.weight_gradient(x, y, places, taps, stops, start).reshape(out.shape)
    seen = _by_group(patches(x, sweeps), groups, rank)
    y, by_group = np.moveaxis(_by_group(y, groups), 1, -1), np.moveaxis(_grouped(out, 0, groups), 1, -1)
    contract(unit, seen, y, by_group, 1, 1 + rank)
    return out


@correlate.derivative("x", one_step=True)
def _correlate_dx(grad: Tensor, weight: Tensor, x_shape: Shape, plan: Plan) -> Tensor:
    return spread(grad, weight, plan=plan, size=spatial_size(x_shape, plan[2]))


@correlate.derivative("weight", one_step=True)
def _correlate_dweight(grad: Tensor, x: Tensor, plan: Plan) -> Tensor:
    return _weight_gradient(x, grad, plan=plan)


@spread.derivative("y", one_step=True)
def _spread_dy(grad: Tensor, weight: Tensor, plan: Plan) -> Tensor:
    return correlate(grad, weight, plan=plan)


@spread.derivative("weight", one_step=True)
def _spread_dweight(grad: Tensor, y: Tensor, plan: Plan) -> Tensor:
    return _weight_gradient(grad, y, plan=plan)


@_weight_gradient.derivative("x", one_step=True)
def _weight_gradient_dx(grad: Tensor, y: Tensor, x_shape: Shape, plan: Plan) -> Tensor:
    return _correlate_dx(y, grad, x_shape, plan)


@_weight_gradient.derivative("y", one_step=True)
def _weight_gradient_dy(grad: Tensor, x: Tensor, plan: Plan) -> Tensor:
    return correlate(x, grad, plan=plan)
