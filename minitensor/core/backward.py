"""Reverse-mode differentiation: walk the graph from youngest node to oldest, without recursion."""

import heapq
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from minitensor.device import is_deterministic

from .basics import add, as_type, clone, on_device, sum_to
from .dispatch import OpNode, SavedList, cast, suits_a_kernel, varying
from .dtypes import float32
from .graph import Leaf, Node, Saved, attach, edge_to, freed_error
from .mode import current_mode, set_node, switch
from .mutation import overwrite
from .observers import Call, notify, observers
from .primitive import Op
from .rounding import settle
from .tensor import Tensor, describe

_waiting: ContextVar[dict[Callable[[], None], None]] = ContextVar("minitensor_after_backward")
_KEPT = Saved, SavedList


def after_backward(callback: Callable[[], None]) -> None:
    """From a gradient hook: call this once, when the pass has filled every `.grad`."""
    _waiting.get()[callback] = None


def propagate(
    outputs: Sequence[Tensor],
    output_grads: Sequence[Tensor | None],
    *,
    retain_graph: bool = False,
    create_graph: bool = False,
    targets: Collection[Node] | None = None,
    blocked: Collection[Node] = (),
) -> dict[Node, Tensor]:
    """Send gradients back from `outputs`.

    Return those that reach `targets` or, if there are none, add them to each leaf's `.grad`.
    """
    if observers:
        notify("on_backward", outputs)
    callbacks: dict[Callable[[], None], None] = {}
    token = _waiting.set(callbacks)
    try:
        with switch(grad_enabled=create_graph, policy=None):
            arrived = _walk(outputs, output_grads, retain_graph, targets, blocked)
            if observers:
                notify("on_gradients", arrived)
            if targets is None:  # only now, so that an error on the way leaves every `.grad` as it was
                _deliver(arrived)
                for callback in callbacks:
                    callback()
    finally:
        _waiting.reset(token)
    return arrived


def _walk(
    outputs: Sequence[Tensor],
    output_grads: Sequence[Tensor | None],
    retain_graph: bool,
    targets: Collection[Node] | None,
    blocked: Collection[Node],
) -> dict[Node, Tensor]:
    roots = [edge_to(output) for output in outputs]
    useful = None if targets is None else _leading_to(targets, roots, blocked)
    pending: dict[Node, Any] = {}
    queue: list[tuple[int, Node]] = []
    arrived: dict[Node, Tensor] = {}

    def send(node: Node, grad: Any) -> None:
        if node in pending:
            pending[node] = add(pending[node], grad) if isinstance(grad, Tensor) else pending[node] | grad
        else:
            pending[node] = grad
            heapq.heappush(queue, (-node.order, node))

    for root, output, grad in zip(roots, outputs, output_grads, strict=True):
        if root is not None:
            seed = _ones_like(output) if grad is None else grad
            send(root, checked_gradient(seed, root, "backward: the output"))

    # Whatever used a tensor is younger than it, so a node's gradient is complete when its turn comes.
    while queue:
        node = heapq.heappop(queue)[1]
        if observers:
            set_node(node)
        grad = _run_hooks(node, pending.pop(node)) if node.hooks else pending.pop(node)
        if isinstance(node, Leaf) if targets is None else node in targets:
            arrived[node] = grad
        wanted = [edge is not None and (useful is None or edge in useful) for edge in node.edges]
        if node.edges and not any(wanted):
            continue
        grads = _derivatives(node, grad, wanted) if isinstance(node, OpNode) else node.backward(grad, wanted)
        for edge, wants, edge_grad in zip(node.edges, wanted, grads, strict=True):
            if edge is not None and wants and edge_grad is not None:
                send(edge, _fit(edge_grad, edge) if isinstance(edge_grad, Tensor) else edge_grad)
        if not retain_graph:
            node.release()
    return arrived


def _deliver(arrived: dict[Node, Tensor]) -> None:
    while arrived:
        leaf, grad = arrived.popitem()
        if observers:
            set_node(leaf)
        if isinstance(leaf, Leaf) and (tensor := leaf.tensor()) is not None and tensor._requires_grad:
            accumulate(tensor, grad)


def _ones_like(output: Tensor) -> Tensor:
    return output._like(np.ones_like(output._array))


def _derivatives(node: OpNode, grad: Tensor, wanted: Sequence[bool]) -> list[Tensor | None]:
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
            exact = _unbroadcast(derivative.function(*[wide[name] for name in names]), edge)
        grads.append(cast(exact, dtype=edge.dtype))  # even to the same dtype, so that the device sees it
    return grads


def _by_kernel(op: Op, position: int, arguments: list[Any], edge: Node) -> Tensor | None:
    """A derivative from its kernel, if that will do. Observers get to see it before it is rounded."""
    kernel, grad = op.kernels[position], arguments[0]
    varies = op.name in grad._device.profile.varying_ops and not is_deterministic()
    if current_mode().grad_enabled or not suits_a_kernel(kernel, grad._array, varies):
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


def _fit(grad: Tensor, node: Node) -> Tensor:
    """Give a gradient the shape, dtype and device of the tensor that it belongs to."""
    if grad._array.shape != node.shape or grad._array.dtype is not node.dtype._numpy:
        grad = as_type(_unbroadcast(grad, node), node.dtype)
    return grad if grad._device is node.device else on_device(grad, node.device)


def _unbroadcast(grad: Tensor, node: Node) -> Tensor:
    return grad if grad._array.shape == node.shape else sum_to(grad, shape=node.shape)


def checked_gradient(grad: Any, node: Node, whose: str) -> Tensor:
    """Fit a gradient that came from the user, and so may be anything."""
    if not isinstance(grad, Tensor):
        raise TypeError(f"{whose}'s gradient must be a Tensor, got {type(grad).__name__}")
    if grad._array.shape != node.shape:
        raise ValueError(f"{whose} has shape {list(node.shape)}, but the gradient given is {describe(grad)}")
    return _fit(grad, node)


def _run_hooks(node: Node, grad: Tensor) -> Tensor:
    grad = clone(grad)  # other nodes may hold the same tensor, and a hook may write to it
    for hook in list((node.hooks or {}).values()):
        replacement = hook(grad)
        if replacement is not None:
            grad = checked_gradient(replacement, node, "register_hook: the hooked tensor")
    return grad


def _leading_to(
    targets: Collection[Node], roots: Sequence[Node | None], blocked: Collection[Node]
) -> set[Node]:
    """The nodes below `roots` from which a gradient can still reach a target."""
    reachable: set[Node] = set()
    stack = list(roots)
    while stack:
        node = stack.pop()
        if node is not None and node not in reachable and node not in blocked:
            reachable.add(node)
            stack.extend(node.edges)
    useful: set[Node] = set()
    for node in sorted(reachable, key=lambda node: node.order):
        if node in targets or not useful.isdisjoint(node.edges):
            useful.add(node)
    return useful


def accumulate(tensor: Tensor, grad: Tensor) -> None:
    """Add to `tensor.grad`, which owns its memory because optimizers and scalers write to it."""
    dtype, old = tensor._grad_dtype or tensor.dtype, tensor._grad
    grad = as_type(grad, dtype)
    if old is None:
        tensor._grad = clone(grad)
    elif current_mode().grad_enabled or old._requires_grad or old.dtype is not dtype:
        tensor._grad = add(as_type(old, dtype), grad)
    else:
        overwrite(old, (grad if old._zeroed == (old._memory, old._memory.version) else add(old, grad))._array)
