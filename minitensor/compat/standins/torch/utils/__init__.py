"""Loading data, and recomputing activations."""

from .._missing import getattr_of
from . import checkpoint, data

__getattr__ = getattr_of(__name__)
