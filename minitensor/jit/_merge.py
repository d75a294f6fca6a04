"""From traces at several input sizes to one program that fits them all.

Python turns `x.shape[0]` into a plain int, so a trace cannot see where a number came from. But a number that
differs between traces must come from some length, and a few traces are enough to tell which.
"""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from minitensor.core.rounding import Array, comparable_bytes, widen

from ._trace import Trace, TraceError

_WAY_OUT = "give that axis a fixed length in the InputSpec"


class Merger:
    """`steps` and `result` of the program, and the `arrays` of its constants."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        if len({len(trace.steps) for trace in traces}) > 1:
            raise TraceError(f"the model runs different ops at different input sizes; {_WAY_OUT}")
        self._shapes = list(zip(*(trace.shapes for trace in traces), strict=True))
        self._lengths: dict[tuple[int, ...], list[int]] = {}  # one length in each trace -> [value, axis]
        self._factors: dict[tuple[int, ...], Any] = {}  # those that a number was last found to follow
        self._known = 0
        self.arrays: list[Array] = []
        self.steps = []
        for versions, made in zip(zip(*(t.steps for t in traces), strict=True), traces[0].made, strict=True):
            self._learn_lengths(made)
            constant = all(isinstance(version, np.ndarray) for version in versions)
            self.steps.append(self._constant(versions) if constant else self._merge(versions))
        self._learn_lengths(len(self._shapes))
        self.result = self._merge([trace.result for trace in traces])

    def _learn_lengths(self, values: int) -> None:
        """Take note of the lengths that vary among the first `values` values."""
        for number in range(self._known, values):
            for axis, lengths in enumerate(zip(*self._shapes[number], strict=False)):
                if len(set(lengths)) > 1:
                    self._lengths[lengths] = [number, axis]
        self._known = values

    def _merge(self, versions: Sequence[Any]) -> Any:
        first = versions[0]
        if len({type(version) for version in versions}) == 1:
            if len({repr(version) for version in versions}) == 1:  # by repr, since NaN does not equal itself
                return first
            if isinstance(first, list) and len({len(version) for version in versions}) == 1:
                return [self._merge(items) for items in zip(*versions, strict=True)]
            if (
                isinstance(first, dict)
                and len({tuple(each) for each in versions}) == 1
                and "value" not in first
            ):
                return {key: self._merge([version[key] for version in versions]) for key in first}
            if isinstance(first, float) and all(version.is_integer() for version in versions):
                return {"float": self._formula([int(version) for version in versions])}
            if type(first) is int:
                return self._formula(versions)
        raise TraceError(
            f"the model used {first!r:.80} in one run and {versions[-1]!r:.80} in another; {_WAY_OUT}"
        )

    def _formula(self, numbers: Sequence[int]) -> dict[str, Any]:
        """The simplest `product of lengths * times / over + plus` that gives the number in every trace."""
        known = [self._factors[key]] if (key := tuple(numbers)) in self._factors else []
        choices = (itertools.combinations_with_replacement(self._lengths, n) for n in (1, 2, 3))
        for factors in itertools.chain(known, *choices):
            products = [math.prod(lengths) for lengths in zip(*factors, strict=True)]
            low, high = products.index(min(products)), products.index(max(products))
            slope = Fraction(numbers[high] - numbers[low], products[high] - products[low] or 1)
            times, over = slope.as_integer_ratio()
            offsets = {number - slope * product for number, product in zip(numbers, products, strict=True)}
            if len(offsets) == 1 and (plus := offsets.pop()).denominator == 1:
                self._factors[key], lengths = factors, [self._lengths[factor] for factor in factors]
                return {"lengths": lengths, "times": times, "over": over, "plus": int(plus)}
        raise TraceError(
            f"cannot tell how the numbers {list(numbers)} follow from the input's shape; {_WAY_OUT}"
        )

    def _constant(self, arrays: Sequence[Array]) -> dict[str, Any]:
        """A stored array, a ramp such as `zeros` or `arange` gives, or a few lengths, as `shape` gives."""
        if len({(array.shape, comparable_bytes(array)) for array in arrays}) == 1:
            self.arrays.append(arrays[0])
            return {"array": len(self.arrays) - 1}
        step = {"dtype": arrays[0].dtype.name, "shape": self._merge([list(array.shape) for array in arrays])}
        items = [widen(array).ravel().tolist() for array in arrays]
        if len({len(each) for each in items}) == 1 and arrays[0].dtype.kind == "i" and arrays[0].ndim < 2:
            return step | {"items": self._merge(items)}
        ramps = [_ramp(each) for each in items]
        if None in ramps:
            raise TraceError(
                f"the model makes a {step['dtype']} tensor of shape {list(arrays[0].shape)} that differs "
                "from run to run. If it is random, pass it in as an input. If it depends on a length, "
                f"{_WAY_OUT}."
            )
        return step | {"ramp": self._merge(ramps)}


def _ramp(items: list[Any]) -> list[Any] | None:
    """The first item and the stride, if the items are all equal or are evenly spaced whole numbers."""
    if len(set(items)) == 1:
        return [items[0], 0]
    if not items or not all(float(item).is_integer() for item in items):
        return None
    strides = {b - a for a, b in itertools.pairwise(items)}
    return [items[0], strides.pop()] if len(strides) == 1 else None
