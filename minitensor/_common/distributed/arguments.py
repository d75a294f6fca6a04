"""Checks on the arguments of collectives, for every dialect."""

import operator
import pickle
from typing import Any

from minitensor import _world


def rank_of(argument: str, value: Any) -> int:
    if not hasattr(value, "__index__") or operator.index(value) not in range(_world.size()):
        raise ValueError(f"{argument} must be a rank from 0 to {_world.size() - 1}, got {value!r}")
    return operator.index(value)


def check_list(argument: str, value: Any) -> None:
    if not isinstance(value, list):
        raise TypeError(f"{argument} must be a list, which gets the result; got {type(value).__name__}")


def sendable(argument: str, data: Any) -> Any:
    """A copy of `data`, which must be able to travel as a pickle."""
    try:
        return pickle.loads(pickle.dumps(data, pickle.HIGHEST_PROTOCOL))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise TypeError(f"{argument} cannot be pickled, so it cannot be sent: {error}") from None
