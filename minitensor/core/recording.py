"""What a call leaves behind: a node that keeps just what its derivatives need, and the ties of a view."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from .graph import Node, Saved, attach
from .primitive import Op
from .tensor import Tensor


def make_view(view: Tensor, source: Tensor, tracked: bool) -> None:
    """Note that two tensors share memory, so that a write through either is noticed."""
    view._memory = source._memory
    if tracked:
        view._view = source._view or (weakref.ref(source), source._memory.rewrites)


class OpNode(Node):
    """A recorded call. `core/backward.py` runs its derivatives."""

    op: Op
    saved: dict[str, Any] | None  # the derivatives' arguments, by name

    def release(self) -> None:
        self.saved = None


def record(op: Op, edges: list[Node | None], values: Sequence[Any], saved: dict[str, Any], save: Any) -> None:
    """Give the output, `values[0]`, a node that keeps just what the needed derivatives ask for."""
    for position, edge in enumerate(edges):
        if edge is None:
            continue
        derivative = op.derivative_at(position)
        if derivative is None:
            edges[position] = None
            continue
        for name, index, shape_only in derivative.saves:
            if name not in saved:
                saved[name] = _keep(values[index], shape_only, save)
    if any(edges):
        node = OpNode(values[0])
        node.op, node.edges, node.saved = op, edges, saved
        attach(values[0], node)


class SavedList(list[Any]):
    """The variadic inputs of a call, each of them saved."""


def _keep(value: Any, shape_only: bool, save: Callable[[Tensor], Saved]) -> Any:
    if isinstance(value, Tensor):
        return value._array.shape if shape_only else save(value)
    return SavedList(_keep(item, shape_only, save) for item in value) if isinstance(value, tuple) else value
