"""Image transforms, as objects and as functions. `functional` says what an image may be."""

from . import functional
from ._classes import *
from .functional import *

__all__ = [
    "BaseTransform", "CenterCrop", "Compose", "Grayscale", "Normalize", "Pad", "RandomCrop",
    "RandomHorizontalFlip", "RandomResizedCrop", "RandomVerticalFlip", "Resize", "ToTensor", "Transpose",
    "center_crop", "crop", "functional", "hflip", "normalize", "pad", "resize", "to_grayscale", "to_tensor",
    "vflip",
]  # fmt: skip
