"""Image transforms."""

from torch._missing import getattr_of

from . import functional
from .functional import InterpolationMode
from .transforms import *

__getattr__ = getattr_of(__name__)
