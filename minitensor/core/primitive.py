"""The description of an op: its name, its array rule, and a derivative for each input."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from . import promotion

F = TypeVar("F", bound=Callable[..., Any])


EVERY_OP: list["Op"] = []


@dataclass(frozen=True)
class Derivative:
    """The gradient of one input, as a function written with ops. See `Op.derivative`."""

    function: Callable[..., Any]
    arguments: Sequence[str]  # its parameters after `grad`
    saves: Sequence[tuple[str, int | slice, bool]]  # name, index into (*outputs, *inputs), shape only?
    one_step: bool


class Op:
    """A rule from arrays to an array. Its positional parameters are inputs, its keyword-only ones attributes.

    Args:
        name: Paddle's name for the op, which is what the AMP lists go by.
        rule: The mathematics, and nothing else. An attribute called `dtype` is the dtype of the result.
        promote: What to do about inputs of different dtypes.
        moves: The rule only moves elements, so nothing is widened or rounded. It may return a view.
        matrix: The rule is a matrix product, which widens and rounds for itself as it goes.
        extras: Names of further results of the rule. They get no gradient and are not rounded.
        autocast: Whether `auto_cast` applies.
    """

    def __init__(
        self,
        name: str,
        rule: Callable[..., Any],
        *,
        promote: promotion.Promotion = promotion.same_floats,
        moves: bool = False,
        matrix: bool = False,
        extras: tuple[str, ...] = (),
        autocast: bool = True,
    ) -> None:
        self.name, self.rule, self.promote, self.extras = name, rule, promote, extras
        self.moves, self.matrix, self.autocast = moves, matrix, autocast
        self.label = rule.__name__.strip("_")  # what the user called, for error messages
        EVERY_OP.append(self)
        code = inspect.getfullargspec(rule)
        self.inputs = [*code.args, *([code.varargs] if code.varargs else [])]
        self._variadic = code.varargs
        self.kernels: dict[int | None, Callable[..., Any]] = {}  # for the rule, and by input for derivatives
        self.derivatives: list[Derivative | None] = [None] * len(self.inputs)

    def derivative(self, *inputs: str, one_step: bool = False) -> Callable[[F], F]:
        """Register the gradient of the named inputs. An input without one gets no gradient.

        The function takes `grad`, then whatever it needs, by name: an input, `out`, an extra, an
        attribute, `<input>_shape`, or `position` (which input this is). Only those are kept alive.

        It runs in float32 and its result is rounded once, as in a fused backward kernel. Say
        `one_step` if it is a single op anyway, or only moves data: it then runs on the halves.
        """

        def register(function: F) -> F:
            arguments = inspect.getfullargspec(function).args[1:]
            values = ["out", *self.extras, *self.inputs]
            saves = []
            for argument in arguments:
                name = argument if argument in values else argument.removesuffix("_shape")
                if name in values:
                    index = values.index(name)
                    saves.append(
                        (argument, slice(index, None) if name == self._variadic else index, name != argument)
                    )
            for name in inputs:
                self.derivatives[self.inputs.index(name)] = Derivative(function, arguments, saves, one_step)
            return function

        return register

    def fuse(self, kernel: F, derivative_of: str | None = None) -> F:
        """Offer a faster way to the result of the rule, or of a derivative. See `ops/_fused.py`."""
        self.kernels[None if derivative_of is None else self.inputs.index(derivative_of)] = kernel
        return kernel

    def derivative_at(self, position: int) -> Derivative | None:
        """The derivative for the input at `position` of a call."""
        return self.derivatives[position if position < len(self.derivatives) else -1]
