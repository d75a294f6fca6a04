"""Weight normalization (Salimans and Kingma, 2016)."""

from typing import Any

from minitensor import ops


class WeightNorm:
    """A pre-hook that computes a weight from its length, `name_g`, and its direction, `name_v`."""

    def __init__(self, name: str, axes: list[int]) -> None:
        self.name, self.axes = name, axes

    def length(self, v: Any) -> Any:
        return ops.sqrt((ops.sum(v * v, self.axes, keepdim=True) if self.axes else v * v) + 1e-12)

    def __call__(self, layer: Any, inputs: Any) -> None:
        v, g = getattr(layer, f"{self.name}_v"), getattr(layer, f"{self.name}_g")
        length = self.length(v)
        setattr(layer, self.name, v / length * ops.reshape(g, length.shape))
