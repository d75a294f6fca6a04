"""Image datasets."""

from ._mnist import MNIST, FashionMNIST

__all__ = ["MNIST", "FashionMNIST"]
