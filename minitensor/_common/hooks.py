"""Functions that run before and after a layer's `forward`."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from minitensor._errors import warn

Hooks = OrderedDict["Hook", Callable[..., Any]]


@dataclass(eq=False, repr=False)
class Hook:
    """The handle of a registered function, and its key among a layer's hooks."""

    _hooks: Hooks
    _with_kwargs: bool
    _always: bool

    def remove(self) -> None:
        """Stop calling the function."""
        self._hooks.pop(self, None)

    def __enter__(self) -> "Hook":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def add_hook(
    hooks: Hooks,
    function: Callable[..., Any],
    prepend: bool = False,
    with_kwargs: bool = False,
    always: bool = False,
) -> Hook:
    if not callable(function):
        raise TypeError(f"a hook must be a function, got {type(function).__name__}")
    hook = Hook(hooks, with_kwargs, always)
    hooks[hook] = function
    hooks.move_to_end(hook, last=not prepend)
    return hook


def call_with_hooks(layer: Any, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run the pre-hooks, `forward` and the post-hooks. What a hook returns, unless None, takes over."""
    waiting, outputs = list(layer._forward_post_hooks.items()), None

    def run(hook: Hook, function: Callable[..., Any]) -> Any:
        result = function(layer, inputs, *([kwargs] if hook._with_kwargs else []), outputs)
        return outputs if result is None else result

    try:
        for hook, function in list(layer._forward_pre_hooks.items()):  # a hook may remove itself
            result = function(layer, inputs, kwargs) if hook._with_kwargs else function(layer, inputs)
            if result is None:
                continue
            if not hook._with_kwargs:
                inputs = result if isinstance(result, tuple) else (result,)
            elif isinstance(result, tuple) and len(result) == 2:
                inputs, kwargs = result
            else:
                raise RuntimeError(f"a pre-hook with kwargs must return None or (args, kwargs), got {result}")
        outputs = layer.forward(*inputs, **kwargs)
        waiting = list(layer._forward_post_hooks.items())
        while waiting:
            outputs = run(*waiting.pop(0))
        return outputs
    except Exception:
        for hook, function in waiting:
            try:
                outputs = run(hook, function) if hook._always else outputs
            except Exception as error:
                warn(f"a hook with always_call=True failed while another error was being raised: {error!r}")
        raise
