"""Layers on fused ops (`paddle.incubate.nn`)."""

from . import functional

__all__ = ["functional"]
