"""The little of `paddle.static` that dynamic-graph models use. There is no static graph here."""

from . import amp
from ._input_spec import InputSpec

__all__ = ["InputSpec", "amp"]
