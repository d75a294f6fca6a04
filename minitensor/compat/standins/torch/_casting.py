"""Autocast as torch does it: once for a whole function, by that function's name."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from minitensor.core.basics import as_type
from minitensor.core.formats import Format
from minitensor.core.mode import CastPolicy, current_mode, switch
from minitensor.ops.typing import Tensor

from ._device import HOST
from ._dtypes import AnyDType

F = TypeVar("F", bound=Callable[..., Any])

uncast = switch(policy=None)


def variants(choose: Callable[..., str | None]) -> Callable[[F], F]:
    """Mark a function that torch sends to one primitive or another, depending on its arguments.

    `choose` gets them all by keyword. It returns the name that autocast's lists should go by, or None for
    the function's own. APEX, which patches the function itself, goes by that in any case.
    """

    def decorate(function: F) -> F:
        signature = inspect.signature(function)

        def variant(*args: Any, **kwargs: Any) -> str | None:
            (bound := signature.bind(*args, **kwargs)).apply_defaults()
            return choose(**bound.arguments)

        vars(function)["_variant"] = variant
        return function

    return decorate


def autocasts(name: str) -> Callable[[F], F]:
    """Let the cast policy, if there is one, choose the dtypes of a function's tensor arguments.

    It is asked about "torch.<name>", with the tensors in the order given, those in lists included. Then
    the function runs without a policy. A call that names a dtype is left alone. For one of a function's
    `variants`, the name goes on with a colon and that of the variant.
    """

    def decorate(function: F) -> F:
        choose = getattr(function, "_variant", None)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            policy = current_mode().policy
            if policy is None:
                return function(*args, **kwargs)
            with uncast:
                listed = f"{name}:{variant}" if choose and (variant := choose(*args, **kwargs)) else name
                values = cast_arguments(policy, listed, [*args, *kwargs.values()])
                return function(*values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True)))

        return call  # type: ignore[return-value]

    return decorate


def cast_arguments(policy: CastPolicy, name: str, values: list[Any]) -> list[Any]:
    """`values`, with the tensors among them in the dtypes that `policy` wants for this function."""
    tensors = list(_tensors_in(values))
    if not tensors or any(isinstance(value, AnyDType) for value in values):
        return values
    device = next((x._device for x in tensors if x._device is not HOST), HOST)
    targets = policy.input_formats(f"torch.{name}", tensors, device)
    convert = getattr(policy, "cast", as_type)  # autocast has its own, which remembers weights
    return _cast(values, iter(targets), convert) if any(targets) else values


def _tensors_in(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif type(value) in (list, tuple):
            yield from _tensors_in(value)


def _cast(value: Any, targets: Iterator[Format | None], convert: Callable[[Tensor, Format], Tensor]) -> Any:
    if isinstance(value, Tensor):
        return convert(value, next(targets, None) or value._format)
    if type(value) in (list, tuple):
        return type(value)(_cast(each, targets, convert) for each in value)
    return value
