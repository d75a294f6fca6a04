"""The ResNets, untrained."""

from torch import _missing

from .resnet import (
    ResNet,
    resnet18,
    resnet34,
    resnet50,
    resnet101,
    resnet152,
    resnext50_32x4d,
    resnext101_32x8d,
    resnext101_64x4d,
    wide_resnet50_2,
    wide_resnet101_2,
)

# Scripts offer every lower-case callable in `__dict__` as an architecture, even those that bring their own
# model of that name. So this imports no other, and holds a placeholder for each model that we lack.
__getattr__ = _missing.getattr_of(__name__)
__dir__ = [*globals()].copy
globals().update(_missing.UPSTREAM.functions(__name__))
