"""Modules that hold other modules, or parameters, as a list or a dict does."""

import itertools
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, KeysView, Mapping, ValuesView
from typing import Any, Self

from minitensor._common.containers import DictBase, ListBase

from ..._tensor import Tensor
from ..parameter import Parameter
from .module import Module

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


def _as_entry(container: Any, value: Any) -> Any:
    """In a container of parameters, a plain tensor becomes one."""
    return Parameter(value) if container._registry == "_parameters" and type(value) is Tensor else value


class _List(ListBase, Module):
    def __setitem__(self, index: int, entry: Any) -> None:
        self._put([(self._name_at(index), _as_entry(self, entry))])

    def __delitem__(self, index: int | slice) -> None:
        entries = list(self)
        del entries[index]
        self._renumber(entries)

    def __iadd__(self, entries: Iterable[Any]) -> Self:
        return self.extend(entries)

    def __add__(self, other: Iterable[Any]) -> Self:
        return self._of([*self, *other])

    def append(self, module: Any) -> Self:
        """Add an entry at the end."""
        return self.extend([module])

    def extend(self, modules: Iterable[Any]) -> Self:
        """Add entries at the end."""
        return self._extend([_as_entry(self, each) for each in modules])

    def insert(self, index: int, module: Any) -> Self:
        """Add an entry before the one at `index`."""
        self._insert(index, _as_entry(self, module))
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove an entry, and return it."""
        entry = self[key]
        del self[key]
        return entry


class Sequential(_List):
    """Modules that run one after another. Give them one by one, or by name in an OrderedDict."""

    _numbered = False

    def __init__(self, *args: Any) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], OrderedDict):
            self._put(args[0].items())
        else:
            self._extend(args)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):  # it keeps the names
            return type(self)(OrderedDict(list(self._modules.items())[index]))
        return super().__getitem__(index)

    def _of(self, entries: list[Any]) -> Self:
        return type(self)(*entries)


class ModuleList(_List):
    """A list of modules. Those in a plain Python list would not be registered."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def __repr__(self) -> str:
        lines, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            lines.append(
                f"({start}): {text}" if count == 1 else f"({start}-{start + count - 1}): {count} x {text}"
            )
            start += count
        return self._shown(lines)


def _summary(container: Any, kind: Any) -> str:
    return "\n".join(
        f"  ({name}): Parameter containing: [{kind(each)} of size {'x'.join(map(str, each.shape))}"
        f"{'' if each.is_cpu else f' ({each.device})'}]"
        for name, each in container._parameters.items()
    )


class ParameterList(_List):
    """A list of parameters."""

    _registry = "_parameters"

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def extra_repr(self) -> str:
        return _summary(self, lambda each: each.dtype)


class _Dict(DictBase, Module):
    def __setitem__(self, key: str, value: Any) -> None:
        self.update([(key, value)])

    def __delitem__(self, key: str) -> None:
        del self._entries[key]

    def update(self, entries: Any) -> None:
        """Add or replace entries, from a mapping or from (name, value) pairs."""
        pairs = list(entries.items() if isinstance(entries, Mapping | _Dict) else entries)
        if dotted := [name for name, _ in pairs if "." in str(name)]:
            raise KeyError(f'{type(self).__name__}: a name can\'t contain ".", got {dotted[0]!r}')
        self._put((name, _as_entry(self, value)) for name, value in pairs)

    def pop(self, key: str) -> Any:
        """Remove an entry, and return it."""
        return self._entries.pop(key)

    def clear(self) -> None:
        """Remove every entry."""
        self._entries.clear()

    def keys(self) -> KeysView[str]:
        """The names."""
        return self._entries.keys()

    def values(self) -> ValuesView[Any]:
        """The entries."""
        return self._entries.values()

    def items(self) -> ItemsView[str, Any]:
        """The (name, entry) pairs."""
        return self._entries.items()


class ModuleDict(_Dict):
    """Modules by name, in the order in which they were added."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(() if modules is None else modules)


class ParameterDict(_Dict):
    """Parameters by name. As in torch, those of a plain dict are added in the order of their names."""

    _registry = "_parameters"

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def update(self, entries: Any) -> None:
        """Add or replace parameters, from a mapping or from (name, parameter) pairs."""
        super().update(
            [(name, entries[name]) for name in sorted(entries)] if type(entries) is dict else entries
        )

    def get(self, key: str, default: Any = None) -> Any:
        """The parameter of that name, or `default`."""
        return self._entries.get(key, default)

    def extra_repr(self) -> str:
        return _summary(self, lambda each: each.type())
