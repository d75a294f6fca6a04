"""What the functions of `torch.nn.functional` share."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from minitensor.core.dialect import Facts, with_facts
from minitensor.core.mode import current_mode
from minitensor.ops.arguments import check_tensor

from ..._calls import torchs_error
from ..._casting import autocasts, cast_arguments, uncast
from ..._in_place import in_place_form
from ..._tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])


def invalid(message: str) -> Exception:
    """A ValueError that stays one. Those of the engine become RuntimeErrors, as most of torch's are."""
    return with_facts(ValueError(message), Facts(cause="final"))


def composite(body: F) -> F:
    """Make a function public. The functions that it calls still follow autocast, each by its own name."""

    @functools.wraps(body)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            if args:
                check_tensor(f"{body.__name__}(): argument 1", args[0])
            return body(*args, **kwargs)
        except (TypeError, ValueError, ZeroDivisionError, AttributeError) as error:
            raise torchs_error(error, body, args, kwargs) from None

    return call  # type: ignore[return-value]


def public(body: F) -> F:
    """Make a function public. Autocast decides once, for the whole of it."""
    return composite(autocasts(f"functional.{body.__name__}")(body))


def cast_for(name: str, *values: Any) -> list[Any]:
    """The arguments of a composite function, as a list that names the function itself casts them."""
    if (policy := current_mode().policy) is None:
        return list(values)
    with uncast:
        return cast_arguments(policy, f"functional.{name}", list(values))


def for_ranks(family: Callable[[int], F], name: str) -> tuple[F, ...]:
    """The public functions for one, two and three spatial axes. `name` has a {} for the number."""
    members = [family(rank) for rank in (1, 2, 3)]
    for rank, member in enumerate(members, 1):
        member.__name__ = member.__qualname__ = name.format(rank)
    return tuple(map(public, members))


def run(function: Callable[..., Any], input: Tensor, inplace: bool, *args: Any) -> Tensor:
    """Call a function, and if `inplace` write its result into `input`."""
    return (in_place_form("functional", function) if inplace else function)(input, *args)


def batched(name: str, input: Tensor, rank: int, function: Callable[[Tensor], Any]) -> Any:
    """Call a function of [batch, channels, ...] on `rank` spatial axes, where the batch axis is optional."""
    if input.ndim == rank + 2:
        return function(input)
    if input.ndim != rank + 1:
        raise RuntimeError(
            f"Expected {rank + 1}D (unbatched) or {rank + 2}D (batched) input to {name}, "
            f"but got input of size: {list(input.shape)}"
        )
    result = function(input[None])
    return tuple(each[0] for each in result) if isinstance(result, tuple) else result[0]
