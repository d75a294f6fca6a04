"""Data-parallel training, on the ranks that a launcher starts. MPI carries every backend's messages."""

from .._missing import getattr_of
from ._communication import *
from ._group import *

__getattr__ = getattr_of(__name__)
