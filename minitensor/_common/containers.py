"""A module's children, or its parameters, as a list or a dict. Each dialect's containers build on these."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from .module import ModuleBase


class _Container(ModuleBase):
    _registry = "_modules"

    @property
    def _entries(self) -> dict[str, Any]:
        return getattr(self, self._registry)

    def __len__(self) -> int:
        return len(self._entries)

    def _put(self, pairs: Iterable[Any], replace: bool = False) -> None:
        """Add named entries: all of them or, if one is wrong, none."""
        pairs = list(pairs)
        for pair in pairs:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ValueError(f"{type(self).__name__}: expected a (name, value) pair, got {pair!r}")
            self._check_entry(self._registry, *pair)
        if replace:
            self._entries.clear()
        self._entries.update(pairs)


class ListBase(_Container):
    """Entries in order, named 0, 1, 2, ... unless they were given names."""

    _numbered = True  # a name that is a number is the entry's place, which spares a search

    def __iter__(self) -> Iterator[Any]:
        return iter(self._entries.values())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._of(list(self)[index])
        return self._entries[self._name_at(index)]

    def _of(self, entries: list[Any]) -> Self:
        return type(self)(entries)  # type: ignore[call-arg]

    def _name_at(self, index: Any) -> str:
        if isinstance(index, str):
            return index
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is out of range for a {type(self).__name__} of {len(self)}")
        name, last = str(operator.index(index) % len(self)), next(reversed(self._entries))
        if self._numbered and name in self._entries and last == str(len(self) - 1):
            return name
        return list(self._entries)[index]

    def _free_names(self) -> Iterator[str]:
        return (name for name in map(str, itertools.count(len(self))) if name not in self._entries)

    def _extend(self, entries: Iterable[Any]) -> Self:
        self._put(zip(self._free_names(), entries, strict=False))
        return self

    def _renumber(self, entries: Iterable[Any]) -> None:
        self._put(((str(i), entry) for i, entry in enumerate(entries)), replace=True)

    def _insert(self, index: int, entry: Any) -> None:
        if not -len(self) <= index <= len(self):
            raise IndexError(f"cannot insert at {index} in a {type(self).__name__} of {len(self)}")
        pairs = list(self._entries.items())
        pairs.insert(index, (next(self._free_names()), entry))
        if all(name.isdigit() for name, _ in pairs):
            self._renumber(entry for _, entry in pairs)
        else:
            self._put(pairs, replace=True)


class DictBase(_Container):
    """Entries by name, in the order in which they were added."""

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __getitem__(self, key: str) -> Any:
        return self._entries[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._put([(key, value)])

    def _update(self, entries: Any) -> None:
        self._put(
            ((key, entries[key]) for key in entries) if isinstance(entries, Mapping | DictBase) else entries
        )
