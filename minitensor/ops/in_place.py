"""`f_` for `f`: the forms of a function that change its first argument."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from minitensor.core import mutation
from minitensor.core.tensor import Tensor

from .arguments import check_tensor

# Paddle offers these as functions and as methods.
FUNCTIONS = """
    abs acos acosh addmm asin asinh atan atanh baddbmm bitwise_and bitwise_not bitwise_or bitwise_xor cos cosh
    cumprod cumsum div divide erf expm1 floor_divide floor_mod frac hypot index_add index_fill index_put log
    log10 log1p log2 logical_and logical_not logical_or logical_xor logit masked_fill masked_scatter mod
    multiply nan_to_num neg pow remainder scatter scatter_add sin sinh square sub subtract tan tanh tril triu
    trunc cast flatten reshape squeeze t transpose unsqueeze
"""
METHODS_ONLY = (
    "add ceil clamp clip erfinv exp floor lerp mul put_along_axis reciprocal round rsqrt scale sigmoid sqrt"
)

_RESHAPING = {"cast", "flatten", "reshape", "squeeze", "t", "transpose", "unsqueeze"}


def in_place_form(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`f_` for `f`."""
    name = function.__name__
    apply = mutation.rearrange if name in _RESHAPING else mutation.in_place

    @functools.wraps(function)
    def form(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        check_tensor(f"{name}_: x", x)
        return apply(function, x, *args, **kwargs)

    form.__name__ = form.__qualname__ = f"{name}_"
    form.__doc__ = f"`{name}`, changing the tensor itself. `auto_cast` does not apply."
    kept = [each for each in inspect.signature(function).parameters.values() if each.name != "out"]
    vars(form)["__signature__"] = inspect.Signature(kept)
    return form


def forms_of(functions: dict[str, Any], names: str) -> dict[str, Callable[..., Tensor]]:
    """The in-place form of each named function, under its own name."""
    return {f"{name}_": in_place_form(functions[name]) for name in names.split()}
