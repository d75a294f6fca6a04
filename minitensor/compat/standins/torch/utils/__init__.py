"""Loading data, and recomputing activations."""

from . import checkpoint, data
