"""Watching the engine. Operator counts, the tensor checker, tracing and the doctor are all observers."""

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from .formats import Format
from .rounding import Array, all_finite, clamp_to, ignore_float_errors, round_to, widen
from .tensor import Operand, Tensor

if TYPE_CHECKING:
    from .op import Op


class Call(NamedTuple):
    """One op that has just run, in either pass."""

    op: "Op"
    inputs: Sequence[Operand]  # after any casts, which are calls of their own
    attrs: dict[str, Any]
    outputs: Sequence[Tensor]
    flagged: bool  # it raised the device's float status

    @property
    def results(self) -> Sequence[Tensor]:
        """The outputs without the extras. They all have one format."""
        return self.outputs[: len(self.op.outputs)]

    @ignore_float_errors
    def exact(self, wide: type = np.float32) -> Array:
        """The result as it was before rounding, computed again in at least this precision.

        Several results are laid end to end.
        """
        arrays = [x._array if isinstance(x, Tensor) else x for x in self.inputs]
        results = self.rerun([_at_least(x, wide) if isinstance(x, np.ndarray) else x for x in arrays])
        return np.concatenate(results, None) if results[1:] else results[0]

    @ignore_float_errors
    def rerun(self, arrays: Sequence[Any]) -> list[Array]:
        """The results that the op's rule makes of other inputs."""
        settings = {"unit": self.outputs[0]._device.matrix_unit} if self.op.takes_unit else {}
        result = self.op.rule(*arrays, **self.attrs, **settings)
        return [*map(np.asarray, result[: len(self.op.outputs)] if self.op.returns_several else [result])]

    def overflowed(self) -> bool:
        """Whether a result is inf or NaN, or would have been on a device that does not saturate."""
        return self.flagged or any(
            out._format.is_float and not all_finite(out._array) for out in self.results
        )


def _at_least(array: Array, wide: type) -> Array:
    array = widen(array)
    return array.astype(np.promote_types(array.dtype, wide), copy=False) if array.dtype.kind == "f" else array


class Observer:
    """Is told what happens, on every thread, while it is open. A subclass overrides what it cares about."""

    def __enter__(self) -> Self:
        observers.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        observers.remove(self)
        _listening.clear()

    def alter(self, op: "Op", results: list[Array]) -> list[Array]:
        """What an op's arithmetic shall have given, before it is rounded. Only fault injection changes it."""
        return results

    def choose(self, role: str, function: Callable[..., Any], argument: str, value: Any) -> Any:
        """What a function shall have been given. Only the trial of a prescription changes it."""
        return value

    def on_op(self, call: Call) -> None:
        """An op has run. `current_mode().node` says whose derivative it is part of, if any."""

    def on_read(self, tensor: Tensor) -> None:
        """A tensor's values are leaving the engine, for Python or NumPy."""

    def on_write(self, tensor: Tensor, values: Array | None) -> None:
        """`tensor` is about to be overwritten with `values` or, if None, by the next op."""

    def on_region(self, function: str) -> None:
        """A deterministic region begins or ends."""

    def on_constant(self, exact: Array, rounded: Array) -> None:
        """Values were rounded to a half type outside any op, to make a tensor or to convert a weight."""

    def on_fill(self, tensor: Tensor) -> None:
        """A tensor was made full of one given value, which a device does with an op."""

    def on_enter(self, layer: Any) -> None:
        """A layer is called."""

    def on_exit(self, layer: Any, result: Any) -> None:
        """The call has ended, with None as its result if it raised."""

    def on_backward(self, outputs: Sequence[Tensor], seeded: bool) -> None:
        """A backward pass begins, from ones or, if `seeded`, from gradients that the caller gave."""

    def on_gradients(self, arrived: dict[Any, Tensor]) -> None:
        """It has found the gradient of each of these nodes, and has not yet added any to a `.grad`."""

    def on_delivery(self, leaves: Collection[Any]) -> None:
        """It is about to add to the `.grad` of these."""

    def on_cached_cast(self, weight: Tensor, copy: Tensor) -> None:
        """Autocast uses a copy of a weight that it made earlier."""

    def on_autocast(self, kind: str | None, off: str | None) -> None:
        """Mixed precision is asked for, on one kind of device or on any. `off` says why it stays off."""

    def on_scale(self, loss: Tensor, scale: float, dynamic: bool) -> None:
        """A scaler is about to multiply a loss. If it clears the float status for that, it has done so."""

    def on_unscale(self, grads: Sequence[Tensor], scale: float) -> None:
        """A scaler is about to divide one optimizer's gradients."""

    def on_scaler_end(self, overflow: bool) -> None:
        """A scaler has finished an iteration."""

    def on_scale_update(self, scaler: Any, optimizers: Collection[int]) -> None:
        """A dynamic scaler is about to move its scale on, having checked the optimizers with these ids."""

    def on_optimizer(self) -> None:
        """An optimizer is made."""

    def on_schedule(self, schedule: Any, old: float, new: float, peak: float) -> None:
        """A schedule has stepped, and moves the learning rate."""

    def on_step(self, optimizer: Any) -> None:
        """An optimizer is about to step."""

    def on_rule(self, rule: Any, weights: Any) -> None:
        """An update rule is about to run. See `optimizer.update.step`."""

    def on_update(self, optimizer: Any, parameter: Tensor) -> None:
        """An optimizer has updated a parameter."""

    def on_averted(self, op: str, parameter: Tensor | None, message: str) -> None:
        """The real framework would now have written inf or NaN into the weights, which stay finite here."""


observers: list[Observer] = []  # callers test this first, so that watching costs nothing when it is off
_listening: dict[str, tuple[list[Observer], list[Callable[..., Any]]]] = {}


def listeners(event: str) -> list[Callable[..., Any]]:
    """The method named `event` of each observer that has one of its own."""
    known = _listening.get(event)
    if known is None or known[0] != observers:
        caring = [each for each in observers if getattr(type(each), event) is not getattr(Observer, event)]
        known = _listening[event] = observers.copy(), [getattr(each, event) for each in caring]
    return known[1]


def notify(event: str, *facts: Any) -> None:
    """Tell every observer."""
    for listener in listeners(event):
        listener(*facts)


def prescribed(role: str, function: Callable[..., Any], argument: str, value: Any) -> Any:
    """An argument that a prescription may change. Its role is "scale", "master_weights" or "master_grad"."""
    for choose in listeners("choose"):
        value = choose(role, function, argument, value)
    return value


def round_constant(exact: Array, dtype: Format, clamped: Collection[Format] = ()) -> Array:
    """`round_to` for values that no op computed, which observers would otherwise miss."""
    rounded = round_to(
        clamp_to(exact, dtype) if dtype in clamped and exact.dtype != dtype.storage else exact, dtype
    )
    if observers and dtype.is_narrow and rounded is not exact:
        notify("on_constant", exact, rounded)
    return rounded
