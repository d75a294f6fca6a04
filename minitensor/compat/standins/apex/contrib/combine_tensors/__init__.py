"""Putting tensors into one flat buffer."""

from .combine_tensors import *
