"""minitensor's stand-in for torchvision: a few datasets, the basic transforms, ResNets, ops and grids."""

from torch._missing import getattr_of

from . import datasets, models, ops, transforms, utils

__version__ = "0.28.0"
__getattr__ = getattr_of(__name__)
