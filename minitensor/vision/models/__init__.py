"""Image classifiers, with Paddle's names for their layers and parameters.

With `num_classes=0` a model gives its features, and with `with_pool=False` too, their maps. `pretrained=True`
loads Paddle's ImageNet weights from ~/.cache/paddle/hapi/weights, after fetching them if they are not there.
"""

from . import resnet, vgg
from ._lenet import LeNet
from ._mobilenets import *
from .resnet import *
from .vgg import *

__all__ = [
    "VGG", "LeNet", "MobileNetV1", "MobileNetV2", "MobileNetV3Large", "MobileNetV3Small", "ResNet",
    "mobilenet_v1", "mobilenet_v2", "mobilenet_v3_large", "mobilenet_v3_small", "resnet", "resnet18",
    "resnet34", "resnet50", "resnet101", "resnet152", "resnext50_32x4d", "resnext50_64x4d",
    "resnext101_32x4d", "resnext101_64x4d", "resnext152_32x4d", "resnext152_64x4d", "vgg", "vgg11", "vgg13",
    "vgg16", "vgg19", "wide_resnet50_2", "wide_resnet101_2",
]  # fmt: skip
