"""Layers on fused ops (`paddle.incubate.nn`)."""

from . import functional
from ._layers import FusedDropoutAdd, FusedLinear

__all__ = ["FusedDropoutAdd", "FusedLinear", "functional"]
