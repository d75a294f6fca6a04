"""Image datasets."""

from ._cifar import Cifar10, Cifar100
from ._folders import DatasetFolder, ImageFolder
from ._mnist import MNIST, FashionMNIST

__all__ = ["MNIST", "Cifar10", "Cifar100", "DatasetFolder", "FashionMNIST", "ImageFolder"]
