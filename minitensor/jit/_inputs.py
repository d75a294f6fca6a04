"""From `input_spec` to made-up inputs of several sizes, for tracing."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from minitensor._tensor import Tensor
from minitensor.core.rounding import round_to
from minitensor.device import Device
from minitensor.static import InputSpec

Axes = dict[tuple[int, int], int]  # (input, axis) -> a number that it shares with the axes that equal it

# Odd and even, and in no simple relation. Images must be large enough to be halved five times.
_BATCHES = (2, 5, 3, 4, 7)
_LENGTHS = ((37, 32, 46, 35, 41), (64, 32, 128, 96, 160), (5, 4, 8, 3, 6))

# Which varying axes may have to be equal, from the weakest assumption to the strongest.
_TIES: list[Callable[[int, int], Any]] = [
    lambda position, axis: (position, axis),
    lambda position, axis: axis and (position, axis),
    lambda position, axis: axis,
    lambda position, axis: axis > 0,
    lambda position, axis: 0,
]


def leaves(value: Any) -> list[Any]:
    """What nested lists, tuples and dicts hold."""
    if isinstance(value, list | tuple | dict):
        return [
            leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves(item)
        ]
    return [value]


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """The same nesting, with `function` applied to each leaf."""
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    return [mapped(function, item) for item in value] if isinstance(value, list | tuple) else function(value)


def as_spec(value: Any) -> Any:
    if isinstance(value, Tensor | np.ndarray):
        return InputSpec(list(value.shape), value.dtype)
    return value


class Signature:
    """A model's arguments. Those that are not tensors are fixed for good."""

    def __init__(self, input_spec: Sequence[Any] | None) -> None:
        if not isinstance(input_spec, list | tuple):
            raise TypeError(
                "jit.save: input_spec must be a list with an entry for each argument, such as "
                f"[paddle.static.InputSpec([None, 3])], got {input_spec!r}"
            )
        self._nested = mapped(as_spec, input_spec)
        self.specs = [leaf for leaf in leaves(self._nested) if isinstance(leaf, InputSpec)]

    def arguments(self, tensors: Sequence[Tensor]) -> Any:
        remaining = iter(tensors)
        return mapped(lambda leaf: next(remaining) if isinstance(leaf, InputSpec) else leaf, self._nested)

    def describe(self, axes: Axes) -> list[dict[str, Any]]:
        """The inputs as the file has them: a varying length is a name, shared by the axes that are equal."""
        shapes = self._shapes(axes, lambda variable: f"n{variable}")
        return [
            {"dtype": spec.dtype._format.name, "shape": shape}
            for spec, shape in zip(self.specs, shapes, strict=True)
        ]

    def _shapes(self, axes: Axes, length: Callable[[int], Any]) -> list[list[Any]]:
        return [
            [length(axes[i, axis]) if size < 0 else size for axis, size in enumerate(spec.shape)]
            for i, spec in enumerate(self.specs)
        ]

    def probes(self, device: Device) -> Iterator[tuple[Axes, list[list[Tensor]]]]:
        """Guesses at sizes that the model accepts, each with the inputs for several traces."""
        varying = [
            (i, axis) for i, spec in enumerate(self.specs) for axis, n in enumerate(spec.shape) if n < 0
        ]
        tried = []
        for tie in _TIES:
            for lengths in _LENGTHS:
                groups = list(dict.fromkeys(tie(*each) for each in varying))
                axes = {each: groups.index(tie(*each)) for each in varying}
                batches = {variable for (_, axis), variable in axes.items() if axis == 0}
                choices = [_BATCHES if variable in batches else lengths for variable in range(len(groups))]
                turned = [each[i % 5 :] + each[: i % 5] for i, each in enumerate(choices)]
                sizes = [self._shapes(axes, each.__getitem__) for each in zip(*turned, strict=True)]
                if sizes not in tried:
                    tried.append(sizes)
                    yield axes, self._random(sizes or [self._shapes(axes, int)] * 3, device)

    def _random(self, sizes: list[list[list[int]]], device: Device) -> list[list[Tensor]]:
        """Floats from 0 to 1, and integers that are 0 or 1, since they may be indices."""
        rng = np.random.default_rng(0)

        def tensor(spec: InputSpec, shape: list[int]) -> Tensor:
            values = rng.random(shape) if spec.dtype._format.is_float else rng.integers(0, 2, shape)
            return Tensor._wrap(round_to(np.asarray(values), spec.dtype._format), device)

        return [[tensor(*pair) for pair in zip(self.specs, shapes, strict=True)] for shapes in sizes]
