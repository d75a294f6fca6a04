"""Of the second set of transforms, only some functions."""

from . import functional
