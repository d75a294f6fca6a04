"""Taking a tensor apart, so that the parts' gradients are put together in one pass.

By itself, each part would send back a gradient as large as the whole: n times the work for n parts.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from minitensor.core.basics import Shape
from minitensor.core.graph import Node, edge_to
from minitensor.core.mode import is_grad_enabled
from minitensor.core.op import Derivative, Op, define_op
from minitensor.core.rounding import Array
from minitensor.ops.typing import Tensor

from .indexing import Pattern, along, view_of


@define_op("slice_grad:assemble", moves=True)
def _assemble(*xs: Array, patterns: Sequence[Pattern], shape: Shape) -> Array:
    whole = np.zeros(shape, xs[0].dtype)
    for x, pattern in zip(xs, patterns, strict=True):
        whole[pattern] = x
    return whole


@_assemble.derivative("xs", one_step=True)
def _assemble_d(grad: Tensor, patterns: Sequence[Pattern], position: int) -> Tensor:
    return view_of(grad, pattern=patterns[position])


class _Whole(Node):
    """Receives the parts' gradients, labelled as those of `graph.Output` are."""

    def __init__(self, x: Tensor, patterns: list[Pattern]) -> None:
        super().__init__(x)
        self._patterns = patterns

    def backward(self, grad: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        return (_assemble(*grad.values(), patterns=[self._patterns[i] for i in grad], shape=self.shape),)


def _labelled(position: int, grad: Tensor) -> dict[int, Tensor]:
    return {position: grad}


def parts(op: Op, x: Tensor, axis: int, places: Iterable[int | slice]) -> list[Tensor]:
    """What `op`, a form of `view_of` or `copy_of`, takes at places along an axis that do not overlap."""
    patterns = [along(axis, place) for place in places]
    edge = edge_to(x) if is_grad_enabled() else None
    whole = _Whole(x, patterns)  # first, since a node is older than those that point to it
    results = [op(x, pattern=pattern) for pattern in patterns]
    nodes: list[Any] = [each._node for each in results]
    if nodes and all(node and node.edges[0] is edge for node in nodes):  # not if each was cast first
        vars(whole).update(vars(nodes[0]) | vars(whole))  # its edge, and the op and site that observers name
        for position, node in enumerate(nodes):
            node.edges = [whole]
            node.derivatives = [Derivative(functools.partial(_labelled, position), ["grad"], [], True)]
    return results
