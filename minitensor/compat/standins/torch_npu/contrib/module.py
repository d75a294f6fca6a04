"""The vendor's layers."""

from .._bert import DropoutWithByteMask

__all__ = ["DropoutWithByteMask"]
