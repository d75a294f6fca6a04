"""Sharing memory with other libraries (`paddle.utils.dlpack`)."""

from minitensor._tensor.sharing import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
