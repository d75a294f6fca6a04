"""Running the derivatives of one recorded op. Each is computed in float32, and rounded once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor import kernels
from minitensor.device import is_deterministic

from .basics import as_type, cast, clone, sum_to
from .formats import FORMAT_OF, float32
from .graph import Node, Output, attach, edge_to, freed_error
from .mode import current_mode, switch
from .observers import Call, notify, observers
from .op import Op
from .recording import OpNode
from .rounding import saturate_and_flag
from .summation import varying
from .tensor import Tensor


class _NoSecondOrder(Node):
    """Stands between a gradient and all that it depends on, so that no term is silently left out."""

    def __init__(self, result: Tensor, call: OpNode, grad: Any) -> None:
        super().__init__(result)
        self.label = call.op.label
        self.edges = call, *map(edge_to, grad.values() if call.outputs else [grad])

    def backward(self, grad: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        raise NotImplementedError(
            f"backward: {self.label} has no second derivative, so a gradient that came through it cannot be "
            "differentiated. Detach that gradient, or compute the op from smaller ones, such as RNN cells."
        )


def run_derivatives(node: OpNode, grad: Any, wanted: Sequence[object]) -> list[Tensor | None]:
    """The gradient of each wanted input of a recorded op. With several outputs, `grad` is a dict of them."""
    op, saved = node.op, node.saved
    if saved is None:
        raise freed_error(op.label)
    if op.first_order and current_mode().grad_enabled:
        with switch(grad_enabled=False):
            found = run_derivatives(node, grad, wanted)
        return [each if each is None else attach(each, _NoSecondOrder(each, node, grad)) for each in found]
    values = {**node.known, "grad": grad}
    for name in saved:
        values[name] = value = saved[name].restore(op.label)
        if name in op.outputs:  # it was saved without its node, which would have been a cycle
            attach(value, Output(value, node, op.outputs.index(name)) if node.outputs else node)
    like = next(iter(grad.values())) if node.outputs else grad
    if node.outputs:
        zeros = (like._like(np.zeros(*layout)) for layout in node.outputs)
        values["grad"] = [grad.get(i, unused) for i, unused in enumerate(zeros)]
    wide: dict[str, Any] = {}
    joint: Any = None
    grads: list[Tensor | None] = [None] * len(node.edges)
    for position, edge in enumerate(node.edges):
        if edge is None or not wanted[position] or (derivative := node.derivatives[position]) is None:
            continue
        values["position"] = wide["position"] = position
        if derivative.one_step and not node.outputs:
            grads[position] = derivative.function(*map(values.__getitem__, derivative.arguments))
            continue
        if position in op.kernels:
            grads[position] = _by_kernel(op, position, [*map(values.__getitem__, derivative.arguments)], edge)
        if grads[position] is None:
            unit = like._device.unit_for(like._format.name, op.switch) if op.takes_unit else None
            # Rounding between the steps of a formula would invent overflows that a kernel does not have.
            with switch(derivative_of=op.name, unit=unit):
                wide.update({key: _widened(values[key]) for key in derivative.arguments if key not in wide})
                exact = joint or derivative.function(*map(wide.__getitem__, derivative.arguments))
                if node.outputs:
                    joint, exact = exact, exact[position]() if callable(exact[position]) else exact[position]
                exact = exact if exact._array.shape == edge.shape else sum_to(exact, shape=edge.shape)
                if position in op.kernels and not exact._array.flags.c_contiguous:  # as the kernel's is
                    exact = clone(exact)
            grads[position] = cast(exact, dtype=edge.dtype)  # even to the same format: the device must see it
    return grads


def _by_kernel(op: Op, position: int, arguments: list[Any], edge: Node) -> Tensor | None:
    """A derivative from its kernel, if that will do. Observers get to see it before it is rounded."""
    kernel, grad = op.kernels[position], arguments[0]
    varies = op.name in grad._device.profile.varying_ops and not is_deterministic()
    if current_mode().grad_enabled or not kernels.should_use_kernel(kernel, grad._array, varies):
        return None
    arrays = [each._array if isinstance(each, Tensor) else each for each in arguments]
    array = (varying(kernel) if varies else kernel)((float32 if observers else edge.dtype).storage, *arrays)
    if array is None or not observers:
        return None if array is None else grad._like(saturate_and_flag(array, grad._device))
    exact = grad._like(array)
    with switch(derivative_of=op.name):
        notify("on_op", Call(op, arguments, {}, [exact], False))
    return cast(exact, dtype=edge.dtype)


def _widened(value: Any) -> Any:
    if type(value) is list:
        return [*map(_widened, value)]
    return as_type(value, FORMAT_OF[value._format.compute]) if isinstance(value, Tensor) else value
