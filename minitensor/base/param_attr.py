"""The other place where Paddle keeps `ParamAttr`."""

from minitensor.nn._creation import ParamAttr

__all__ = ["ParamAttr"]
