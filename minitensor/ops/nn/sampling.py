"""Reading an image between its pixels, at any points: `grid_sample`, and `affine_grid`, which makes points.

A sample is a weighted sum of the pixels around its point. Along each axis, a weight is a polynomial in the
distance from the pixel before the point. So a slope along an axis is a sample too, with the polynomials
differentiated, and `orders` says how often they are.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.polynomial import polynomial

from minitensor._errors import UpstreamWarning, one_of, warn
from minitensor.core.basics import Shape
from minitensor.core.op import define_op
from minitensor.core.rounding import Array
from minitensor.core.summation import add_at, total
from minitensor.core.tensor import describe
from minitensor.ops import stack, sum
from minitensor.ops.arguments import Ints, api, integers
from minitensor.ops.typing import Tensor

from .operands import noting_kernel, only_floats
from .windows import channels_first, in_format

__all__ = ["affine_grid", "grid_sample"]

# The mode; what lies outside the image; and what -1 and 1 mean: the "corners" pixels' centres, or the
# image's "edges". With "pixels", coordinates count pixels instead.
Plan = tuple[str, str, str]

# For each pixel that counts, the coefficients of its weight, the constant first.
_WEIGHTS: dict[str, list[list[float]]] = {
    "nearest": [[1]],
    "bilinear": [[1, -1], [0, 1]],
    "bicubic": [[0, -0.75, 1.5, -0.75], [1, 0, -2.25, 1.25], [0, 0.75, 1.5, -1.25], [0, 0, -0.75, 0.75]],
}
_FAR = 2**31  # as on a GPU, a point that is further off, or NaN, reads nothing


def _fold_back(place: Array, length: int, padding: str, align: str) -> tuple[Array, Array | int]:
    """Where the padding sends places outside the image, and the slope of that map."""
    slope: Array | int = 1
    if padding == "open":  # zeros, which begin a hair inside of -1, so that there is no slope there
        return np.where(place > -1, place, -2), slope
    if padding == "reflection" and (span := length - (align == "corners")):
        start = 0 if align == "corners" else -0.5
        turns, rest = np.divmod(np.abs(place - start), span)
        slope = np.where((turns % 2 == 1) == (place < start), 1, -1)
        place = np.where(turns % 2 == 1, span - rest, rest) + start
    if padding == "zeros":
        return place, slope
    return np.fmin(np.fmax(place, 0), length - 1), slope * ((place > 0) & (place < length - 1))


def _axis_taps(points: Array, length: int, plan: Plan, order: int) -> Iterator[tuple[Array, Array]]:
    """Along one axis, each pixel that counts for each point, and its weight."""
    mode, padding, align = plan
    place, slope = points, np.ones_like(points)
    if align == "corners":
        place, slope = (points + 1) / 2 * (length - 1), slope * (length - 1) / 2
    elif align == "edges":
        place, slope = ((points + 1) * length - 1) / 2, slope * length / 2
    if mode != "bicubic":  # which pads pixel by pixel instead
        place, turned = _fold_back(place, length, padding, align)
        slope = (slope * turned).astype(points.dtype)
    place = np.where(np.abs(place) < _FAR, place, -100)
    before = np.rint(place) if mode == "nearest" else np.floor(place)
    for step, coefficients in enumerate(_WEIGHTS[mode], -(mode == "bicubic")):
        pixel = _fold_back(before + step, length, padding, align)[0] if mode == "bicubic" else before + step
        weight = polynomial.polyval(
            place - before, polynomial.polyder(coefficients, order).astype(place.dtype)
        )
        yield pixel.astype(np.intp), weight * slope**order


def _taps(points: Array, size: Shape, plan: Plan, orders: Shape) -> Iterator[tuple[Array, Array]]:
    """The same over all axes. Pixels are numbered through the whole batch, and those outside are -1."""
    image = np.arange(len(points)).reshape(-1, *(1,) * (points.ndim - 2))
    axes = [_axis_taps(points[..., ~i], length, plan, orders[~i]) for i, length in enumerate(size)]
    for taps in itertools.product(*axes):
        index, inside = image, np.ones((), bool)
        for (pixel, _), length in zip(taps, size, strict=True):
            index, inside = index * length + pixel, inside & (pixel >= 0) & (pixel < length)
        yield np.where(inside, index, -1), np.prod([weight for _, weight in taps], 0)[..., None]


@define_op("grid_sampler:grid_sample", promote=only_floats)
def sample(x: Array, grid: Array, *, plan: Plan, orders: Shape) -> Array:
    """`x`, [N, C, *size], at the points `grid`, [N, ..., len(size)]. A point's first coordinate is across."""
    pixels = np.zeros((len(x) * math.prod(x.shape[2:]) + 1, x.shape[1]), x.dtype)  # the spare one is index -1
    pixels[:-1] = np.moveaxis(x, 1, -1).reshape(pixels[:-1].shape)
    out = np.zeros((*grid.shape[:-1], x.shape[1]), x.dtype)
    for index, weight in _taps(grid, x.shape[2:], plan, orders):
        out += pixels.take(index, 0) * weight
    return np.ascontiguousarray(channels_first(out, True))


@define_op("grid_sampler_grad:deposit", promote=only_floats)
def deposit(y: Array, grid: Array, *, plan: Plan, orders: Shape, size: Shape) -> Array:
    """The transpose of `sample`: each element of `y` goes back, weighted, to the pixels around its point."""
    y, channels = in_format(y, True), y.shape[1]
    pixels = np.zeros((len(y) * math.prod(size) + 1) * channels, y.dtype)
    for index, weight in _taps(grid, size, plan, orders):
        add_at(pixels, ((index[..., None] * channels + np.arange(channels)).ravel(),), (y * weight).ravel())
    images = pixels[: len(pixels) - channels].reshape(len(y), *size, channels)
    return np.ascontiguousarray(channels_first(images, True))


@sample.derivative("x", one_step=True)
def _sample_dx(grad: Tensor, grid: Tensor, x_shape: Shape, plan: Plan, orders: Shape) -> Tensor:
    return deposit(grad, grid, plan=plan, orders=orders, size=x_shape[2:])


@sample.derivative("grid")
def slopes(grad: Tensor, x: Tensor, grid: Tensor, plan: Plan, orders: Shape) -> Tensor:
    """The gradient of the points."""
    steeper = [(*orders[:i], order + 1, *orders[i + 1 :]) for i, order in enumerate(orders)]
    return stack([sum(grad * sample(x, grid, plan=plan, orders=each), 1) for each in steeper], -1)


@deposit.derivative("y", one_step=True)
def _deposit_dy(grad: Tensor, grid: Tensor, plan: Plan, orders: Shape) -> Tensor:
    return sample(grad, grid, plan=plan, orders=orders)


@deposit.derivative("grid")
def _deposit_dgrid(grad: Tensor, y: Tensor, grid: Tensor, plan: Plan, orders: Shape) -> Tensor:
    return slopes(y, grad, grid, plan, orders)


def sample_grid(x: Tensor, grid: Tensor, mode: str, padding_mode: str, align_corners: bool) -> Tensor:
    """`grid_sample` for any dialect, and in any mode."""
    one_of("grid_sample", "padding_mode", padding_mode, ("zeros", "border", "reflection"))
    rank = x.ndim - 2
    if rank not in (2, 3) or 0 in x.shape[2:]:
        raise ValueError(f"expected images [N, C, H, W] or volumes [N, C, D, H, W], got {describe(x)}")
    if grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (x.shape[0], rank):
        wanted = f"[{x.shape[0]}, {'D, ' * (rank - 2)}H, W, {rank}]"
        raise ValueError(f"for an input {describe(x)}, grid must have shape {wanted}, got {describe(grid)}")
    plan = mode, padding_mode, "corners" if align_corners else "edges"
    return sample(x, grid, plan=plan, orders=(0,) * rank)


@api()
def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> Tensor:
    """Images [N, C, H, W], or volumes, read at the points `grid`, [N, H', W', 2].

    Args:
        grid: Each point is (x, y), or (x, y, z), from -1 at the left or top to 1 at the right or bottom.
        mode: "bilinear" or "nearest".
        padding_mode: What lies outside: "zeros", the nearest "border" pixel, or a "reflection".
        align_corners: Whether -1 and 1 are the centres of the corner pixels, rather than their outer edges.

    >>> row = paddle.to_tensor([[[[10.0, 20.0]]]])
    >>> paddle.nn.functional.grid_sample(row, paddle.to_tensor([[[[0.5, 0.0]]]])).item()
    17.5
    """
    one_of("grid_sample", "mode", mode, ("bilinear", "nearest"))
    return noting_kernel(sample, sample_grid(x, grid, mode, padding_mode, align_corners))


def plain_grid(size: Shape, align_corners: bool, dtype: np.dtype) -> Array:
    """Each pixel's own point, with a 1 after it: [*size, 1, len(size) + 1]."""
    lines = [(2 * np.arange(n) + 1 - n) / max(n - align_corners, 1) for n in size]
    coordinates = np.meshgrid(*lines, indexing="ij")[::-1]
    return np.stack([*coordinates, np.ones(size)], -1).astype(dtype)[..., None, :]


@define_op("affine_grid", promote=only_floats)
def _affine_grid(theta: Array, *, size: Shape, align_corners: bool) -> Array:
    matrices = np.expand_dims(theta, tuple(range(1, 1 + len(size))))
    return total(matrices * plain_grid(size, align_corners, theta.dtype), (-1,))


@_affine_grid.derivative("theta")
def _affine_grid_dtheta(grad: Tensor, size: Shape, align_corners: bool) -> Tensor:
    plain = grad._like(plain_grid(size, align_corners, grad._array.dtype))
    return sum(grad[..., None] * plain, list(range(1, 1 + len(size))))


def grid_of(theta: Tensor, out_shape: Ints, align_corners: bool) -> Tensor:
    """`affine_grid` for any dialect."""
    shape = integers(out_shape)
    if len(shape) not in (4, 5) or min(shape) < 0:
        raise ValueError(f"the output's shape must be [N, C, H, W] or [N, C, D, H, W], got {list(shape)}")
    if list(theta.shape) != (wanted := [shape[0], len(shape) - 2, len(shape) - 1]):
        raise ValueError(
            f"for an output {list(shape)}, theta must have shape {wanted}, got {describe(theta)}"
        )
    return _affine_grid(theta, size=shape[2:], align_corners=bool(align_corners))


@api(torch_names=False)
def affine_grid(
    theta: Tensor, out_shape: Ints, align_corners: bool = True, name: str | None = None
) -> Tensor:
    """The points `theta @ (x, y, 1)` for each pixel of images of `out_shape`, to give to `grid_sample`.

    `theta` is [N, 2, 3] for images [N, C, H, W], and [N, 3, 4] for volumes. As in Paddle, it decides N.
    """
    grid = grid_of(theta, (*theta.shape[:1], *integers(out_shape)[1:]), align_corners)
    if align_corners and 1 in grid.shape[1:-1]:
        warn("affine_grid: with align_corners, Paddle gives NaN for an axis of length 1", UpstreamWarning)
    return noting_kernel(_affine_grid, grid)
