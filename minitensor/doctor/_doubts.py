"""Whether it matters that a saturating chip stored a number for log(0), 0 / 0 or the like.

Much code computes those and then discards them, with a `where` or a clamp. Elsewhere the inf or NaN shows how
far they get. Here it does not, so the values that such a chip would hold are computed beside the real ones,
until the two agree again.
"""

import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from minitensor.core.observers import Call
from minitensor.core.rounding import Array, ignore_float_errors, round_nearest, widen
from minitensor.core.tensor import Tensor

from ._causes import Cause


class _Twin(NamedTuple):
    of: weakref.ref[Array]
    values: Array  # with their infs and NaNs
    cause: Cause


class Doubts:
    def __init__(self) -> None:
        self.twins: dict[int, _Twin] = {}  # by the id of the real array

    def among(self, values: Iterable[Any]) -> Cause | None:
        """The first cause that any of these still shows."""
        twins = (self.twins.get(id(x._array)) for x in values if isinstance(x, Tensor))
        return min((twin.cause for twin in twins if twin), key=lambda cause: cause.time, default=None)

    @ignore_float_errors
    def follow(self, call: Call, cause: Cause) -> bool:
        """Run an op without saturation, and say whether that changes a result."""
        inputs = [self._unsaturated(x._array) if isinstance(x, Tensor) else x for x in call.inputs]
        differs = False
        for out, exact in zip(call.results, call.rerun(inputs), strict=True):
            values = widen(round_nearest(exact, out._format))
            self.twins.pop(id(out._array), None)
            if not np.array_equal(values, widen(out._array)):
                self._keep(out._array, values, cause)
                differs = True
        return differs

    def _unsaturated(self, array: Array) -> Array:
        twin = self.twins.get(id(array))
        return np.array(twin.values if twin else widen(array))  # a copy, since set_value writes to it

    def _keep(self, array: Array, values: Array, cause: Cause) -> None:
        key, twins = id(array), self.twins
        twins[key] = _Twin(weakref.ref(array, lambda _: twins.pop(key, None)), values, cause)

    def copy(self, values: Array, target: Array) -> None:
        """`target` is about to be overwritten."""
        twin = self.twins.get(id(values))
        self.twins.pop(id(target), None)
        if twin:
            self._keep(target, np.broadcast_to(twin.values, target.shape), twin.cause)

    def drop(self, cause: Cause) -> None:
        for key, twin in list(self.twins.items()):
            if twin.cause is cause:
                self.twins.pop(key, None)
