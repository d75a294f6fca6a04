"""Image datasets."""

from .cifar import CIFAR10, CIFAR100
from .folder import FakeData, ImageFolder
from .mnist import MNIST, FashionMNIST
