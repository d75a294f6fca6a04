"""Trading time for memory: forget a function's activations, and compute them again for backward."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from minitensor._common.recompute import recompute
from minitensor._errors import UpstreamWarning, warn
from minitensor.core.mode import is_grad_enabled

from .._missing import lacks
from .._tensor import Tensor


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Any = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, which backward calls again under the same autocast and random numbers.

    It works as with `use_reentrant=False`. `determinism_check`, `debug` and `early_stop` have no effect.
    """
    if context_fn is not None:
        raise lacks("checkpoint with a context_fn")
    connected = any(isinstance(each, Tensor) and each.requires_grad for each in args)
    if use_reentrant is not False and is_grad_enabled() and not connected:
        warn(
            "checkpoint: none of the inputs have requires_grad=True, so in torch the function's parameters "
            "would get no gradient; pass use_reentrant=False",
            UpstreamWarning,
        )
    return recompute(function, *args, preserve_rng_state=preserve_rng_state, **kwargs)


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Run the functions one after another, with `checkpoint` around each segment of them but the last."""
    steps = list(functions)
    if not 1 <= segments <= len(steps):
        raise ValueError(f"checkpoint_sequential: segments must be from 1 to {len(steps)}, got {segments}")
    size = len(steps) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        segment = functools.partial(_in_turn, steps[start : start + size])
        input = checkpoint(segment, input, use_reentrant=use_reentrant, preserve_rng_state=preserve_rng_state)
    return _in_turn(steps[last:], input)


def _in_turn(steps: list[Callable[[Any], Any]], x: Any) -> Any:
    for step in steps:
        x = step(x)
    return x
