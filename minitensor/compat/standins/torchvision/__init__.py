"""minitensor's stand-in for torchvision: MNIST, the basic transforms, and saving a grid of images."""

from torch._missing import getattr_of

from . import datasets, transforms, utils

__version__ = "0.28.0"
__getattr__ = getattr_of(__name__)
