"""Image datasets, transforms and layers."""

from . import datasets, ops, transforms

__all__ = ["datasets", "ops", "transforms"]
