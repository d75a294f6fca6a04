"""Checks on the arguments of collectives, for every dialect."""

import operator
from typing import Any

from minitensor import _world

from ..files.plain import NotPlainError, check_plain, rebuild


def rank_of(argument: str, value: Any) -> int:
    if not hasattr(value, "__index__") or operator.index(value) not in range(_world.size()):
        raise ValueError(f"{argument} must be a rank from 0 to {_world.size() - 1}, got {value!r}")
    return operator.index(value)


def check_list(argument: str, value: Any) -> None:
    if not isinstance(value, list):
        raise TypeError(f"{argument} must be a list, which gets the result; got {type(value).__name__}")


def plain(argument: str, data: Any, *also: type) -> Any:
    """A copy of `data`, which may hold plain data and instances of `also`."""

    def check(value: Any, where: str) -> Any:
        try:
            return value if isinstance(value, also) else check_plain(value, where)
        except NotPlainError:
            raise TypeError(
                f"{argument} holds a {type(value).__name__} that is not plain data; "
                "send numbers, strings, NumPy arrays of those, and lists, tuples, sets or dicts"
            ) from None

    return rebuild(data, check)
