"""Making a region of a model deterministic in both passes, as `torch_npu.npu` does.

The backward pass meets the two marks in the opposite order, so there each does the other's job.
They set the process-wide switch outright, and restore nothing: `device.deterministic()` does that.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

from minitensor.core.graph import Node, attach, edge_to
from minitensor.core.mode import current_mode
from minitensor.core.observers import notify
from minitensor.core.recording import make_view
from minitensor.core.tensor import Tensor
from minitensor.ops.arguments import check_tensor

from .device import set_deterministic

__all__ = ["disable_deterministic_with_backward", "enable_deterministic_with_backward"]

T = TypeVar("T", bound=Tensor)


class DeterministicMark(Node):
    def __init__(self, tensor: Tensor, edge: Node, in_backward: bool) -> None:
        super().__init__(tensor)
        self.edges, self.in_backward = (edge,), in_backward

    def backward(self, grad: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        set_deterministic(self.in_backward)
        return (grad,)


def _mark(where: str, tensor: Any, enabled: bool) -> Any:
    check_tensor(f"{where}: tensor", tensor)
    notify("on_region", where)
    set_deterministic(enabled)
    result = tensor._detached()
    if current_mode().grad_enabled and (edge := edge_to(tensor)) is not None:
        make_view(attach(result, DeterministicMark(tensor, edge, not enabled)), tensor, tracked=True)
    return result


def enable_deterministic_with_backward(tensor: T) -> T:
    """Begin a region: switch deterministic mode on now, and off when backward passes here.

    Return `tensor`'s values unchanged. If it takes no gradient, backward never passes here, and the
    switch stays on after the region's end has turned it on.
    """
    return _mark("enable_deterministic_with_backward", tensor, True)


def disable_deterministic_with_backward(tensor: T) -> T:
    """End a region: switch deterministic mode off now, and on when backward passes here."""
    return _mark("disable_deterministic_with_backward", tensor, False)
