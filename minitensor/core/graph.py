"""The recorded graph.

A tensor points to its node, and a node to the nodes of its inputs. Nothing points back, and a node
holds arrays rather than tensors, so there are no cycles: reference counting frees everything.
"""

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from .dialect import engine_error
from .formats import FORMAT_OF
from .tensor import TENSOR_CLASSES, T, Tensor

Hook = Callable[[Tensor], Tensor | None]

_clock = itertools.count()


class Node:
    """Receives the gradient of one tensor, and passes gradients on along `edges`."""

    edges: Sequence["Node | None"] = ()
    hooks: dict[int, Hook] | None = None
    retainer: "weakref.ref[Tensor] | None" = None  # a tensor that is no leaf, and wants this as its `.grad`

    def __init__(self, tensor: Tensor) -> None:
        self.order = next(_clock)  # a node is always younger than the nodes that it points to
        self.shape, self.dtype, self.device = (
            tensor._array.shape,
            FORMAT_OF[tensor._array.dtype],
            tensor._device,
        )

    def backward(self, grad: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        """A gradient, or None, for each edge. Those that are not `wanted` may be left out as None."""
        return ()

    def release(self) -> None:
        """Drop what was saved for `backward`."""


class Leaf(Node):
    """The end of the graph: a tensor that collects its gradient in `.grad`."""

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(tensor)
        self.tensor = weakref.ref(tensor)


class Output(Node):
    """One of several outputs of a call. It labels its gradient, and the backward loop merges the labels."""

    def __init__(self, tensor: Tensor, call: Node, position: int) -> None:
        super().__init__(tensor)
        self.edges, self.position = (call,), position

    def backward(self, grad: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        return ({self.position: grad},)


class _Overwritten(Node):
    def backward(self, grad: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        raise RuntimeError(
            "backward: a view was used after a recorded in-place write to its memory, so its history no "
            "longer explains its values. Take the view after the write, or clone() it before."
        )


def edge_to(value: Any) -> Node | None:
    """The node that should receive the gradient of `value`, if it needs one."""
    if type(value) not in TENSOR_CLASSES:
        return None
    if value._view is not None and value._view[1] != value._memory.rewrites:
        return value._stale_view_edge() or _Overwritten(value)
    if not value._requires_grad:
        return None
    if value._node is None:
        if not value._format.is_float:
            return None
        value._node = Leaf(value)
    return value._node


def is_leaf(tensor: Tensor) -> bool:
    """Whether `tensor` was made by the user rather than by a recorded op."""
    return tensor._node is None or isinstance(tensor._node, Leaf)


def attach(tensor: T, node: Node | None) -> T:
    """Send the gradient of `tensor` to `node`."""
    if (old := tensor._node) and old.retainer and node and tensor._retains_latest:
        node.retainer, old.retainer = old.retainer, None
    tensor._node, tensor._requires_grad = node, node is not None
    return tensor


class Saved:
    """A tensor kept for backward, which notices if the values change in between."""

    __slots__ = ("array", "device", "memory", "node", "plain", "version")

    def __init__(self, tensor: Tensor) -> None:
        self.array, self.device, self.plain = tensor._array, tensor._device, tensor._plain
        self.memory, self.version, self.node = tensor._memory, tensor._memory.version, edge_to(tensor)

    def restore(self, op: str) -> Tensor:
        if self.memory.version != self.version:
            raise RuntimeError(
                f"backward of {op}: a tensor of shape {list(self.array.shape)} that it needs has been "
                "modified by an inplace operation since the forward pass. Write to a clone(), or call "
                "backward() first."
            )
        tensor = self.plain._wrap(self.array, self.device, self.memory)
        return attach(tensor, self.node) if self.node else tensor


def freed_error(op: str) -> RuntimeError:
    """The error for running backward through a node that was released."""
    return RuntimeError(
        f"backward of {op}: trying to backward through the graph a second time, after its saved values "
        "were freed. Pass retain_graph=True to the first backward()."
    )


class HookHandle:
    """Takes a hook away again."""

    def __init__(self, hooks: dict[int, Any], hook: Callable[..., Any]) -> None:
        self._hooks, self._key = hooks, next(_clock)
        hooks[self._key] = hook

    def remove(self) -> bool:
        """Remove the hook, and return whether it was still there."""
        return self._hooks.pop(self._key, None) is not None


def add_hook(tensor: Tensor, hook: Hook) -> HookHandle:
    """Call `hook` with the gradient of `tensor`. What it returns, unless None, replaces the gradient."""
    node = edge_to(tensor)
    if node is None:
        raise engine_error(
            RuntimeError, "register_hook: this tensor gets no gradient; ", "set {require_grad} first"
        )
    if node.hooks is None:
        node.hooks = {}
    return HookHandle(node.hooks, hook)
