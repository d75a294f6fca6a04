"""Running a model on several devices."""

from ..._missing import getattr_of
from .data_parallel import DataParallel, data_parallel
from .distributed import DistributedDataParallel

__getattr__ = getattr_of(__name__)
