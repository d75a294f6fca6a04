"""Saving and loading."""

from .checkpoints import load, save
from .mapping import MmapStorage, frombuffer

__all__ = ["MmapStorage", "frombuffer", "load", "save"]
