"""Counting the arithmetic of a forward pass, as Lightning's model summary does."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Self

from minitensor.core.observers import Call, Observer

from .._missing import lacks

# The multiplications of each rule, from the shapes of its result and its inputs.
_PRODUCTS: dict[str, Callable[..., int]] = {
    "matmul": lambda out, x, y, *_, flip_x, **__: math.prod(out) * x[-2 if flip_x and x[1:] else -1],
    "addmm": lambda out, addend, x, y, **_: math.prod(out) * x[-1],
    "correlate": lambda out, x, weight, **_: math.prod(out) * math.prod(weight[1:]),
    "spread": lambda out, y, weight, **_: math.prod(y) * math.prod(weight[1:]),
    "attention": lambda out, q, k, v, *_, **__: math.prod(out[:-1]) * k[-2] * (q[-1] + v[-1]),
    "attention_weights": lambda out, q, *_, **__: math.prod(out) * q[-1],
}


class FlopCounterMode(Observer):
    """Counts two operations for each multiplication in matrix products, convolutions and attention.

    Recurrent layers are not counted, and a backward pass is refused. `mods` has no effect, as in torch.
    """

    def __init__(
        self, mods: Any = None, depth: int | None = 2, display: bool = True, custom_mapping: Any = None
    ) -> None:
        if custom_mapping:
            raise lacks("FlopCounterMode(custom_mapping=...)")
        self.depth, self.display = depth, display
        self.flop_counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._names: dict[int, str] = {}
        self._inside = ["Global"]

    def __enter__(self) -> Self:
        self.flop_counts.clear()
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self._names.clear()
        if self.display:
            print(self.get_table())

    def on_enter(self, layer: Any) -> None:
        if id(layer) not in self._names:
            for name, module in layer.named_modules(prefix=type(layer).__name__):
                self._names.setdefault(id(module), name)
        self._inside.append(self._names[id(layer)])

    def on_exit(self, layer: Any, result: Any) -> None:
        if self._inside[1:]:  # otherwise the count began inside this layer
            self._inside.pop()

    def on_op(self, call: Call) -> None:
        if formula := _PRODUCTS.get(call.op.id.partition(":")[2]):
            shapes = [getattr(x, "shape", None) for x in (call.outputs[0], *call.inputs)]
            for name in dict.fromkeys(self._inside):
                self.flop_counts[name][call.op.label] += 2 * formula(*shapes, **call.attrs)

    def on_backward(self, outputs: Sequence[Any], seeded: bool) -> None:
        raise lacks("FlopCounterMode around a backward pass")

    def get_flop_counts(self) -> dict[str, dict[str, int]]:
        """The counts by module, with the whole under "Global", and then by our name for the op."""
        return {name: dict(counts) for name, counts in self.flop_counts.items()}

    def get_total_flops(self) -> int:
        return self.flop_counts.get("Global", Counter()).total()

    def get_table(self, depth: int | None = None) -> str:
        """A line for each module, down to this depth."""
        depth = depth or self.depth
        names = [name for name in self.flop_counts if not depth or name.count(".") < depth]
        return "\n".join(f"{name:40} {self.flop_counts[name].total():>20,} FLOP" for name in names)
