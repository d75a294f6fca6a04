"""What a dialect tells the doctor and the test kit about itself. Each registers one adapter."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from minitensor.core.tensor import Tensor


class Adapter(NamedTuple):
    """One dialect's way to do each thing, as words of advice and as code."""

    package: str
    module: str  # what its recipes know as that package
    tensor: type[Tensor]
    recipes: Callable[[bool], list[str]]  # given whether weights are halves: code to keep layers in float32
    scale_dynamically: str
    scale_at: str  # has {} for the scale
    accumulate_wide: str
    unscale_wide: str
    keep_masters: str
    clip_unscaled: str
    clear_gradients: str
    wrapper: str
    device_type: Callable[[str], str] = lambda kind: kind
    has_op_lists: bool = False
    has_bfloat16: bool = True
    checks_each_backward: bool = False  # it puts old gradients aside, and updates its scale before the step
    is_active: Callable[[], bool] = lambda: True
    set_aside: Callable[[], Callable[[], None]] = lambda: lambda: None  # returns what brings its state back
    reset: Callable[[], None] = lambda: None  # to the state of a new process
    unsaved_state: Callable[[Sequence[Any]], dict[str, Any]] = lambda parts: {}  # beyond their state dicts


ADAPTERS: list[Adapter] = []


def adapter_for(tensor: type[Tensor] | None) -> Adapter:
    """The adapter for a class of tensors or, if none has been seen yet, that of the latest dialect."""
    return next(it for it in ADAPTERS[::-1] if it.is_active() and issubclass(tensor or it.tensor, it.tensor))
