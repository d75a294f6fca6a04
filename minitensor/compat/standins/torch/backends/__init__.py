"""Switches for vendors' libraries. They can be set and read, and have no effect: a profile decides."""

from .._missing import getattr_of
from . import cuda, cudnn, mps

__getattr__ = getattr_of(__name__)
