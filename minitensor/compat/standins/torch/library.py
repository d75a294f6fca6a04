"""Operators that a library defines in Python. They run eagerly, as the functions that they are."""

import functools
import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from minitensor.core.mode import is_grad_enabled

from . import ops
from ._tensor import Tensor
from .autograd import Function


class CustomOpDef:
    """An operator, which is also at `torch.ops.<namespace>.<name>`."""

    def __init__(self, name: str, fn: Callable[..., Any]) -> None:
        self._name, self._fn, self.default = name, fn, self
        self.register_autograd(self._no_formula)

    def _no_formula(self, *args: Any) -> None:
        raise RuntimeError(f"Trying to backward through {self._name}; use register_autograd to add a formula")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        (bound := inspect.signature(self._fn).bind(*args, **kwargs)).apply_defaults()
        if is_grad_enabled() and any(isinstance(each, Tensor) and each.requires_grad for each in bound.args):
            return self._function.apply(*bound.args, **bound.kwargs)
        return self._fn(*args, **kwargs)

    def register_autograd(self, backward: Any, /, *, setup_context: Any = None) -> None:
        """Give it a derivative, as that of an `autograd.Function`."""
        parts = {
            "forward": self._fn,
            "backward": backward,
            "setup_context": setup_context or (lambda *_: None),
        }
        self._function: Any = type(self._name, (Function,), {k: staticmethod(v) for k, v in parts.items()})

    def register_fake(self, fn: Any, /) -> Any:
        """No effect: nothing is traced."""
        return fn


def custom_op(
    name: str,
    fn: Any = None,
    /,
    *,
    mutates_args: Any,
    device_types: Any = None,
    schema: Any = None,
    tags: Any = None,
) -> Any:
    """Make `fn` the operator "namespace::name", for every device. The keywords have no effect."""
    if fn is None:
        return functools.partial(custom_op, name, mutates_args=mutates_args)
    namespace, _, short = name.partition("::")
    setattr(vars(ops).setdefault(namespace, SimpleNamespace()), short, op := CustomOpDef(name, fn))
    return op


def register_autograd(op: Any, backward: Any, /, *, setup_context: Any = None, lib: Any = None) -> None:
    """`CustomOpDef.register_autograd`, for an operator or its name. `lib` has no effect."""
    found: Any = functools.reduce(getattr, op.split("::"), ops) if isinstance(op, str) else op
    found.register_autograd(backward, setup_context=setup_context)


def register_fake(op: Any, func: Any = None, /, **options: Any) -> Any:
    """No effect: nothing is traced."""
    return func or (lambda func: func)
