"""The methods that mirror a function, as `x.sum()` does `ops.sum(x)`."""

from collections.abc import Callable
from typing import Any

from minitensor import ops
from minitensor.core.basics import clone
from minitensor.core.formats import DTypeLike
from minitensor.core.tensor import Number
from minitensor.device import DeviceLike, get_device
from minitensor.ops.arguments import Ints, api, spread_api
from minitensor.ops.nn import top_level
from minitensor.ops.typing import Tensor

from . import fills


def _cast_to(dtype: str) -> Callable[[Any], Tensor]:
    def method(x: Tensor) -> Tensor:
        return ops.cast(x, dtype)

    method.__doc__ = f"The tensor as {dtype}."
    return method


class Casts:
    """torch's short names for `astype`."""

    half, bfloat16, float, double = map(_cast_to, ("float16", "bfloat16", "float32", "float64"))
    long, int, short, char, byte, bool = map(_cast_to, ("int64", "int32", "int16", "int8", "uint8", "bool"))


@api()
def new_full(
    x: Tensor,
    size: Ints,
    fill_value: Number,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`full`, with the dtype and device of `x`. `pin_memory` has no effect."""
    from .creation import full  # which stands on the class

    dtype, device = x._format if dtype is None else dtype, device or x._device
    return full(size, fill_value, dtype, device=device, requires_grad=requires_grad)


def _new(kind: str, value: int) -> Callable[..., Tensor]:
    def method(
        x: Tensor,
        size: Ints,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike = None,
        requires_grad: bool = False,
        pin_memory: bool = False,
    ) -> Tensor:
        return new_full(x, size, value, dtype=dtype, device=device, requires_grad=requires_grad)

    method.__name__ = method.__qualname__ = f"new_{kind}"
    method.__doc__ = f"`{kind}`, with the dtype and device of `x`. `pin_memory` has no effect."
    return spread_api("size")(method)


@api()
def type_as(x: Tensor, other: Tensor) -> Tensor:
    """`x` in the dtype of `other`."""
    return ops.cast(x, other._format)


_copy = clone.named("contiguous", autocast=False)


def contiguous(x: Tensor) -> Tensor:
    """`x` itself if its elements lie in row-major order with no gaps, and otherwise such a copy."""
    return x if x._array.flags.c_contiguous else _copy(x)


@spread_api("repeats")
def repeat(input: Tensor, repeats: Ints) -> Tensor:
    """`tile` under torch's name."""
    return ops.tile(input, repeats)


class Methods(
    ops.arithmetic.ArithmeticMethods,
    ops.bounds.BoundsMethods,
    ops.comparison.ComparisonMethods,
    ops.contraction.ContractionMethods,
    ops.counting.CountingMethods,
    ops.elementary.ElementaryMethods,
    ops.gathering.GatheringMethods,
    ops.joining.JoiningMethods,
    ops.layout.LayoutMethods,
    ops.matrices.MatricesMethods,
    ops.products.ProductsMethods,
    ops.reduction.ReductionMethods,
    ops.repetition.RepetitionMethods,
    ops.scattering.ScatteringMethods,
    ops.selection.SelectionMethods,
    ops.slicing.SlicingMethods,
    ops.sorting.SortingMethods,
    ops.statistics.StatisticsMethods,
    ops.trigonometry.TrigonometryMethods,
    Casts,
):
    """Each file of `ops` declares its own. These are the rest."""

    softmax, multinomial = top_level.softmax, fills.multinomial
    get_device: Any = get_device
    type_as, contiguous, repeat, new_full = type_as, contiguous, repeat, new_full
    new_zeros, new_ones, new_empty = _new("zeros", 0), _new("ones", 1), _new("empty", 0)
    fill_, zero_, fill_diagonal_, copy_ = fills.fill_, fills.zero_, fills.fill_diagonal_, fills.copy_
    uniform_, normal_ = fills.uniform_, fills.normal_
    bernoulli_, exponential_ = fills.bernoulli_, fills.exponential_
