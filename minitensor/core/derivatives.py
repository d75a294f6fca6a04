"""Running the derivatives of one recorded op. Each is computed in float32, and rounded once."""

from collections.abc import Sequence
from typing import Any

from minitensor import kernels
from minitensor.device import is_deterministic

from .basics import as_type, sum_to
from .dispatch import cast
from .dtypes import float32
from .graph import Node, Saved, attach, freed_error
from .mode import current_mode, switch
from .observers import Call, notify, observers
from .primitive import Op
from .recording import OpNode, SavedList
from .rounding import settle
from .summation import varying
from .tensor import Tensor

_KEPT = Saved, SavedList


def run_derivatives(node: OpNode, grad: Tensor, wanted: Sequence[bool]) -> list[Tensor | None]:
    """Run the derivatives of a recorded op."""
    op, saved = node.op, node.saved
    if saved is None:
        raise freed_error(op.label)
    values = saved.copy()
    for name, value in saved.items():
        if isinstance(value, _KEPT):
            values[name] = _restore(value, op.label)
    if isinstance(values.get("out"), Tensor):
        attach(values["out"], node)  # saved without its node, which would have been a cycle
    values["grad"] = grad
    wide: dict[str, Any] = {}
    grads: list[Tensor | None] = []
    for position, (edge, wants) in enumerate(zip(node.edges, wanted, strict=True)):
        derivative = op.derivative_at(position) if wants else None
        if derivative is None or edge is None:
            grads.append(None)
            continue
        values["position"] = wide["position"] = position
        names = ("grad", *derivative.arguments)
        if derivative.one_step:
            grads.append(derivative.function(*map(values.__getitem__, names)))
            continue
        if (
            position in op.kernels
            and (fast := _by_kernel(op, position, [values[n] for n in names], edge)) is not None
        ):
            grads.append(fast)
            continue
        # Rounding between the steps of a formula would invent overflows that a fused kernel does not have.
        with switch(fused=op.name):
            wide.update({name: _widened(values[name]) for name in names if name not in wide})
            exact = unbroadcast(derivative.function(*[wide[name] for name in names]), edge)
        grads.append(cast(exact, dtype=edge.dtype))  # even to the same dtype, so that the device sees it
    return grads


def _by_kernel(op: Op, position: int, arguments: list[Any], edge: Node) -> Tensor | None:
    """A derivative from its kernel, if that will do. Observers get to see it before it is rounded."""
    kernel, grad = op.kernels[position], arguments[0]
    varies = op.name in grad._device.profile.varying_ops and not is_deterministic()
    if current_mode().grad_enabled or not kernels.suits(kernel, grad._array, varies):
        return None
    arrays = [each._array if isinstance(each, Tensor) else each for each in arguments]
    array = (varying(kernel) if varies else kernel)((float32 if observers else edge.dtype)._numpy, *arrays)
    if array is None or not observers:
        return None if array is None else grad._like(settle(array, grad._device))
    exact = grad._like(array)
    with switch(fused=op.name):
        notify("on_op", Call(op, arguments, {}, [exact], False))
    return cast(exact, dtype=edge.dtype)


def _restore(value: Any, op: str) -> Any:
    if isinstance(value, SavedList):
        return [_restore(item, op) for item in value]
    return value.restore(op) if isinstance(value, Saved) else value


def _widened(value: Any) -> Any:
    return as_type(value, float32) if isinstance(value, Tensor) and value.dtype._is_half else value


def unbroadcast(grad: Tensor, node: Node) -> Tensor:
    return grad if grad._array.shape == node.shape else sum_to(grad, shape=node.shape)
