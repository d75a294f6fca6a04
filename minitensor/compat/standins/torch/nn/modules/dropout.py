"""Dropout, of elements or of whole channels."""

from typing import Any

from ..functional._dense import check_probability
from ._stateless import Stateless, layer

__all__ = ["Dropout", "Dropout1d", "Dropout2d", "Dropout3d"]


class _DropoutNd(Stateless):
    def _keep(self, **options: Any) -> None:
        check_probability(options["p"])
        super()._keep(**options)

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"


Dropout = layer("Dropout", "dropout", base=_DropoutNd)
Dropout1d = layer("Dropout1d", "dropout1d", base=_DropoutNd)
Dropout2d = layer("Dropout2d", "dropout2d", base=_DropoutNd)
Dropout3d = layer("Dropout3d", "dropout3d", base=_DropoutNd)
