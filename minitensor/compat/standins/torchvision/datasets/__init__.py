"""Image datasets."""

from torch._missing import getattr_of

from .mnist import MNIST, FashionMNIST

__getattr__ = getattr_of(__name__)
