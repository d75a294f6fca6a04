"""Optimizers."""

from . import lr
