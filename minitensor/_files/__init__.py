"""Saving and loading."""

from .checkpoints import load, save

__all__ = ["load", "save"]
