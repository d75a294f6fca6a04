"""Watching the engine. Operator counts, the tensor checker, tracing and the doctor are all observers."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from .primitive import Op
from .rounding import Array, all_finite
from .tensor import Operand, Tensor


class Call(NamedTuple):
    """One op that has just run, in either pass."""

    op: Op
    inputs: Sequence[Operand]  # after any casts, which are calls of their own
    attrs: dict[str, Any]
    outputs: Sequence[Tensor]
    flagged: bool  # it raised the device's float status

    def overflowed(self) -> bool:
        """Whether the result is inf or NaN, or would have been on a device that does not saturate."""
        out = self.outputs[0]
        return self.flagged or (out.dtype._is_float and not all_finite(out._array))


class Observer:
    """Is told what happens, on every thread, while it is open. A subclass overrides what it cares about."""

    def __enter__(self) -> Self:
        observers.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        observers.remove(self)

    def on_op(self, call: Call) -> None:
        """An op has run. `current_mode().node` says whose derivative it is part of, if any."""

    def on_read(self, tensor: Tensor) -> None:
        """A tensor's values are leaving the engine, for Python or NumPy."""

    def on_write(self, tensor: Tensor, values: Array | None) -> None:
        """`tensor` is about to be overwritten with `values` or, if None, by the next op."""

    def on_region(self, function: str) -> None:
        """A deterministic region begins or ends."""

    def on_update(self, optimizer: Any, parameter: Tensor) -> None:
        """An optimizer has updated a parameter."""


observers: list[Observer] = []  # callers test this first, so that watching costs nothing when it is off


def notify(event: str, *facts: Any) -> None:
    """Call the method named `event` on each observer."""
    for observer in tuple(observers):
        getattr(observer, event)(*facts)
