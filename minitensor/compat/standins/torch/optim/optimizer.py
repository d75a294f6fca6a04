"""The base of torch's optimizers."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from minitensor.core.graph import HookHandle
from minitensor.optimizer.groups import GroupedOptimizer, required
from minitensor.optimizer.groups import Params as ParamsT

from .._missing import getattr_of

__all__ = [
    "Optimizer", "ParamsT", "register_optimizer_step_post_hook", "register_optimizer_step_pre_hook",
    "required",
]  # fmt: skip
__getattr__ = getattr_of(__name__)

Hook = Callable[..., Any]
StateDict = dict[str, Any]

_global_optimizer_pre_hooks: dict[int, Hook] = {}
_global_optimizer_post_hooks: dict[int, Hook] = {}


def register_optimizer_step_pre_hook(hook: Hook) -> HookHandle:
    """`register_step_pre_hook` for every optimizer. It runs before their own."""
    return HookHandle(_global_optimizer_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: Hook) -> HookHandle:
    """`register_step_post_hook` for every optimizer. It runs after their own."""
    return HookHandle(_global_optimizer_post_hooks, hook)


class Optimizer(GroupedOptimizer):
    """Holds `param_groups`, `defaults` and `state`. A subclass defines `step`."""

    _opt_called = False  # whether it has stepped since a schedule began to watch

    def _register(self, event: str, hook: Hook, prepend: bool = False) -> HookHandle:
        hooks = vars(self).setdefault(f"_optimizer_{event}_hooks", {})
        earlier, handle = list(hooks), HookHandle(hooks, hook)
        for key in earlier if prepend else ():
            hooks[key] = hooks.pop(key)
        return handle

    def _hooks_of(self, event: str) -> list[Hook]:
        return list(vars(self).get(f"_optimizer_{event}_hooks", {}).values())

    def register_step_pre_hook(self, hook: Hook) -> HookHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return new `(args, kwargs)`."""
        return self._register("step_pre", hook)

    def register_step_post_hook(self, hook: Hook) -> HookHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return self._register("step_post", hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> HookHandle:
        """Call `hook(optimizer)` before `state_dict`."""
        return self._register("state_dict_pre", hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> HookHandle:
        """Call `hook(optimizer, state_dict)` on what `state_dict` is to return. It may return another."""
        return self._register("state_dict_post", hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> HookHandle:
        """Call `hook(optimizer, state_dict)` on what is to be loaded. It may return another."""
        return self._register("load_state_dict_pre", hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> HookHandle:
        """Call `hook(optimizer)` after `load_state_dict`."""
        return self._register("load_state_dict_post", hook, prepend)

    def _take_step(self, step: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        args = self, *args  # as in torch, hooks see the optimizer among the arguments too
        for hook in *_global_optimizer_pre_hooks.values(), *self._hooks_of("step_pre"):
            args, kwargs = hook(self, args, kwargs) or (args, kwargs)
        result = super()._take_step(step, args[1:], dict(kwargs))
        for hook in *self._hooks_of("step_post"), *_global_optimizer_post_hooks.values():
            hook(self, args, kwargs)
        return result

    def _rewritten(self, event: str, state: Any) -> Any:
        for hook in self._hooks_of(event):
            state = state if (new := hook(self, state)) is None else new
        return state

    def state_dict(self) -> StateDict:
        """The state and the groups, with each parameter as its position. The tensors are not copies."""
        for hook in self._hooks_of("state_dict_pre"):
            hook(self)
        return self._rewritten("state_dict_post", super().state_dict())

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take a copy of what `state_dict` returned, options included. On an error, nothing changes."""
        super().load_state_dict(self._rewritten("load_state_dict_pre", copy.copy(state_dict)))
        for hook in self._hooks_of("load_state_dict_post"):
            hook(self)

    def __getstate__(self) -> dict[str, Any]:
        """As in torch, a copy has no hooks."""
        return {name: it for name, it in super().__getstate__().items() if not name.startswith("_optimizer_")}
