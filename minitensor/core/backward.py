"""Reverse-mode differentiation: walk the graph from youngest node to oldest, without recursion."""

import heapq
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from .basics import add, as_type, cast, clone, on_device, sum_to
from .derivatives import run_derivatives
from .formats import FORMAT_OF
from .graph import Leaf, Node, edge_to
from .mode import current_mode, set_node, switch
from .mutation import overwrite
from .observers import notify, observers
from .recording import OpNode
from .tensor import Tensor, describe

# Of the pass under way: what is to be called after it, and the cast policy of its caller.
_waiting: ContextVar[tuple[dict[Callable[[], None], None], Any]] = ContextVar("minitensor_after_backward")


def after_backward(callback: Callable[[], None]) -> None:
    """From a gradient hook: call this once, when the pass has filled every `.grad`."""
    _waiting.get()[0][callback] = None


def callers_policy() -> Any:
    """From a gradient hook: the cast policy that was on when the pass began, and is off during it."""
    return _waiting.get()[1]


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
        notify("on_backward", outputs, any(each is not None for each in output_grads))
    callbacks: dict[Callable[[], None], None] = {}
    token = _waiting.set((callbacks, current_mode().policy))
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

    def send(edges: Sequence[Node | None], wanted: Sequence[object], grads: Sequence[Any]) -> None:
        for node, wants, grad in zip(edges, wanted, grads, strict=True):
            if node is None or not wants or grad is None:
                continue
            labelled = type(grad) is dict  # see `graph.Output`
            if not labelled and (grad._array.shape, grad._array.dtype, grad._device) != (
                node.shape,
                node.dtype.storage,
                node.device,
            ):
                grad = _fit(grad, node)
            if node in pending:
                pending[node] = (_merged if labelled else add)(pending[node], grad)
            else:
                pending[node] = grad
                heapq.heappush(queue, (-node.order, node))

    for root, output, grad in zip(roots, outputs, output_grads, strict=True):
        if root is not None:
            seed = output._like(np.ones(root.shape, root.dtype.storage)) if grad is None else grad
            send([root], [True], [checked_gradient(seed, root, "backward: the output")])

    # Whatever used a tensor is younger than it, so a node's gradient is complete when its turn comes.
    while queue:
        node = heapq.heappop(queue)[1]
        if observers:
            set_node(node)
        grad = _run_hooks(node, pending[node]) if node.hooks else pending[node]
        del pending[node]
        if node.retainer and (tensor := node.retainer()) is not None:
            accumulate(tensor, grad)
        if type(node) is Leaf if targets is None else node in targets:
            arrived[node] = grad
        wanted: Sequence[Any] = node.edges if useful is None else [edge in useful for edge in node.edges]
        if type(node) is Leaf or (useful is not None and node.edges and not any(wanted)):
            continue
        grads = run_derivatives(node, grad, wanted) if type(node) is OpNode else node.backward(grad, wanted)
        send(node.edges, wanted, grads)
        if not retain_graph:
            node.release()
    return arrived


def _merged(a: dict[int, Tensor], b: dict[int, Tensor]) -> dict[int, Tensor]:
    """An output has two gradients if a derivative that saved it is differentiated in turn."""
    a.update({i: add(a[i], grad) if i in a else grad for i, grad in b.items()})
    return a


def _deliver(arrived: dict[Node, Tensor]) -> None:
    if observers:
        notify("on_delivery", [node for node in arrived if type(node) is Leaf])
    while arrived:
        leaf, grad = arrived.popitem()
        if observers:
            set_node(leaf)
        if type(leaf) is Leaf and (tensor := leaf.tensor()) is not None and tensor._requires_grad:
            accumulate(tensor, grad)


def _fit(grad: Tensor, node: Node) -> Tensor:
    """Give a gradient the shape, dtype and device of the tensor that it belongs to."""
    if grad._array.shape != node.shape:
        grad = sum_to(grad, shape=node.shape)
    if grad._array.dtype != node.dtype.storage:
        grad = cast(grad, dtype=node.dtype)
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
    dtype, old = tensor._grad_format or FORMAT_OF[tensor._array.dtype], tensor._grad
    if grad._array.dtype is not dtype.storage:
        grad = as_type(grad, dtype)
    if old is None:
        tensor._grad = clone(grad)
    elif current_mode().grad_enabled or old._requires_grad or old._array.dtype != dtype.storage:
        tensor._grad = add(as_type(old, dtype), grad)
    else:
        # Looking is quicker than adding. Only looking is safe: NumPy and `.data` write without a trace.
        bits = old._array.view(f"u{dtype.storage.itemsize}")
        is_zero = old._cleared and not np.bitwise_or.reduce(bits, None)
        old._cleared = False
        overwrite(old, (grad if is_zero else add(old, grad))._array)
