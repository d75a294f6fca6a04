"""Data-parallel training, on the ranks that a launcher starts. MPI carries every backend's messages."""

from ._communication import *
from ._group import *
