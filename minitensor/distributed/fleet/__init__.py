"""The part of Paddle's fleet that needs no cluster."""

from . import recompute, utils

__all__ = ["recompute", "utils"]
