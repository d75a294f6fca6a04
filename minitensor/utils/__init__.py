"""Utilities (`paddle.utils`)."""

from . import dlpack, unique_name

__all__ = ["dlpack", "unique_name"]
