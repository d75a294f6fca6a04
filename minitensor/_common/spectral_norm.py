"""Spectral normalization (Miyato and others, 2018)."""

from typing import Any

from minitensor.core.mode import no_grad


class SpectralNorm:
    """A pre-hook that divides a weight by its largest singular value, estimated by power iteration."""

    def __init__(self, name: str, iterations: int, eps: float, dim: int) -> None:
        self.name, self.iterations, self.eps, self.dim = name, iterations, eps, dim

    def matrix(self, weight: Any) -> Any:
        return weight.moveaxis(self.dim, 0).reshape([weight.shape[self.dim], -1])

    def refine(self, matrix: Any, u: Any, v: Any) -> None:
        """One iteration, in place. Each dialect has its own, since autocast treats their ops differently."""
        raise NotImplementedError

    def __call__(self, layer: Any, inputs: Any) -> None:
        """With `inputs=None` it only computes the weight."""
        weight, u, v = (getattr(layer, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        matrix = self.matrix(weight)
        with no_grad():
            for _ in range(self.iterations if layer.training and inputs is not None else 0):
                self.refine(matrix, u, v)
        # Copies, since a GAN calls its critic again before backward.
        setattr(layer, self.name, weight / u.clone().dot(matrix.mv(v.clone())))
