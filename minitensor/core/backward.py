"""Reverse-mode differentiation: walk the graph from youngest node to oldest, without recursion."""

import heapq
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from .basics import add, as_type, clone, on_device
from .derivatives import run_derivatives, unbroadcast
from .graph import Leaf, Node, edge_to
from .mode import current_mode, set_node, switch
from .mutation import overwrite
from .observers import notify, observers
from .recording import OpNode
from .tensor import Tensor, describe

_waiting: ContextVar[dict[Callable[[], None], None]] = ContextVar("minitensor_after_backward")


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
        grads = (
            run_derivatives(node, grad, wanted) if isinstance(node, OpNode) else node.backward(grad, wanted)
        )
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


def _fit(grad: Tensor, node: Node) -> Tensor:
    """Give a gradient the shape, dtype and device of the tensor that it belongs to."""
    if grad._array.shape != node.shape or grad._array.dtype is not node.dtype._numpy:
        grad = as_type(unbroadcast(grad, node), node.dtype)
    return grad if grad._device is node.device else on_device(grad, node.device)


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
