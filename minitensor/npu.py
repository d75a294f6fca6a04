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
    """Begin a region of a model whose sums add in a fixed order, in the forward and the backward pass.

    It switches deterministic mode on now, and off when backward passes here.

    Args:
        tensor: The region's input. Go on with the result, which has the same values. If it takes no
            gradient, backward never passes here, and so leaves deterministic mode on.

    >>> x = paddle.to_tensor([1.0], stop_gradient=False)
    >>> inside = paddle.npu.enable_deterministic_with_backward(x) * 2
    >>> paddle.device.is_deterministic()
    True
    >>> _ = inside.register_hook(lambda grad: print("in backward:", paddle.device.is_deterministic()))
    >>> y = paddle.npu.disable_deterministic_with_backward(inside * 3)
    >>> paddle.device.is_deterministic()
    False
    >>> y.backward()
    in backward: True
    >>> paddle.device.is_deterministic()
    False
    """
    return _mark("enable_deterministic_with_backward", tensor, True)


def disable_deterministic_with_backward(tensor: T) -> T:
    """End a region that `enable_deterministic_with_backward` began. Pass its output, and use the result.

    It switches deterministic mode off now, and on when backward passes here.
    """
    return _mark("disable_deterministic_with_backward", tensor, False)
