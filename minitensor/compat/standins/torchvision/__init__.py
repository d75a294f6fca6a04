"""minitensor's stand-in for torchvision: a few datasets, the basic transforms, ResNets and image grids."""

from torch._missing import getattr_of

from . import datasets, models, transforms, utils

__version__ = "0.28.0"
__getattr__ = getattr_of(__name__)
