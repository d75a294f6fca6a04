"""Switches for vendors' libraries. They can be set and read, and have no effect: a profile decides."""

from . import cuda, cudnn, mps
