"""Image transforms."""

from . import functional
from .functional import InterpolationMode
from .transforms import *
