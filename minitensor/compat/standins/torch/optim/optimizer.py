"""The base of torch's optimizers."""

import functools
from collections.abc import Callable
from typing import Any

from minitensor.core.graph import HookHandle
from minitensor.optimizer.groups import GroupedOptimizer, required
from minitensor.optimizer.groups import Params as ParamsT

from .._missing import getattr_of

__all__ = ["Optimizer", "ParamsT", "required"]
__getattr__ = getattr_of(__name__)


class Optimizer(GroupedOptimizer):
    """Holds `param_groups`, `defaults` and `state`. A subclass defines `step`."""

    _opt_called = False  # whether it has stepped since a schedule began to watch

    def register_step_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return new `(args, kwargs)`."""
        return HookHandle(self._watch_steps()[0], hook)

    def register_step_post_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return HookHandle(self._watch_steps()[1], hook)

    def _watch_steps(self) -> tuple[dict[int, Any], dict[int, Any]]:
        """Wrap this object's `step`, once, whichever subclass defined it. Return the hooks around it."""
        step: Any = self.step
        if hasattr(step, "hooks"):
            return step.hooks
        before, after = hooks = dict[int, Any](), dict[int, Any]()

        @functools.wraps(step)
        def watched(*args: Any, **kwargs: Any) -> Any:
            args = self, *args  # as in torch, hooks see the optimizer among the arguments too
            for hook in list(before.values()):
                args, kwargs = hook(self, args, kwargs) or (args, kwargs)
            self._opt_called = True
            result = step(*args[1:], **kwargs)
            for hook in list(after.values()):
                hook(self, args, kwargs)
            return result

        vars(watched)["hooks"], vars(self)["step"] = hooks, watched
        return hooks
