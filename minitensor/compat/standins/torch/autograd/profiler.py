"""The older home of `torch.profiler`."""

from .._missing import getattr_of
from ..profiler import record_function as record_function

__getattr__ = getattr_of(__name__)
