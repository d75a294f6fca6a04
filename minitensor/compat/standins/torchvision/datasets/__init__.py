"""Image datasets."""

from torch._missing import getattr_of

from .folder import FakeData, ImageFolder
from .mnist import MNIST, FashionMNIST

__getattr__ = getattr_of(__name__)
