"""What a call leaves behind: a node that keeps just what its derivatives need, and the ties of a view."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .formats import FORMAT_OF
from .graph import Node, Output, Saved, attach, edge_to
from .tensor import TENSOR_CLASSES, Tensor

if TYPE_CHECKING:
    from .op import Derivative, Op


def make_view(view: Tensor, source: Any, tracked: bool) -> None:
    """Note that two tensors share memory, so that a write through either is noticed."""
    view._memory = source._memory
    if tracked:
        view._view = source._view or (source._as_base(), source._memory.rewrites)


class OpNode(Node):
    """A recorded call. `core/backward.py` runs its derivatives."""

    op: "Op"
    derivatives: "Sequence[Derivative | None]"  # for each edge
    known: dict[str, Any]  # the derivatives' arguments by name: attributes, shapes and numbers
    saved: dict[str, Any] | None  # and tensors
    outputs: Sequence[tuple[Any, ...]] = ()  # if there are several, the shape and storage of each

    def release(self) -> None:
        self.saved = None


class SavedList(list[Saved]):
    """The variadic inputs of a call, each of them saved."""

    def restore(self, op: str) -> list[Tensor]:
        return [each.restore(op) for each in self]


class Shapes(list[tuple[int, ...]]):
    """The shapes of the variadic inputs of a call."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        super().__init__(each._array.shape for each in tensors)
        self._bounds: dict[int, list[int]] = {}

    def part(self, position: int, axis: int) -> slice:
        """Where one input lies when they are joined along an axis."""
        if axis not in self._bounds:
            self._bounds[axis] = [0, *itertools.accumulate(shape[axis] for shape in self)]
        return slice(*self._bounds[axis][position : position + 2])


def record(op: "Op", inputs: Sequence[Any], attrs: dict[str, Any], outputs: list[Tensor], save: Any) -> None:
    """If an input needs a gradient, give the outputs a node that keeps what its derivative asks for."""
    edges: list[Node | None] = [*map(edge_to, inputs)]
    if {*edges} == {None} or not FORMAT_OF[outputs[0]._array.dtype].is_float:
        return
    derivatives = op.derivatives
    if op.variadic:
        derivatives = derivatives[:-1] + derivatives[-1:] * (len(inputs) + 1 - len(derivatives))
    values: Any = (*outputs, *inputs)
    saved: dict[str, Any] = {}
    known, save = {**attrs}, save or Saved
    for position, derivative in enumerate(derivatives):
        if derivative is None:
            edges[position] = None
        for name, index, shape_only in derivative.saves if derivative and edges[position] else ():
            value, several = values[index], type(index) is slice
            if not several and type(value) not in TENSOR_CLASSES:
                known[name] = value  # a number, or None
            elif shape_only and name not in known:
                known[name] = Shapes(value) if several else value._array.shape
            elif not shape_only and name not in saved:
                saved[name] = SavedList(map(save, value)) if several else save(value)
    if {*edges} != {None}:
        node = OpNode(outputs[0])
        node.op, node.edges, node.derivatives, node.known, node.saved = op, edges, derivatives, known, saved
        if op.outputs[1:]:
            node.outputs = [(outputs[i]._array.shape, outputs[i]._array.dtype) for i in op.output_positions]
        for i in op.output_positions:
            attach(outputs[i], Output(outputs[i], node, i) if node.outputs else node)
