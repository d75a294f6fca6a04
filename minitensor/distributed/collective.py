"""Where Paddle keeps the class of groups."""

from ._group import Group

__all__ = ["Group"]
