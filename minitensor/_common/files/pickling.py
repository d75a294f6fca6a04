"""Writing a pickle that upstream can read: any object, with our classes under upstream's names."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from minitensor._errors import UpstreamWarning, listed, warn

from .plain import is_plain_dtype
from .vocabulary import RefusedError, Vocabulary, is_ours, usual_name

_LARGE = 1 << 16  # bytes that are worth keeping uncopied


class Name(NamedTuple):
    """Something of upstream's, which the pickle only names."""

    path: str

    def __call__(self) -> None:
        """Pickle insists that what a file will call is callable."""


class Call(NamedTuple):
    """A call that the pickle makes."""

    function: Name
    arguments: tuple[Any, ...]


class Later(NamedTuple):
    """An integer that is known only when all else has been pickled."""

    value: Callable[[], int]


class _Pieces(list[Any]):
    """A file in memory, which does not copy the bytes of arrays."""

    def write(self, data: bytes) -> None:
        if len(data) < _LARGE and self and type(self[-1]) is bytearray:
            self[-1] += data
        else:
            self.append(bytearray(data) if len(data) < _LARGE else bytes(data))


class Pickler(pickle._Pickler):
    """A pickle, made whole before any of it is written. A dialect's subclass says how its tensors go in.

    It is Python's slower pickler, since that one can name what this process cannot import.
    """

    write: Callable[[bytes], None]
    framer: Any
    memo: dict[int, Any]
    memoize: Callable[[Any], None]
    save_reduce: Callable[..., None]
    proto: int

    def __init__(self, vocabulary: Vocabulary, protocol: int) -> None:
        self._pieces, self._words = _Pieces(), vocabulary
        super().__init__(self._pieces, protocol)
        self.trail: list[Any] = []  # the objects from the root down to the one in hand
        self._names, self._unreadable = set[str](), ""
        self._upstream: dict[int, str] = {}

    def dump(self, obj: Any) -> None:
        """Pickle `obj`, or raise an error that says where in it the trouble is."""
        try:
            super().dump(obj)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            reason = error if isinstance(error, RefusedError) else f"cannot be pickled ({error})"
            raise RefusedError(f"{self.where()} {reason}") from error

    def pieces(self) -> Iterator[bytes]:
        """The pickle's bytes."""
        for piece in self._pieces:
            yield pickle.dumps(piece.value(), 2)[2:-1] if isinstance(piece, Later) else piece

    def refusal(self) -> str:
        """Why `load` would refuse this pickle as things stand, if it would."""
        return " ".join(filter(None, [self._words.learn(self._names), self._unreadable]))

    def warn(self, function: str, file: str) -> None:
        """Say who could not read the file that has been written."""
        if refusal := self.refusal():
            warn(f"{function}: {file} is written, but load would refuse it. {refusal}")
        if private := sorted(name for name in self._names if name.startswith("minitensor.")):
            warn(
                f"{function}: {file} holds {listed(private)}, which only minitensor has; save a state_dict()",
                UpstreamWarning,
            )

    def where(self) -> str:
        """The place of the object in hand, such as `checkpoint['extra'][2].ratio`."""
        place, holder = "checkpoint", self.trail[0] if self.trail else None
        for child in self.trail[1:]:  # an object's state and arguments are on the trail, but no part of it
            if step := _step(holder, child):
                place, holder = place + step, child
        return place

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        kind = type(obj)
        if kind in (int, float, str) and id(obj) not in self.memo:  # most of a pickle, so it skips the rest
            self.framer.commit_frame()
            self.dispatch[kind](self, obj)
        elif kind is Name:
            self._save_name(obj.path)
        elif kind is Later:
            self.framer.commit_frame(force=True)
            self._pieces.append(obj)
        elif (
            kind is list and len(obj) > 99 and id(obj) not in self.memo and {*map(type, obj)} <= {int, float}
        ):
            self.write(pickle.EMPTY_LIST + pickle.dumps(obj, 2)[5:-1])  # the fast pickler's, without its memo
            self.memoize(obj)
        else:
            self.trail.append(obj)
            super().save(obj, save_persistent_id)  # type: ignore[misc]
            self.trail.pop()

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, MethodType) and not self._unreadable:
            self._unreadable = f"{self.where()} is a method, which cannot be listed."
        elif isinstance(obj, np.dtype) and not is_plain_dtype(obj) and not self._unreadable:
            self._unreadable = f"{self.where()} has dtype {obj}, and only numbers and text are read."
        elif isinstance(obj, np.memmap):
            return np.asarray(obj).__reduce__()
        return tuple(obj) if type(obj) is Call else NotImplemented

    def save_global(self, obj: Any, name: str | None = None) -> None:
        if is_ours(obj) and not self._upstream:
            self._upstream = {id(it): path for path, it in reversed(list(self._words.public().items()))}
        if path := self._upstream.get(id(obj)):
            self._save_name(path)
            self.memoize(obj)
            return
        super().save_global(obj, name)  # type: ignore[misc]
        if obj is not getattr:
            name = name or obj.__qualname__
            self._names.add(usual_name(f"{pickle.whichmodule(obj, name)}.{name}"))  # type: ignore[attr-defined]

    dispatch: ClassVar[Any] = pickle._Pickler.dispatch | {FunctionType: save_global}

    def _save_name(self, path: str) -> None:
        self._names.add(path)
        module, _, name = path.rpartition(".")
        self.write(pickle.GLOBAL + f"{module}\n{name}\n".encode())


def _step(parent: Any, child: Any) -> str | None:
    """How Python gets from an object to one of its parts."""
    if isinstance(parent, dict):
        steps = [(f"[{key!r}]", item) for key, item in dict.items(parent)]
    elif isinstance(parent, list | tuple | deque):
        steps = [(f"[{i}]", item) for i, item in enumerate(parent)]
    else:
        steps = [(f".{key}", item) for key, item in getattr(parent, "__dict__", {}).items()]
    return next((step for step, item in steps if item is child), None)
