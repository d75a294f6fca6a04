"""Where Paddle keeps `recompute`."""

from minitensor._common.recompute import recompute

__all__ = ["recompute"]
