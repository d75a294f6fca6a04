"""Reading and writing by index. Square brackets follow NumPy's rules, apart from what `_prepared` changes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor import ops
from minitensor.core.basics import on_device
from minitensor.core.formats import bool_, uint8
from minitensor.ops import indexing
from minitensor.ops.arguments import constant, number

from ._calls import Namespace
from ._casting import uncast
from ._conversion import converted
from ._creation import scalar
from ._device import HOST
from ._in_place import write
from ._tensor import Tensor

functions = Namespace()


def _is_array(item: Any) -> bool:
    return isinstance(item, list | tuple | range) or (isinstance(item, Tensor | np.ndarray) and item.ndim > 0)


def _is_integer(item: Any) -> bool:
    if isinstance(item, Tensor):
        return not item.ndim and item._format is not bool_
    return isinstance(item, int | np.integer) and not isinstance(item, bool)


def _axes_taken(item: Any) -> int:
    mask = item._array if isinstance(item, Tensor) else np.asarray(item)
    return mask.ndim if mask.dtype == bool else 1


def _from_the_start(name: str, index: Tensor) -> Tensor:
    """The engine would count a negative index from the end, and so hide a stray `ignore_index`."""
    if isinstance(index, Tensor) and (least := index._array.min(initial=0)) < 0:
        raise RuntimeError(f"{name}: index {least} is out of bounds; mask or clamp the negative ones first")
    return index


def _prepared(x: Tensor, index: Any) -> tuple[Tensor, tuple[Any, ...]]:
    """A view of `x` and an index into it, which mean to NumPy what `x[index]` means to torch."""
    items = list(index) if isinstance(index, tuple) else [index]
    for i, item in enumerate(items):
        if isinstance(item, slice) and item.step is not None and item.step <= 0:
            raise ValueError("step must be greater than zero; use flip() to reverse an axis")
        if isinstance(item, Tensor):
            if item._device not in (HOST, x._device) and item.ndim:
                raise RuntimeError(
                    f"indices should be either on cpu or on the same device as the tensor ({x.device})"
                )
            items[i] = converted(item, bool_ if item._format is uint8 else None, x._device)
    if len(items) < 3 or not (any(map(_is_array, items)) and any(map(_is_integer, items))):
        return x, tuple(items)
    # torch applies integers first. NumPy counts them among the arrays, which can move the arrays' axis.
    first = [
        each for item in items for each in ([slice(None)] * _axes_taken(item) if _is_array(item) else [item])
    ]
    rest = [
        item if _is_array(item) or item is ... else slice(None) for item in items if not _is_integer(item)
    ]
    return indexing.getitem(x, tuple(first)), tuple(rest)


def getitem(x: Tensor, index: Any) -> Tensor:
    """`x[index]`: a view, unless the index has a list or a tensor."""
    return indexing.getitem(*_prepared(x, index))


def setitem(x: Tensor, index: Any, value: Any) -> None:
    """`x[index] = value`. It is differentiable, and `x` keeps its dtype."""
    target, items = _prepared(x, index)
    if not isinstance(value, Tensor):
        if not np.isscalar(value):
            raise TypeError(f"can't assign a {type(value).__name__} to a Tensor; make one with torch.tensor")
        value = constant(number(value), x)
    elif value._format is not x._format and value.ndim and any(map(_is_array, items)):
        raise RuntimeError(
            "Index put requires the source and destination dtypes match, "
            f"got {x.dtype} for the destination and {value.dtype} for the source."
        )
    with uncast:
        write(target, on_device(value, x._device), items)


functions.methods.update(__getitem__=getitem, __setitem__=setitem)


def _filler(x: Tensor, value: Any) -> Any:
    """What to fill with: a tensor, or a number that must fit the dtype of `x`."""
    return value if isinstance(value, Tensor) else x._like(scalar(number(value), x._format))


def _from(x: Tensor, source: Tensor) -> Tensor:
    if source._format is not x._format:
        raise RuntimeError(f"Expected self.dtype to be equal to src.dtype, got {x.dtype} and {source.dtype}")
    return source


@functions.with_in_place
def masked_fill(input: Tensor, mask: Tensor, value: Any) -> Tensor:
    """A copy with `value` wherever `mask` is true."""
    if mask._format is not bool_:
        raise RuntimeError(f"masked_fill only supports boolean masks, but got mask with dtype {mask.dtype}")
    return ops.masked_fill(input, mask, _filler(input, value))


@functions
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements at which `mask` is true."""
    return ops.masked_select(input, mask)


@functions.with_in_place
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy with the elements of `source`, one after another, wherever `mask` is true."""
    return ops.masked_scatter(input, mask, _from(input, source))


@functions
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The index of each element that is not zero: a row for each, or with `as_tuple` a tensor per axis."""
    return ops.nonzero(input, as_tuple)


@functions
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """For each position of `index`, the element that it names along one axis. `sparse_grad` has no effect."""
    return ops.take_along_axis(input, _from_the_start("gather", index), dim, broadcast=False)


@functions
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather` with broadcasting or, with no axis, from the flattened tensor."""
    return take(input, indices.flatten()) if dim is None else ops.take_along_axis(input, indices, dim)


@functions
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at positions in the flattened tensor."""
    return input.flatten()[index]


@functions
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices at `index` along an axis."""
    return ops.index_select(input, _from_the_start("index_select", index), dim)


@functions.with_in_place
def scatter(
    input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None, reduce: str | None = None
) -> Tensor:
    """The reverse of `gather`: a copy with `src` or a number assigned or, with `reduce="add"`, added."""
    src = _from(input, _filler(input, value if src is None else src))
    return ops.put_along_axis(
        input, _from_the_start("scatter", index), src, dim, reduce or "assign", broadcast=False
    )


@functions.with_in_place
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`scatter`, adding."""
    return ops.scatter_add(input, dim, _from_the_start("scatter_add", index), _from(input, src))


@functions.with_in_place
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Tensor:
    """The reverse of `index_select`: a copy plus `alpha` times the slices of `source` at `index`."""
    return ops.index_add(input, _from_the_start("index_add", index), dim, _from(input, source), alpha)


@functions.with_in_place
def index_fill(input: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    """A copy whose slices at `index` along an axis are filled with `value`."""
    return ops.index_fill(input, index, dim, _filler(input, value))


@functions.with_in_place
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """A copy whose slices at `index` along an axis are those of `source`."""
    return ops.index_fill(input, index, dim, _from(input, source))


@functions.with_in_place
def index_put(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy after `input[indices] = values` or, with `accumulate`, after adding `values` there."""
    return ops.index_put(input, indices, _from(input, values), accumulate)


functions.alias(argwhere="nonzero")
