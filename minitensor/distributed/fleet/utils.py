"""Where Paddle keeps `recompute`."""

from minitensor.autograd._recompute import recompute

__all__ = ["recompute"]
