"""`f_` for `f`: the forms of a function that change its first argument."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

from minitensor.core import mutation
from minitensor.core.op import F

from .arguments import check_tensor


def in_place_form(function: F, apply: Callable[..., Any] = mutation.in_place) -> F:
    """`f_` for `f`."""
    name = function.__name__

    @functools.wraps(function)
    def form(x: Any, *args: Any, **kwargs: Any) -> Any:
        check_tensor(f"{name}_: x", x)
        return apply(function, x, *args, **kwargs)

    form.__name__ = form.__qualname__ = f"{name}_"
    form.__doc__ = f"`{name}`, changing the tensor itself. `auto_cast` does not apply."
    kept = [each for each in inspect.signature(function).parameters.values() if each.name != "out"]
    vars(form)["__signature__"] = inspect.Signature(kept)
    return cast(F, form)


def reshaping_form(function: F) -> F:
    """`f_` for an `f` that changes the shape or dtype."""
    return in_place_form(function, mutation.rearrange)
