"""An op: a rule from arrays to arrays, with its derivatives. Calling one runs `dispatch.run_op`."""

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from minitensor import kernels

from .dispatch import run_op
from .promotion import Promotion, same_floats

F = TypeVar("F", bound=Callable[..., Any])

EVERY_OP: list["Op"] = []


class Derivative(NamedTuple):
    """The gradient of one input, or of all, as a function written with ops. See `Op.derivative`."""

    function: Callable[..., Any]
    arguments: Sequence[str]  # its parameters, beginning with `grad`
    saves: Sequence[tuple[str, int | slice, bool]]  # name, index into (*results, *inputs), shape only?
    one_step: bool


class Op:
    """A rule, whose positional parameters are inputs, and whose keyword-only ones are attributes.

    Two keywords are special. `dtype` is the format of the result. `unit` is the device's matrix unit, for
    `summation.contract`; a rule that asks for it gets its inputs in their own formats, not widened.

    Args:
        id: What saved models call the op, so it never changes: the name that the AMP lists go by and, if
            the rule has another, a colon and that. Errors show the part after the colon.
        rule: The mathematics, and nothing else.
        promote: What to do about inputs of different formats.
        moves: The rule only moves elements, so nothing is widened or rounded. It may return a view.
        matrix: The op's work is matrix products, so a chip with no float32 matrix unit narrows it.
        switch: Which of "matmul", "conv" and "rnn" lets its float32 products run in TF32 or HF32.
        outputs: Names of the rule's results. Each is rounded and gets a gradient, so each is a float.
        extras: Names of further results, which are not rounded and get none.
        autocast: Whether the cast policy applies.
        first_order: Its derivative leans on extras, so to differentiate a gradient again is an error.
    """

    __call__ = run_op

    def __init__(
        self,
        id: str,
        rule: Callable[..., Any],
        *,
        promote: Promotion = same_floats,
        moves: bool = False,
        matrix: bool = False,
        switch: str = "matmul",
        outputs: tuple[str, ...] = ("out",),
        extras: tuple[str, ...] = (),
        autocast: bool = True,
        first_order: bool = False,
    ) -> None:
        if moves and outputs[1:]:
            raise ValueError(f"{id}: an op that only moves elements has one output; call it for each")
        self.name, self.label = id.partition(":")[0], id.rpartition(":")[2]
        self.rule, self.promote, self.outputs, self.extras = rule, promote, outputs, extras
        self.moves, self.matrix, self.autocast, self._rule_id = moves, matrix, autocast, self.label
        self.first_order, self.switch = first_order, switch
        self.output_positions, self.returns_several = range(len(outputs)), len(outputs + extras) > 1
        code = inspect.getfullargspec(rule)
        self.inputs, self.variadic = [*code.args, *filter(None, [code.varargs])], code.varargs
        self.attributes = [name for name in code.kwonlyargs if name != "unit"]
        self.takes_unit = "unit" in code.kwonlyargs
        self.derivatives: list[Derivative | None] = [None] * len(self.inputs)
        self.kernels: dict[int | None, Callable[..., Any]] = {}  # for the rule, and by input for derivatives
        EVERY_OP.append(self)

    @property
    def id(self) -> str:
        return f"{self.name}:{self._rule_id}"

    def named(self, name: str, **changes: Any) -> "Op":
        """The same rule, derivatives and kernels, under another name on the AMP lists."""
        twin = copy.copy(self)
        vars(twin).update(name=name, **changes)
        EVERY_OP.append(twin)
        return twin

    def derivative(self, *inputs: str, one_step: bool = False) -> Callable[[F], F]:
        """Register the gradient of the named inputs. An input without one gets no gradient.

        The function takes `grad`, then whatever it needs, by name: an input, an output such as `out`, an
        extra, an attribute, `<input>_shape`, or `position` (which input this is). Only those are kept alive.

        It runs in float32 and its result is rounded once, as in a backward kernel. Say `one_step` if it is
        a single op anyway, or only moves data: it then runs on the halves.

        An op with several outputs has one function for all its inputs, which runs once. Its `grad` is a
        list, with zeros for an output that was not used, and it returns for each input a gradient, or a
        function that computes it if it is wanted.
        """

        def register(function: F) -> F:
            arguments = ["grad", *inspect.getfullargspec(function).args[1:]]
            values = [*self.outputs, *self.extras, *self.inputs]
            saves = []
            for argument in arguments[1:]:
                name = argument if argument in values else argument.removesuffix("_shape")
                if name not in (*values, *self.attributes, "position"):
                    raise TypeError(f"{function.__name__}: {self.id} has nothing called {argument!r}")
                if name in values:
                    index = values.index(name)
                    saves.append(
                        (argument, slice(index, None) if name == self.variadic else index, name != argument)
                    )
            for name in inputs:
                self.derivatives[self.inputs.index(name)] = Derivative(function, arguments, saves, one_step)
            return function

        return register

    def on_arrays(self, *arrays: Any, **attrs: Any) -> Any:
        """The op as a step of another rule: on widened arrays, and by its kernel if that pays."""
        kernel = self.kernels[None]
        result = kernel(*arrays, **attrs) if kernels.should_use_kernel(kernel, arrays[0], False) else None
        return self.rule(*arrays, **attrs) if result is None else result

    def add_kernel(self, kernel: F, derivative_of: str | None = None) -> F:
        """Offer a faster way to the result of the rule, or of a derivative. See `ops/_kernels.py`."""
        self.kernels[None if derivative_of is None else self.inputs.index(derivative_of)] = kernel
        return kernel


def define_op(id: str, **options: Any) -> Callable[[Callable[..., Any]], Op]:
    """Turn an array rule into an op. The arguments are those of `Op`."""
    return lambda rule: Op(id, rule, **options)
