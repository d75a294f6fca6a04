"""Utilities (`paddle.utils`)."""

from . import dlpack, download, unique_name

__all__ = ["dlpack", "download", "unique_name"]
