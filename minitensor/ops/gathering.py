"""Paddle's named ways to gather. Each is a pattern for `take`, in `indexing.py`."""

import numpy as np

from minitensor.core.formats import bool_
from minitensor.core.op import Op, define_op
from minitensor.core.rounding import Array
from minitensor.ops.typing import Tensor

from .arguments import api, axis_of, integers
from .indexing import EACH, TENSOR, Pattern, along, take
from .layout import flatten, with_shape
from .repetition import expand

__all__ = [
    "gather", "gather_nd", "index_sample", "index_select", "masked_select", "repeat_interleave",
    "take_along_axis", "take_along_dim",
]  # fmt: skip


def _taking(name: str) -> Op:
    return take.named(name, label=name)


_gather, _gather_nd, _index_select = map(_taking, ("gather", "gather_nd", "index_select"))
_index_sample, _masked_select = map(_taking, ("index_sample", "masked_select"))
_take_along_axis, _repeat_interleave = map(_taking, ("take_along_axis", "repeat_interleave"))


def positions(index: Tensor) -> Tensor:
    """`index`, checked to hold integers."""
    if index._array.dtype.kind not in "iu":
        raise TypeError(f"an index must be int32 or int64, got {index._format.name}")
    return index


def vector(index: Tensor) -> Tensor:
    """An index that Paddle takes as a scalar, a vector or a column."""
    if index.ndim == 2 and index.shape[1] == 1:
        return positions(with_shape(index, shape=(-1,)))
    if index.ndim > 1:
        raise ValueError(f"index must have at most one axis, got shape {list(index.shape)}")
    return positions(index)


def stretched(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """`x` in `shape`, copied only if it has another."""
    return x if x._array.shape == shape else expand(x, shape)


def along_axis(arr: Tensor, indices: Tensor, axis: int, stretch: bool) -> tuple[Tensor, Pattern]:
    """The index and pattern for one element along `axis` at each position. `stretch` broadcasts the index."""
    axis = axis_of(axis, arr.ndim)
    if indices.ndim != arr.ndim:
        raise ValueError(f"indices, {list(indices.shape)}, must have as many axes as arr, {list(arr.shape)}")
    sizes = (*arr.shape[:axis], *indices.shape[axis : axis + 1], *arr.shape[axis + 1 :])
    if stretch and all(i in (1, n) for i, n in zip(indices.shape, sizes, strict=True)):
        indices = stretched(indices, sizes)
    return positions(indices), tuple(TENSOR if i == axis else EACH for i in range(arr.ndim))


@api(out=True, input="arr")
def take_along_axis(arr: Tensor, indices: Tensor, axis: int, broadcast: bool = True) -> Tensor:
    """For each position of `indices`, the element of `arr` that it names along one axis."""
    if broadcast and arr.ndim == indices.ndim:
        pairs = enumerate(zip(arr.shape, indices.shape, strict=True))
        sizes = tuple(wanted if n == 1 and i != axis_of(axis, arr.ndim) else n for i, (n, wanted) in pairs)
        arr = stretched(arr, sizes)
    indices, pattern = along_axis(arr, indices, axis, broadcast)
    return _take_along_axis(arr, indices, pattern=pattern)


take_along_dim = take_along_axis


@api(out=True)
def _gather_elements(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return take_along_axis(input, index, dim, broadcast=False)


@api(out_at=4, dim_first=_gather_elements)
def gather(x: Tensor, index: Tensor, axis: int | Tensor | None = None, name: str | None = None) -> Tensor:
    """The slices of `x` at `index` along an axis. `gather(x, dim, index)` is `take_along_axis`."""
    return _gather(x, vector(index), pattern=along(axis_of(0 if axis is None else axis, x.ndim), TENSOR))


@api(out=True)
def _select_slices(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return index_select(input, index, dim)


@api(out=True, dim_first=_select_slices)
def index_select(x: Tensor, index: Tensor, axis: int = 0, name: str | None = None) -> Tensor:
    """The slices of `x` at `index` along an axis. `index_select(x, dim, index)` works too."""
    index = with_shape(vector(index), shape=(-1,))
    return _index_select(x, index, pattern=along(axis_of(axis, x.ndim), TENSOR))


def columns(x: Tensor, index: Tensor) -> list[Tensor]:
    """An index for each leading axis of `x`, from coordinates along the last axis of `index`."""
    if not index.ndim or not 0 < index.shape[-1] <= x.ndim:
        raise ValueError(f"the last axis of index, {list(index.shape)}, must have from 1 to {x.ndim} entries")
    return [positions(index)[..., i] for i in range(index.shape[-1])]


@api()
def gather_nd(x: Tensor, index: Tensor, name: str | None = None) -> Tensor:
    """The elements or slices of `x` whose coordinates lie along the last axis of `index`."""
    coordinates = columns(x, index)
    return _gather_nd(x, *coordinates, pattern=(TENSOR,) * len(coordinates))


@api()
def index_sample(x: Tensor, index: Tensor) -> Tensor:
    """`out[i, j] = x[i, index[i, j]]`."""
    if x.ndim != 2 or index.ndim != 2 or x.shape[0] != index.shape[0]:
        raise ValueError(
            f"expected two matrices with the same rows, got {list(x.shape)} and {list(index.shape)}"
        )
    return _index_sample(x, positions(index), pattern=(EACH, TENSOR))


@api(out=True)
def masked_select(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """A vector of the elements at which `mask` is true."""
    if mask._format is not bool_:
        raise TypeError(f"mask must be bool, got {mask._format.name}")
    shape = np.broadcast_shapes(x._array.shape, mask._array.shape)
    return _masked_select(stretched(x, shape), stretched(mask, shape), pattern=(TENSOR,))


@define_op("repeat_interleave_index:repeated_positions", autocast=False)
def _repeated_positions(repeats: Array, *, length: int) -> Array:
    return np.repeat(np.arange(length), repeats)


@api()
def repeat_interleave(
    x: Tensor,
    repeats: int | Tensor,
    axis: int | None = None,
    name: str | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Each slice along an axis, or each element, repeated in place. `output_size` is checked, if given."""
    x, axis = (flatten(x), 0) if axis is None or not x.ndim else (x, axis_of(axis, x.ndim))
    counts = repeats if isinstance(repeats, Tensor) else x._like(np.array(integers(repeats)))
    index = _repeated_positions(positions(counts), length=x.shape[axis])
    if output_size not in (None, index.shape[0]):
        raise ValueError(f"output_size is {output_size}, but the repeats add up to {index.shape[0]}")
    return _repeat_interleave(x, index, pattern=along(axis, TENSOR))


class GatheringMethods:
    """Those of the functions above that are methods of Paddle's Tensor."""

    gather = gather
    gather_nd = gather_nd
    index_sample = index_sample
    index_select = index_select
    masked_select = masked_select
    repeat_interleave = repeat_interleave
    take_along_axis = take_along_axis
    take_along_dim = take_along_dim
