"""Image datasets."""

from torch._missing import getattr_of

from .cifar import CIFAR10, CIFAR100
from .folder import FakeData, ImageFolder
from .mnist import MNIST, FashionMNIST

__getattr__ = getattr_of(__name__)
