"""Paddle's high-level API. Its names are public at the top, as `paddle.Model`, `summary` and `flops`."""

from ._model import Model
from ._summary import summary
from .dynamic_flops import flops

__all__ = ["Model", "flops", "summary"]
