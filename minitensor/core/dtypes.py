"""The name under which released versions pickled a dtype."""

from .dialect import DIALECTS
from .formats import DType


def as_dtype(name: str) -> DType:
    """They had one object for all dialects, and it was that of the latest to be imported."""
    return DIALECTS[-1].dtype(name)
