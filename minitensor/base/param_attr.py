"""The other place where Paddle keeps `ParamAttr`."""

from minitensor.nn.parameters import ParamAttr

__all__ = ["ParamAttr"]
