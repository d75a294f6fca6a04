"""The other place where Paddle keeps `recompute`."""

from .utils import recompute

__all__ = ["recompute"]
