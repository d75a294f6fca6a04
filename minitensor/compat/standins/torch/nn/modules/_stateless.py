"""Layers that only remember the options of a function in `functional`, and so can be derived from it."""

import inspect
import sys
from typing import Any, ClassVar

from .. import functional
from .module import Module

_INPUTS = ("input", "input1", "input2", "target", "x1", "x2", "anchor", "positive", "negative")


class Stateless(Module):
    """Its options are attributes, which are read at each call."""

    _function: ClassVar[str]
    _options: ClassVar[inspect.Signature]
    _fixed: ClassVar[dict[str, Any]]
    _passed: ClassVar[list[str]]
    _format: ClassVar[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        try:
            bound = self._options.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}(): {error}") from None
        bound.apply_defaults()
        Module.__init__(self)
        self._keep(**self._fixed, **bound.arguments)

    def _keep(self, **options: Any) -> None:
        vars(self).update(options)

    def forward(self, *inputs: Any, **named: Any) -> Any:
        options = {name: getattr(self, name) for name in self._passed}
        return getattr(functional, self._function)(*inputs, **named, **options)

    def extra_repr(self) -> str:
        shown = self._format.format_map(vars(self))
        return shown.removesuffix(", inplace=False").removesuffix("inplace=False")


def layer(
    name: str, function: str, shown: str = "", takes: str | None = None, base: Any = Stateless, **fixed: Any
) -> Any:
    """The class for a function.

    Args:
        shown: The options that its repr lists. One in braces is shown without its name.
        takes: The options of its constructor, where those are not the function's, in the function's order.
        fixed: Options that it always has.
    """
    parameters = inspect.signature(getattr(functional, function)).parameters
    names = [each for each in parameters if each not in _INPUTS] if takes is None else takes.split()
    options = inspect.Signature([parameters[each] for each in names if each != "training"])
    members = {
        "__doc__": f"`functional.{function}` as a layer.",
        "__module__": sys._getframe(1).f_globals["__name__"],
        "_function": function,
        "_options": options,
        "_fixed": fixed,
        "_passed": [each for each in (*names, *fixed) if each not in ("size_average", "reduce")],
        "_format": ", ".join(each if "{" in each else f"{each}={{{each}!r}}" for each in shown.split()),
    }
    return type(name, (base,), members)
