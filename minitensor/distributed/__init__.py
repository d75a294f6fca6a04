"""Data-parallel training, on the ranks that a launcher starts."""

from . import _communication, _group, fleet, parallel_helper
from ._communication import *
from ._data_parallel import DataParallel
from ._group import *

__all__ = ["DataParallel", "fleet"]
__all__ += _communication.__all__
__all__ += _group.__all__
