"""From the forms in which users give arguments to the one form that a rule takes."""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minitensor.core.basics import as_type
from minitensor.core.dialect import engine_error
from minitensor.core.formats import DTypeLike, Format, as_format, int32, int64
from minitensor.core.mutation import write_out
from minitensor.core.observers import round_constant
from minitensor.core.op import F, Op
from minitensor.core.tensor import TENSOR_CLASSES, Number, describe
from minitensor.ops.typing import P, Spread, Tensor, Unary

from .annotations import explained
from .promotion import to_float

Ints = int | Sequence[int | np.integer | Tensor] | Tensor

_TORCH_NAMES = {"input": "x", "other": "y", "dim": "axis"}


def api(
    *,
    out: bool = False,
    out_at: int | None = None,
    torch_names: bool = True,
    dim_first: Callable[..., Any] | None = None,
    **aliases: str,
) -> Callable[[F], F]:
    """Make a function public: its `Tensor` arguments are checked, and its errors begin with its name.

    Args:
        out: Give it Paddle's keyword `out`, a tensor to put the result in.
        out_at: The same, where Paddle also takes `out` at this position.
        torch_names: Accept `input`, `other` and `dim` for `x`, `y` and `axis`.
        dim_first: What to call instead when the second argument is an axis, as in torch's `gather`.
        aliases: Further keywords, each with the parameter that it stands for.
    """

    def decorate(function: F) -> F:
        signature, name = inspect.signature(function), function.__name__
        parameters = signature.parameters
        tensors = [
            (i, p.name)
            for i, p in enumerate(parameters.values())
            if p.annotation is Tensor and p.kind is p.POSITIONAL_OR_KEYWORD
        ]
        spread_at = getattr(function, "_spread_at", None)
        known = (_TORCH_NAMES if torch_names else {}) | aliases
        renames = {
            alias: real for alias, real in known.items() if real in parameters and alias not in parameters
        }

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            body: Any = function
            try:
                if dim_first and (isinstance(args[1], int | np.integer) if args[1:] else "dim" in kwargs):
                    body = dim_first
                    return body(*args, **kwargs)
                target = kwargs.pop("out", None) if out or out_at else None
                if out_at and len(args) > out_at:
                    target, args = args[out_at], args[:out_at] + args[out_at + 1 :]
                for alias in renames.keys() & kwargs if kwargs else ():
                    if renames[alias] in kwargs:
                        raise ValueError(f"{alias} is another name for {renames[alias]}; give only one")
                    kwargs[renames[alias]] = kwargs.pop(alias)
                if spread_at is not None and args[spread_at + 1 :] and hasattr(type(args[-1]), "__index__"):
                    args = (*args[:spread_at], args[spread_at:])
                for i, key in tensors:
                    for value in args[i : i + 1] or ([kwargs[key]] if key in kwargs else ()):
                        if type(value) not in TENSOR_CLASSES:
                            check_tensor(key, value)
                result = function(*args, **kwargs)
                return result if target is None else write_out(target, result)
            except (TypeError, ValueError, IndexError, AttributeError) as error:
                if name.startswith("_"):
                    raise
                called = type(args[0]).__name__ if name == "forward" else name
                if (better := explained(error, called, body, args, kwargs)) is error:
                    raise
                raise better from None

        if out or out_at:
            listed = list(parameters.values())
            kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if out_at else inspect.Parameter.KEYWORD_ONLY
            listed.insert(out_at or len(listed), inspect.Parameter("out", kind, default=None))
            vars(call)["__signature__"] = signature.replace(parameters=listed)
        return call  # type: ignore[return-value]

    return decorate


def spread_api(parameter: str, **options: Any) -> Callable[[Callable[P, Tensor]], Spread[P]]:
    """`api`, where the integers of one parameter may also be given one by one, as in `reshape(x, 2, 3)`."""

    def decorate(function: Any) -> Any:
        function._spread_at = list(inspect.signature(function).parameters).index(parameter)
        return api(**options)(function)

    return decorate


def unary(
    id: str, *, out: bool = False, out_at: int | None = None, **options: Any
) -> Callable[[Callable[..., Any]], Unary]:
    """Turn the rule of an op with one input into a public function, `f(x, name=None)`.

    The options are those of `Op`. The function has `.op`, and the op's `.derivative`.
    """

    def decorate(rule: Callable[..., Any]) -> Any:
        op = Op(id, rule, **{"promote": to_float, **options})

        def function(x: Tensor, name: str | None = None) -> Tensor:
            return op(x)

        functools.update_wrapper(function, rule, ("__module__", "__name__", "__qualname__", "__doc__"))
        del vars(function)["__wrapped__"]  # its signature is its own, not the rule's
        vars(function).update(op=op, derivative=op.derivative)
        return api(out=out, out_at=out_at)(function)

    return decorate


def check_tensor(argument: str, value: Any) -> None:
    if not isinstance(value, Tensor):
        kind = type(value).__name__
        raise engine_error(
            TypeError, f"{argument} must be a Tensor, got {kind}; ", "make one with {to_tensor}"
        )


def tensor_list(argument: str, values: Any) -> Sequence[Tensor]:
    """A non-empty list or tuple of tensors."""
    if not isinstance(values, list | tuple):
        raise TypeError(f"{argument} must be a list or tuple of Tensors, got {type(values).__name__}")
    if not values:
        raise ValueError(f"{argument} must hold at least one Tensor")
    for i, value in enumerate(values):
        check_tensor(f"{argument}[{i}]", value)
    return values


def number(value: Any) -> Number:
    """A Python number, from one, from a NumPy scalar or from a tensor of one element."""
    if type(value) in (float, int, bool):
        return value
    if isinstance(value, Tensor | np.ndarray | np.generic) and math.prod(value.shape) == 1:
        value = value.item()
    if not isinstance(value, int | float):
        raise TypeError(f"expected a number, got {describe(value)}")
    return value


def integers(value: Any) -> tuple[int, ...]:
    """A shape or a list of axes, from an int, a sequence of ints or tensors, or a tensor."""
    items = value.tolist() if isinstance(value, Tensor | np.ndarray) else value
    try:
        return tuple(map(operator.index, items if isinstance(items, Sequence) else [items]))
    except TypeError:
        raise TypeError(f"expected an integer or a list of integers, got {describe(value)}") from None


def axis_of(axis: Any, ndim: int) -> int:
    """An axis counted from the front. As in Paddle, a 0-d tensor has the axes 0 and -1."""
    axis, count = operator.index(axis), max(ndim, 1)
    if not -count <= axis < count:
        problem = f"axis {axis} is out of range; it must be from {-count} to {count - 1}"
        raise engine_error(ValueError, problem, cause="axis")
    return axis % count


def axes_of(axis: Ints | None, ndim: int) -> tuple[int, ...]:
    """Distinct axes in rising order. None, or an empty list, means all of them."""
    axes = sorted(axis_of(each, ndim) for each in (() if axis is None else integers(axis)))
    if len(set(axes)) != len(axes):
        raise ValueError(f"an axis is repeated in {axis}")
    return tuple(axes if axes and ndim else range(ndim))


def index_dtype(dtype: DTypeLike) -> Format:
    """The dtype in which a user wants indices."""
    if as_format(dtype) not in (int32, int64):
        raise TypeError(f"dtype must be int32 or int64, got {dtype}")
    return as_format(dtype)


def constant(value: Any, like: Tensor, dtype: Format | None = None) -> Tensor:
    """A number, array or tensor as a tensor of the dtype of `like`, or of `dtype`."""
    if isinstance(value, Tensor):
        return as_type(value, dtype or like._format)
    array = np.array(value)
    if array.dtype.kind in "OSUc":
        raise TypeError(f"expected a Tensor or real numbers, got {value!r}")
    return like._like(round_constant(array, dtype or like._format, like._dialect.clamped))
