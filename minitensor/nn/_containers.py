"""Layers that hold other layers, or parameters, as a list or a dict does."""

from collections.abc import ItemsView, Iterable, KeysView, Mapping, ValuesView
from typing import Any, Self

from minitensor._common.containers import DictBase, ListBase
from minitensor._tensor import Parameter, Tensor
from minitensor.ops.arguments import api

from ._layer import Layer

__all__ = [
    "LayerDict", "LayerList", "ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential",
]  # fmt: skip


class Sequential(ListBase, Layer):
    """Layers that run one after another. Give them one by one, as (name, layer) pairs, or as a dict."""

    _numbered = False

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            self._put(layers[0].items())
        elif layers and isinstance(layers[0], list | tuple):
            if layers[0] and isinstance(layers[0][0], Layer):
                raise TypeError("Sequential takes layers one by one; write Sequential(*layers)")
            self._put(layers)
        else:
            self._extend(layers)

    def forward(self, input: Any) -> Any:
        for layer in self._modules.values():
            input = layer(input)
        return input

    def _of(self, entries: list[Any]) -> Self:
        return type(self)(*entries)

    def _name_to_change(self, index: int | str) -> str:
        """As in Paddle, a number is first taken as a name. They differ once a layer has been deleted."""
        return str(index) if str(index) in self._modules else self._name_at(index)

    def __setitem__(self, index: int | str, layer: Layer) -> None:
        self.add_sublayer(str(index) if index == len(self) else self._name_to_change(index), layer)

    def __delitem__(self, index: int | str) -> None:
        del self._modules[self._name_to_change(index)]

    def append(self, module: Layer) -> Self:
        """Add a layer at the end."""
        return self._extend([module])

    def extend(self, sequential: Iterable[Layer]) -> Self:
        """Add layers at the end."""
        return self._extend(sequential)

    def insert(self, index: int, module: Layer) -> Self:
        """Add a layer before the one at `index`."""
        self._insert(index, module)
        return self


class LayerList(ListBase, Layer):
    """A list of layers. Those in a plain Python list would not be registered."""

    @api(modules="sublayers")
    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self._extend(() if sublayers is None else sublayers)

    def __setitem__(self, index: int, sublayer: Layer) -> None:
        self.add_sublayer(self._name_at(index), sublayer)

    def __delitem__(self, index: int | slice) -> None:
        layers = list(self)
        del layers[index]
        self._renumber(layers)

    def __iadd__(self, sublayers: Iterable[Layer]) -> Self:
        return self._extend(sublayers)

    def __add__(self, other: Iterable[Layer]) -> "LayerList":
        return LayerList([*self, *other])

    @api(module="sublayer")
    def append(self, sublayer: Layer) -> Self:
        """Add a layer at the end."""
        return self._extend([sublayer])

    @api(modules="sublayers")
    def extend(self, sublayers: Iterable[Layer]) -> Self:
        """Add layers at the end."""
        return self._extend(sublayers)

    @api(module="sublayer")
    def insert(self, index: int, sublayer: Layer) -> None:
        """Add a layer before the one at `index`."""
        self._insert(index, sublayer)

    def pop(self, key: int | slice) -> Any:
        """Remove a layer, and return it."""
        layer = self[key]
        del self[key]
        return layer


class ParameterList(ListBase, Layer):
    """A list of parameters. As in Paddle, assigning to an item copies values into the parameter there."""

    _registry = "_parameters"

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        self._extend(() if parameters is None else parameters)

    def __setitem__(self, index: int, param: Tensor) -> None:
        self[index].set_value(param)

    def append(self, parameter: Parameter) -> Self:
        """Add a parameter at the end."""
        return self._extend([parameter])


class LayerDict(DictBase, Layer):
    """Layers by name, in the order in which they were added."""

    @api(modules="sublayers")
    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        self._update(() if sublayers is None else sublayers)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    @api(modules="sublayers")
    def update(self, sublayers: Any) -> None:
        """Add or replace layers, from a mapping or from (name, layer) pairs."""
        self._update(sublayers)

    def pop(self, key: str) -> Any:
        """Remove a layer, and return it."""
        return self._modules.pop(key)

    def clear(self) -> None:
        """Remove every layer."""
        self._modules.clear()

    def keys(self) -> KeysView[str]:
        """The names."""
        return self._modules.keys()

    def values(self) -> ValuesView[Any]:
        """The layers."""
        return self._modules.values()

    def items(self) -> ItemsView[str, Any]:
        """The (name, layer) pairs."""
        return self._modules.items()


class ParameterDict(DictBase, Layer):
    """Parameters by name, in the order in which they were added."""

    _registry = "_parameters"

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._update(() if parameters is None else parameters)

    def update(self, parameters: Any) -> None:
        """Add or replace parameters, from a mapping or from (name, parameter) pairs."""
        self._update(parameters)


ModuleList, ModuleDict = LayerList, LayerDict
