"""Fused ops, which Paddle keeps apart from its stable API (`paddle.incubate`)."""

from . import nn

__all__ = ["nn"]
