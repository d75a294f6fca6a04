"""Image transforms, as objects and as functions. `functional` says what an image may be."""

from . import functional
from ._classes import *
from .functional import *

__all__ = [name for name in dir() if not name.startswith("_")]
