"""The name under which released versions pickled a dtype."""

from .dialect import DIALECTS
from .formats import DType


def as_dtype(name: str) -> DType:
    return DIALECTS[0].dtype(name)
